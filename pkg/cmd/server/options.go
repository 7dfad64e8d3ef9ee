// Package server turns flags into a running flotilla-apiserver: its etcd, its API and its controllers.
package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	genericoptions "k8s.io/apiserver/pkg/server/options"

	"github.com/flotilla-dev/flotilla/pkg/apiserver"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/storage/etcd"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Options are the server's flags.
type Options struct {
	Recommended *genericoptions.RecommendedOptions

	DataDir        string
	Namespace      string
	HubName        string
	APIService     string
	MemberInflight int
	ProbeInterval  time.Duration
	SettleTime     time.Duration
	AllowExec      []string
	ShutdownDelay  time.Duration
	ChartLimits    sandbox.Limits
	PeerIP         string
	PeerPort       int
	MemberSources  []string
	ProviderFile   string

	EtcdSize, NamespaceStored, NamespaceDecoded resource.QuantityValue
	NamespaceDelivered                          int64
}

// NewCommand returns the flotilla-apiserver command. It runs until its context ends.
func NewCommand() *cobra.Command {
	o := NewOptions()
	command := &cobra.Command{
		Use:   "flotilla-apiserver",
		Short: "Serve Flotilla's API and deliver Bundles to member clusters",
		Long: "flotilla-apiserver is an aggregated API server behind a host cluster. It stores Bundles\n" +
			"in an etcd of its own and keeps their objects as declared in the member clusters.",
		Version: version.String(),
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			o.Complete()
			if err := o.Validate(); err != nil {
				return err
			}
			return o.Run(command.Context())
		},
	}
	o.AddFlags(command.Flags())
	return command
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	recommended := genericoptions.NewRecommendedOptions("/registry", apiserver.StorageCodec())
	recommended.Etcd.StorageConfig.EncodeVersioner = v1alpha1.SchemeGroupVersion
	// Each status write stores the whole Bundle again, so history grows faster than in a cluster's own etcd.
	recommended.Etcd.StorageConfig.CompactionInterval = time.Minute
	addQuotaPlugin(recommended.Admission)
	size := func(text string) resource.QuantityValue {
		return resource.QuantityValue{Quantity: resource.MustParse(text)}
	}
	return &Options{
		Recommended:    recommended,
		Namespace:      "flotilla-system",
		APIService:     v1alpha1.SchemeGroupVersion.Version + "." + v1alpha1.GroupName,
		MemberInflight: 16,
		ProbeInterval:  10 * time.Second,
		SettleTime:     10 * time.Second,
		PeerPort:       8444,
		ChartLimits:    sandbox.DefaultLimits(),

		EtcdSize:           size("2Gi"),
		NamespaceStored:    size("192Mi"),
		NamespaceDecoded:   size("192Mi"),
		NamespaceDelivered: 2_000_000,
	}
}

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
	flags.Lookup("tls-cert-file").Usage = "File with the serving certificate, followed by any intermediate ones. Without it, see --apiservice."

	flags.StringVar(&o.DataDir, "data-dir", o.DataDir,
		"Folder for the data of the embedded etcd. Exactly one of this and --etcd-servers is required.")
	flags.Var(&o.EtcdSize, "etcd-size",
		"The size of the embedded etcd. Once 80% of it is in use, nothing may grow; deletes and status go on. Its volume needs twice this, and 2Gi more.")
	flags.Var(&o.NamespaceStored, "namespace-stored-size",
		"How much the Bundles and revisions of one namespace may take in etcd.")
	flags.Var(&o.NamespaceDecoded, "namespace-decoded-size",
		"How much the Bundles and revisions of one namespace may take once decoded. It also bounds what the controllers hold for them.")
	flags.Int64Var(&o.NamespaceDelivered, "namespace-delivered-objects", o.NamespaceDelivered,
		"How many objects the Bundles of one namespace may have in all members together.")
	flags.StringVar(&o.Namespace, "namespace", o.Namespace,
		"The server's own namespace in the host, which holds the members' kubeconfigs.")
	flags.StringVar(&o.HubName, "hub-name", o.HubName,
		"Label value that marks this hub's objects in members. Defaults to the name in ConfigMap "+hubConfigMap+", or else the UID of the host's kube-system.")
	flags.StringVar(&o.APIService, "apiservice", o.APIService,
		"Without --tls-cert-file, the server makes its own certificate for the service of this APIService and keeps its caBundle current.")
	flags.IntVar(&o.MemberInflight, "member-inflight", o.MemberInflight,
		"How many requests may be under way to each member at once.")
	flags.DurationVar(&o.ProbeInterval, "member-probe-interval", o.ProbeInterval,
		"How often to check that each member answers.")
	flags.DurationVar(&o.SettleTime, "settle-time", o.SettleTime,
		"How long new pods with no readiness probe and no minReadySeconds must run without a restart before their workload is Ready.")
	flags.DurationVar(&o.ChartLimits.CPU, "chart-render-timeout", o.ChartLimits.CPU,
		"How much CPU time one render of a chart may take.")
	flags.StringSliceVar(&o.AllowExec, "allow-exec", o.AllowExec,
		"Credential plugins that a member's kubeconfig may run.")
	flags.StringVar(&o.PeerIP, "peer-ip", o.PeerIP,
		"The address at which other replicas reach this one, to use the tunnels that agents have opened to it. Agents need it wherever there are several replicas.")
	flags.IntVar(&o.PeerPort, "peer-port", o.PeerPort,
		"The port that goes with --peer-ip.")
	flags.StringArrayVar(&o.MemberSources, "member-source", o.MemberSources,
		"Keep a member for each cluster in a namespace of the host: clusterapi:NAMESPACE, clusterprofile:NAMESPACE or argocd:NAMESPACE. May be repeated.")
	flags.StringVar(&o.ProviderFile, "clusterprofile-provider-file", o.ProviderFile,
		"File with the credential plugins for the access providers of ClusterProfiles.")
	flags.DurationVar(&o.ShutdownDelay, "shutdown-delay-duration", o.ShutdownDelay,
		"How long to go on serving after SIGTERM while /readyz fails, so that requests move to other replicas.")
}

// Complete fills in what follows from other flags.
func (o *Options) Complete() {
	r := o.Recommended
	r.Authentication.RemoteKubeConfigFile = cmp.Or(r.Authentication.RemoteKubeConfigFile, r.CoreAPI.CoreAPIKubeconfigPath)
	r.Authorization.RemoteKubeConfigFile = cmp.Or(r.Authorization.RemoteKubeConfigFile, r.CoreAPI.CoreAPIKubeconfigPath)
	// An etcd in this process answers about as fast as a cache would, which would hold every Bundle again, in several versions.
	if o.DataDir != "" && len(r.Etcd.WatchCacheSizes) == 0 {
		for _, resource := range []string{"bundles", "clusterbundles", "bundlerevisions", "clusterbundlerevisions"} {
			r.Etcd.WatchCacheSizes = append(r.Etcd.WatchCacheSizes, v1alpha1.Resource(resource).String()+"#0")
		}
	}
	// Archives are large, and are read only to be rendered.
	r.Etcd.WatchCacheSizes = append(r.Etcd.WatchCacheSizes, v1alpha1.Resource("chartparts").String()+"#0")
}

// Validate returns all that is wrong with the flags.
func (o *Options) Validate() error {
	recommended, database := *o.Recommended, *o.Recommended.Etcd
	external := len(database.StorageConfig.Transport.ServerList) > 0
	if !external {
		database.StorageConfig.Transport.ServerList = []string{etcd.URL}
	}
	recommended.Etcd = &database
	errs := recommended.Validate()
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	refuse(external == (o.DataDir != ""), "exactly one of --data-dir and --etcd-servers is required")
	refuse(!external && (len(database.EtcdServersOverrides) > 0 || database.StorageConfig.Transport.TrustedCAFile+database.StorageConfig.Transport.CertFile != ""),
		"--etcd-servers-overrides, --etcd-cafile and --etcd-certfile need --etcd-servers")
	refuse(!external && database.StorageConfig.CompactionInterval <= 0, "--etcd-compaction-interval must be positive: nothing else compacts the embedded etcd")
	problems := validation.IsDNS1123Label(o.Namespace)
	refuse(len(problems) > 0, "--namespace %q: %s", o.Namespace, strings.Join(problems, "; "))
	problems = content.IsLabelValue(o.HubName)
	refuse(len(problems) > 0, "--hub-name %q: %s", o.HubName, strings.Join(problems, "; "))
	files := recommended.SecureServing.ServerCert.CertKey
	refuse((files.CertFile == "") != (files.KeyFile == ""), "--tls-cert-file and --tls-private-key-file go together")
	refuse(files.CertFile == "" && o.APIService == "", "one of --apiservice and --tls-cert-file is required")
	refuse(recommended.SecureServing.BindPort <= 0, "--secure-port must be positive")
	refuse(o.SettleTime < 0, "--settle-time must not be negative")
	refuse(o.EtcdSize.Value() < 1<<20, "--etcd-size must be at least 1Mi")
	refuse(o.NamespaceStored.Value() <= 0, "--namespace-stored-size must be positive")
	refuse(o.NamespaceDecoded.Value() <= 0, "--namespace-decoded-size must be positive")
	refuse(o.NamespaceDelivered <= 0, "--namespace-delivered-objects must be positive")
	refuse(o.MemberInflight < 1, "--member-inflight must be at least 1")
	refuse(o.ProbeInterval <= 0, "--member-probe-interval must be positive")
	refuse(o.ChartLimits.CPU < time.Second, "--chart-render-timeout must be at least 1s")
	refuse(o.ShutdownDelay < 0, "--shutdown-delay-duration may not be negative")
	peer := net.ParseIP(o.PeerIP)
	refuse(o.PeerIP != "" && (peer == nil || peer.IsUnspecified() || !external), "--peer-ip must be one address of this machine, and needs --etcd-servers")
	refuse(o.PeerPort < 1 || o.PeerPort > 65535, "--peer-port must be from 1 to 65535")
	_, err := o.sources()
	return errors.Join(append(errs, err)...)
}

// sources reads the flags about sources of members.
func (o *Options) sources() (*source.Config, error) {
	config := &source.Config{}
	for _, text := range o.MemberSources {
		place, err := source.ParsePlace(text)
		if err != nil {
			return nil, fmt.Errorf("--member-source %q %w", text, err)
		}
		config.Places = append(config.Places, place)
	}
	if o.ProviderFile == "" {
		return config, nil
	}
	file, err := os.ReadFile(o.ProviderFile)
	if err == nil {
		config.Providers, err = source.ParseProviders(file)
	}
	if err != nil {
		return nil, fmt.Errorf("--clusterprofile-provider-file %s: %w", o.ProviderFile, err)
	}
	return config, nil
}
