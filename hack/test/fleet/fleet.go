// Package fleet runs Flotilla on loopback among real parts: a host, members, and the server as the
// chart installs it. Only the members' nodes are simulated, so no container runs. The demo, the
// end-to-end tests and the benchmarks share it.
//
// Clients and proxies are safe for concurrent use. Stopping and starting any one part is not.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	// Namespace is the server's namespace in the host, and that of the hub's ServiceAccount in members.
	Namespace = "flotilla-system"
	// APIService is the name under which the host knows the server.
	APIService = "v1alpha1.federation.flotilla.dev"
	// OldestKubernetes is the oldest release that Flotilla supports as host or member.
	OldestKubernetes = "1.30.3"

	hostName       = "host"
	serviceAccount = "flotilla"
)

// Member describes a member to start.
type Member struct {
	Name   string
	Labels map[string]string
	// Version is a Kubernetes release; empty is the default of hack/tools.sh.
	Version string
	// Agent has the member joined by an agent, and not by a kubeconfig.
	Agent bool
	// Network, if set, is where the member and its agent run.
	Network *Network
	// Scheduler has the real kube-scheduler place the pods, on the simulated node and on any other that a test creates.
	Scheduler bool
	// Audited has the member keep an audit log of the requests for ConfigMaps that are called AuditedName.
	Audited bool
}

// DefaultMembers returns eu-1 and eu-2 with region=eu, and us-1 with region=us.
func DefaultMembers() []Member {
	return []Member{
		{Name: "eu-1", Labels: map[string]string{"region": "eu"}},
		{Name: "eu-2", Labels: map[string]string{"region": "eu"}},
		{Name: "us-1", Labels: map[string]string{"region": "us"}},
	}
}

// Options shape a fleet. The zero value gives one server and DefaultMembers, joined.
type Options struct {
	// HostVersion is a Kubernetes release; empty is the default of hack/tools.sh.
	HostVersion string
	// Members are started. If it is nil and nothing is borrowed, DefaultMembers are.
	Members []Member
	// Borrow adds running members of another fleet, which stay that fleet's to close. It makes a
	// second hub for the price of a host.
	Borrow []*Cluster
	// NoJoin leaves the members unknown to the hub.
	NoJoin bool
	// Proxies puts a Proxy between the hub and each member that is started.
	Proxies bool
	// Fsync makes the etcds that the fleet runs write through to disk, as benchmarks need.
	Fsync bool

	// Replicas above one run that many servers on an external three-node etcd with TLS.
	Replicas int
	// Release is the one to install.
	Release Release
	// Values are given to the chart.
	Values map[string]any
	// Secrets holds the files of each Secret that Values make the chart mount.
	Secrets map[string]map[string][]byte
	// ServerArgs come after the chart's arguments.
	ServerArgs []string
	// Launch, if set, returns the command that runs the server, given the chart's arguments and those for its port.
	Launch func(server Pod) []string
}

// Fleet is a running host, Flotilla and members.
type Fleet struct {
	// Dir holds all data and logs, until Close.
	Dir string
	// Kubeconfig is the path of a kubeconfig with the context "host", which is current, and one for each member.
	Kubeconfig string

	Host    *Cluster
	Members []*Cluster
	// Server is the first of Servers, and the only one without Options.Replicas.
	Server  *Server
	Servers []*Server
	// Etcd is the external etcd of Options.Replicas.
	Etcd []*EtcdNode

	options      Options
	clustersEtcd *EtcdNode // shared by the kube-apiservers, each under its own prefix
	serverArgs   []string
	agents       map[*Cluster]*Agent

	mu       sync.Mutex
	backends []*Server
	closers  []func()
}

// Start starts a fleet and returns once the host serves Flotilla's API. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Fleet, error) {
	if options.Members == nil && options.Borrow == nil {
		options.Members = DefaultMembers()
	}
	dir, err := os.MkdirTemp("", "flotilla-")
	if err != nil {
		return nil, err
	}
	f := &Fleet{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), options: options, agents: map[*Cluster]*Agent{}}
	if err := f.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the local fleet: %w", err), f.Close())
	}
	return f, nil
}

func (f *Fleet) start(ctx context.Context) error {
	// Building first keeps a cold compile from competing with clusters that are on a deadline.
	if _, err := Program("flotilla-apiserver"); err != nil {
		return err
	}
	if err := f.prepare(ctx); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.startHub(groupCtx) })
	for _, member := range f.Members[:len(f.options.Members)] {
		group.Go(func() error { return member.Start(groupCtx) })
	}
	if err := group.Wait(); err != nil || f.options.NoJoin {
		return err
	}
	for _, member := range f.Members {
		if err := f.Join(ctx, member); err != nil {
			return err
		}
	}
	return nil
}

// prepare starts what runs in this process and lays out the clusters.
func (f *Fleet) prepare(ctx context.Context) error {
	nodes, _, err := f.startEtcd(ctx, "etcd", 1)
	if err != nil {
		return err
	}
	f.clustersEtcd = nodes[0]
	if f.Host, err = f.newCluster(Member{Name: hostName, Version: f.options.HostVersion}); err != nil {
		return err
	}
	for _, spec := range f.options.Members {
		if spec.Name == "" || spec.Name == hostName || f.Member(spec.Name) != nil {
			return fmt.Errorf("a member needs a name of its own, which %q is not", spec.Name)
		}
		member, err := f.newCluster(spec)
		if err != nil {
			return err
		}
		if spec.Network != nil {
			err = errors.Join(spec.Network.letOut(strings.TrimPrefix(f.clustersEtcd.URL, "https://")), spec.Network.letOut(f.Host.port.address()))
			if err != nil {
				return err
			}
		} else if f.options.Proxies {
			if member.Proxy, err = f.startProxy(member); err != nil {
				return err
			}
		}
		f.Members = append(f.Members, member)
	}
	f.Members = append(f.Members, f.options.Borrow...)
	return f.writeKubeconfig()
}

func (f *Fleet) startHub(ctx context.Context) (err error) {
	for range max(1, f.options.Replicas) {
		server, err := f.NewServer()
		if err != nil {
			return err
		}
		f.Servers = append(f.Servers, server)
	}
	f.Server = f.Servers[0]
	entry := f.Server.port
	if len(f.Servers) > 1 {
		if entry, err = f.startBalancer(); err != nil {
			return err
		}
	}
	if err := f.Host.startAPIServer(ctx); err != nil {
		return err
	}
	if err := f.install(ctx, entry); err != nil {
		return err
	}
	// Replicas start together, as a Deployment's do.
	group, groupCtx := errgroup.WithContext(ctx)
	for _, server := range f.Servers {
		group.Go(func() error { return server.Start(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// Started any earlier, the garbage collector would take half a minute to notice Flotilla's kinds.
	return f.Host.startControllers(ctx)
}

// Member returns the member of that name, or nil.
func (f *Fleet) Member(name string) *Cluster {
	for _, member := range f.Members {
		if member.Name == name {
			return member
		}
	}
	return nil
}

// Close ends everything that the fleet started and removes Dir.
func (f *Fleet) Close() error {
	f.mu.Lock()
	closers := f.closers
	f.closers = nil
	f.mu.Unlock()
	for _, closer := range slices.Backward(closers) {
		closer()
	}
	return os.RemoveAll(f.Dir)
}

func (f *Fleet) onClose(closer func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closers = append(f.closers, closer)
}
