package server

import "github.com/spf13/pflag"

// AddFlags adds the flags to the set.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	recommended := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.Recommended.AddFlags(recommended)
	recommended.VisitAll(func(flag *pflag.Flag) {
		// These would do nothing: objects are stored as protobuf, and certificates in a Secret.
		if flag.Name != "storage-media-type" && flag.Name != "cert-dir" {
			flags.AddFlag(flag)
		}
	})
	flags.Lookup("tls-cert-file").Usage = "File with the serving certificate, followed by any intermediate ones. " +
		"Without it, see --apiservice."
	o.addStorageFlags(flags)
	o.addServerFlags(flags)
	o.addDeliveryFlags(flags)
}

func (o *Options) addStorageFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.DataDir, "data-dir", o.DataDir,
		"Folder for the data of the embedded etcd. Exactly one of this and --etcd-servers is required.")
	flags.Var(&o.EtcdSize, "etcd-size",
		"The size of the embedded etcd. Once 80% of it is in use, nothing may grow; deletes and status go on. "+
			"Its volume needs twice this, and 2Gi more.")
	flags.Var(&o.NamespaceStored, "namespace-stored-size",
		"How much the Bundles and revisions of one namespace may take in etcd.")
	flags.Var(&o.NamespaceDecoded, "namespace-decoded-size",
		"How much the Bundles and revisions of one namespace may take once decoded. "+
			"It also bounds what the controllers hold for them.")
	flags.Int64Var(&o.NamespaceDelivered, "namespace-delivered-objects", o.NamespaceDelivered,
		"How many objects the Bundles of one namespace may have in all members together.")
}

func (o *Options) addServerFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Namespace, "namespace", o.Namespace,
		"The server's own namespace in the host, which holds the members' kubeconfigs.")
	flags.StringVar(&o.HubName, "hub-name", o.HubName,
		"Label value that marks this hub's objects in members. "+
			"Defaults to the name in ConfigMap "+hubConfigMap+", or else the UID of the host's kube-system.")
	flags.StringVar(&o.APIService, "apiservice", o.APIService,
		"Without --tls-cert-file, the server makes its own certificate for the service of this APIService "+
			"and keeps its caBundle current.")
	flags.StringVar(&o.PeerIP, "peer-ip", o.PeerIP,
		"The address at which other replicas reach this one, to use the tunnels that agents have opened to it. "+
			"Agents need it wherever there are several replicas.")
	flags.IntVar(&o.PeerPort, "peer-port", o.PeerPort,
		"The port that goes with --peer-ip.")
	flags.DurationVar(&o.ShutdownDelay, "shutdown-delay-duration", o.ShutdownDelay,
		"How long to go on serving after SIGTERM while /readyz fails, so that requests move to other replicas.")
}

func (o *Options) addDeliveryFlags(flags *pflag.FlagSet) {
	flags.IntVar(&o.MemberInflight, "member-inflight", o.MemberInflight,
		"How many requests may be under way to each member at once.")
	flags.DurationVar(&o.ProbeInterval, "member-probe-interval", o.ProbeInterval,
		"How often to check that each member answers.")
	flags.DurationVar(&o.SettleTime, "settle-time", o.SettleTime,
		"How long new pods with no readiness probe and no minReadySeconds must run without a restart "+
			"before their workload is Ready.")
	flags.DurationVar(&o.ChartLimits.CPU, "chart-render-timeout", o.ChartLimits.CPU,
		"How much CPU time one render of a chart may take.")
	flags.StringSliceVar(&o.AllowExec, "allow-exec", o.AllowExec,
		"Credential plugins that a member's kubeconfig may run.")
	flags.StringArrayVar(&o.MemberSources, "member-source", o.MemberSources,
		"Keep a member for each cluster in a namespace of the host: "+
			"clusterapi:NAMESPACE, clusterprofile:NAMESPACE or argocd:NAMESPACE. May be repeated.")
	flags.StringVar(&o.ProviderFile, "clusterprofile-provider-file", o.ProviderFile,
		"File with the credential plugins for the access providers of ClusterProfiles.")
}
