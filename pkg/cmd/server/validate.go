package server

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-dev/flotilla/pkg/storage/etcd"
)

// flagErrors collects what is wrong with the flags.
type flagErrors []error

// addIf adds an error if wrong is true.
func (e *flagErrors) addIf(wrong bool, format string, args ...any) {
	if wrong {
		*e = append(*e, fmt.Errorf(format, args...))
	}
}

// Validate returns all that is wrong with the flags.
func (o *Options) Validate() error {
	errs := flagErrors(o.validateRecommended())
	o.validateEtcd(&errs)
	o.validateNames(&errs)
	o.validateServing(&errs)
	o.validateLimits(&errs)
	o.validatePeers(&errs)
	if _, err := o.sources(); err != nil {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (o *Options) hasExternalEtcd() bool {
	return len(o.Recommended.Etcd.StorageConfig.Transport.ServerList) > 0
}

// validateRecommended checks the generic flags. They insist on --etcd-servers, so a copy of them is checked
// that has the address of the embedded etcd.
func (o *Options) validateRecommended() []error {
	database := *o.Recommended.Etcd
	if !o.hasExternalEtcd() {
		database.StorageConfig.Transport.ServerList = []string{etcd.URL}
	}
	recommended := *o.Recommended
	recommended.Etcd = &database
	return recommended.Validate()
}

func (o *Options) validateEtcd(errs *flagErrors) {
	external := o.hasExternalEtcd()
	embedded := o.DataDir != ""
	errs.addIf(external == embedded, "exactly one of --data-dir and --etcd-servers is required")
	if external {
		return
	}
	database := o.Recommended.Etcd
	transport := &database.StorageConfig.Transport
	hasTLSFiles := transport.TrustedCAFile != "" || transport.CertFile != ""
	errs.addIf(len(database.EtcdServersOverrides) > 0 || hasTLSFiles,
		"--etcd-servers-overrides, --etcd-cafile and --etcd-certfile need --etcd-servers")
	errs.addIf(database.StorageConfig.CompactionInterval <= 0,
		"--etcd-compaction-interval must be positive: nothing else compacts the embedded etcd")
}

func (o *Options) validateNames(errs *flagErrors) {
	problems := validation.IsDNS1123Label(o.Namespace)
	errs.addIf(len(problems) > 0, "--namespace %q: %s", o.Namespace, strings.Join(problems, "; "))
	problems = content.IsLabelValue(o.HubName)
	errs.addIf(len(problems) > 0, "--hub-name %q: %s", o.HubName, strings.Join(problems, "; "))
}

func (o *Options) validateServing(errs *flagErrors) {
	serving := o.Recommended.SecureServing
	hasCertificate := serving.ServerCert.CertKey.CertFile != ""
	hasKey := serving.ServerCert.CertKey.KeyFile != ""
	errs.addIf(hasCertificate != hasKey, "--tls-cert-file and --tls-private-key-file go together")
	errs.addIf(!hasCertificate && o.APIService == "", "one of --apiservice and --tls-cert-file is required")
	errs.addIf(serving.BindPort <= 0, "--secure-port must be positive")
}

func (o *Options) validateLimits(errs *flagErrors) {
	errs.addIf(o.SettleTime < 0, "--settle-time must not be negative")
	errs.addIf(o.EtcdSize.Value() < 1<<20, "--etcd-size must be at least 1Mi")
	errs.addIf(o.NamespaceStored.Value() <= 0, "--namespace-stored-size must be positive")
	errs.addIf(o.NamespaceDecoded.Value() <= 0, "--namespace-decoded-size must be positive")
	errs.addIf(o.NamespaceDelivered <= 0, "--namespace-delivered-objects must be positive")
	errs.addIf(o.MemberInflight < 1, "--member-inflight must be at least 1")
	errs.addIf(o.ProbeInterval <= 0, "--member-probe-interval must be positive")
	errs.addIf(o.ChartLimits.CPU < time.Second, "--chart-render-timeout must be at least 1s")
	errs.addIf(o.ShutdownDelay < 0, "--shutdown-delay-duration may not be negative")
}

func (o *Options) validatePeers(errs *flagErrors) {
	if o.PeerIP != "" {
		address := net.ParseIP(o.PeerIP)
		isOneAddress := address != nil && !address.IsUnspecified()
		errs.addIf(!isOneAddress || !o.hasExternalEtcd(),
			"--peer-ip must be one address of this machine, and needs --etcd-servers")
	}
	errs.addIf(o.PeerPort < 1 || o.PeerPort > 65535, "--peer-port must be from 1 to 65535")
}
