// Package server turns flags into a running flotilla-apiserver: its etcd, its API and its controllers.
package server

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	genericadmission "k8s.io/apiserver/pkg/admission"
	genericoptions "k8s.io/apiserver/pkg/server/options"

	"github.com/flotilla-dev/flotilla/pkg/apiserver"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/admission"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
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
	decorators := &recommended.Admission.Decorators
	*decorators = append(*decorators, genericadmission.DecoratorFunc(admission.Reviewing))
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

// Complete fills in what follows from other flags.
func (o *Options) Complete() {
	r := o.Recommended
	kubeconfig := r.CoreAPI.CoreAPIKubeconfigPath
	r.Authentication.RemoteKubeConfigFile = cmp.Or(r.Authentication.RemoteKubeConfigFile, kubeconfig)
	r.Authorization.RemoteKubeConfigFile = cmp.Or(r.Authorization.RemoteKubeConfigFile, kubeconfig)
	// An etcd in this process answers about as fast as a watch cache would. The cache is turned off, because it would
	// hold every Bundle again, in several versions.
	if o.DataDir != "" && len(r.Etcd.WatchCacheSizes) == 0 {
		for _, resource := range []string{"bundles", "clusterbundles", "bundlerevisions", "clusterbundlerevisions"} {
			r.Etcd.WatchCacheSizes = append(r.Etcd.WatchCacheSizes, v1alpha1.Resource(resource).String()+"#0")
		}
	}
	// Archives are large, and are read only to be rendered.
	r.Etcd.WatchCacheSizes = append(r.Etcd.WatchCacheSizes, v1alpha1.Resource("chartparts").String()+"#0")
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
	if err != nil {
		return nil, fmt.Errorf("--clusterprofile-provider-file %s: %w", o.ProviderFile, err)
	}
	config.Providers, err = source.ParseProviders(file)
	if err != nil {
		return nil, fmt.Errorf("--clusterprofile-provider-file %s: %w", o.ProviderFile, err)
	}
	return config, nil
}
