package fleet

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

var (
	apiServices    = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	memberClusters = schema.GroupVersionResource{Group: "federation.flotilla.dev", Version: "v1alpha1", Resource: "memberclusters"}
)

// Server is one flotilla-apiserver, run as a child process.
type Server struct {
	// DataDir is its --data-dir, unless the fleet has an external etcd. Change it while the server is
	// stopped to come back with other data, or none.
	DataDir string

	fleet    *Fleet
	port     port
	peerPort port
	log      string
	process  *process
	ready    atomic.Bool
	// connections has, as its keys, those that the balancer has open to it.
	connections sync.Map
}

// Pod is what a kubelet would give the server.
type Pod struct {
	Args []string
	// DataDir is the folder for its volume, and Kubeconfig a file with the token of its ServiceAccount.
	DataDir, Kubeconfig string
}

// PeerAddress returns where other replicas reach this one.
func (s *Server) PeerAddress() string { return s.peerPort.address() }

// NewServer returns a further server, with a port and folder of its own, that is not yet started. With
// Options.Replicas, it is one more replica.
func (f *Fleet) NewServer() (*Server, error) {
	dir, err := os.MkdirTemp(f.Dir, "server-")
	if err != nil {
		return nil, err
	}
	s := &Server{DataDir: filepath.Join(dir, "data"), fleet: f, log: filepath.Join(dir, "log")}
	if s.port, err = f.reservePort(); err != nil {
		return nil, err
	}
	if s.peerPort, err = f.reservePort(); err != nil {
		return nil, err
	}
	f.onClose(s.Kill)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.backends = append(f.backends, s)
	return s, nil
}

// Start runs the server and waits until the host serves its API. For this run only, args come after
// the chart's and Options.ServerArgs. If it fails, the server is left stopped.
func (s *Server) Start(ctx context.Context, args ...string) error {
	if s.process != nil {
		return errors.New("the server is running already")
	}
	program, err := s.fleet.options.Release.program("flotilla-apiserver")
	if err != nil {
		return err
	}
	pod := Pod{
		Args:    slices.Concat(s.fleet.serverArgs, []string{"--bind-address=127.0.0.1", fmt.Sprintf("--secure-port=%d", s.port)}),
		DataDir: s.DataDir, Kubeconfig: filepath.Join(s.fleet.Dir, serverKubeconfig),
	}
	command := slices.Concat([]string{program}, pod.Args, []string{"--kubeconfig=" + pod.Kubeconfig})
	if launch := s.fleet.options.Launch; launch != nil {
		command = launch(pod)
	} else if s.fleet.Etcd == nil {
		command = append(command, "--data-dir="+s.DataDir)
	} else {
		command = append(command, "--peer-ip=127.0.0.1", fmt.Sprintf("--peer-port=%d", s.peerPort))
	}
	s.process, err = startProcess(s.log, command[0], slices.Concat(command[1:], s.fleet.options.ServerArgs, args)...)
	if err != nil {
		return err
	}
	err = s.process.await(ctx, func(ctx context.Context) error {
		_, err := s.Get(ctx, "/readyz")
		return err
	})
	if err == nil {
		s.ready.Store(true)
		err = s.process.await(ctx, s.fleet.checkAggregated)
	}
	if err != nil {
		s.Kill()
	}
	return err
}

// Stop sends SIGTERM and waits. It returns an error unless the server exits with status 0.
func (s *Server) Stop() error {
	if s.process == nil {
		return nil
	}
	s.ready.Store(false)
	err := s.process.terminate()
	s.process = nil
	return err
}

// Kill sends SIGKILL and waits.
func (s *Server) Kill() {
	s.ready.Store(false)
	s.process.kill()
	s.process = nil
}

// PID returns the server's process ID, or 0 while it is stopped.
func (s *Server) PID() int {
	if s.process == nil {
		return 0
	}
	return s.process.cmd.Process.Pid
}

// Log returns what the server has printed, in all its runs.
func (s *Server) Log() (string, error) {
	data, err := os.ReadFile(s.log)
	return string(data), err
}

// Get asks the server itself, not the host, for a path such as /metrics, as the host's administrator.
// It trusts only the APIService's caBundle.
func (s *Server) Get(ctx context.Context, path string) ([]byte, error) {
	service, err := s.fleet.Host.Dynamic.Resource(apiServices).Get(ctx, APIService, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	bundle, _, _ := unstructured.NestedString(service.Object, "spec", "caBundle")
	if bundle == "" {
		return nil, errors.New("the APIService has no caBundle")
	}
	config := rest.CopyConfig(s.fleet.Host.Config)
	config.Host, config.ServerName = "https://"+s.port.address(), "flotilla."+Namespace+".svc"
	if config.CAData, err = base64.StdEncoding.DecodeString(bundle); err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.RESTClient().Get().RequestURI(path).MaxRetries(0).DoRaw(ctx)
}

// checkAggregated passes when the host both forwards to Flotilla and lists it in discovery.
func (f *Fleet) checkAggregated(ctx context.Context) error {
	// The host backs off from a server that was down, for up to half a minute. Any change to the
	// APIService makes it look again, and replaces a verdict from before the restart.
	nudge := fmt.Appendf(nil, `{"metadata":{"annotations":{"fleet.flotilla.dev/nudged":%q}}}`, time.Now().Format(time.RFC3339))
	if _, err := f.Host.Dynamic.Resource(apiServices).Patch(ctx, APIService, types.MergePatchType, nudge, metav1.PatchOptions{}); err != nil {
		return err
	}
	if _, err := f.Host.Dynamic.Resource(memberClusters).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return fmt.Errorf("listing MemberClusters through the host: %w", err)
	}
	_, resources, _, err := discovery.NewDiscoveryClient(f.Host.Client.Discovery().RESTClient()).GroupsAndMaybeResources()
	if err != nil {
		return err
	}
	if list := resources[memberClusters.GroupVersion()]; list == nil || len(list.APIResources) == 0 {
		return errors.New("the host's discovery does not list Flotilla's resources")
	}
	return nil
}

// Leader returns the server that runs the controllers, and its metrics. It needs a member to tell.
func (f *Fleet) Leader(ctx context.Context) (*Server, Metrics, error) {
	for _, server := range f.Servers {
		if metrics, err := server.Metrics(ctx); err == nil && metrics.Sum("flotilla_member_state") > 0 {
			return server, metrics, nil
		}
	}
	return nil, nil, errors.New("no replica leads")
}
