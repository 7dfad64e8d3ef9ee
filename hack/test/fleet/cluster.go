package fleet

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

var (
	hostControllers = []string{
		"clusterrole-aggregation-controller",
		"garbage-collector-controller",
		"namespace-controller",
		"resourcequota-controller",
		"serviceaccount-controller",
	}
	memberControllers = slices.Concat(hostControllers, []string{
		"cronjob-controller",
		"daemonset-controller",
		"deployment-controller",
		"disruption-controller",
		"job-controller",
		"persistentvolume-binder-controller",
		"persistentvolume-protection-controller",
		"persistentvolumeclaim-protection-controller",
		"replicaset-controller",
		"root-ca-certificate-publisher-controller",
		"serviceaccount-token-controller",
		"statefulset-controller",
		"ttl-after-finished-controller",
	})
	realNodeControllers = slices.Concat(memberControllers, []string{
		"endpoints-controller",
		"endpointslice-controller",
	})
)

// Cluster is a real kube-apiserver and kube-controller-manager: the host, or a member.
type Cluster struct {
	// Name is "host" or the member's name.
	Name string
	// Labels are what a member's MemberCluster is given when it joins.
	Labels map[string]string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Config, Client and Dynamic act as that administrator, with no rate limit and past any Proxy.
	Config  *rest.Config
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Proxy stands between the hub and this member. It is nil without Options.Proxies.
	Proxy *Proxy

	// realNode is set if a real kubelet serves the cluster.
	realNode bool
	// realScheduler is Member.Scheduler, and audited is Member.Audited.
	realScheduler, audited bool

	version string
	network *Network
	dir     string
	port    port
	ca      *authority
	etcd    *EtcdNode

	apiserver, controllers *process
	scheduler              *process
	stopNode               func()
	nodePort               int32
	// openLogs has the namespace of each request for a log that the node is answering.
	openLogs sync.Map
}

// newCluster prepares the files and clients of a cluster, and starts nothing.
func (f *Fleet) newCluster(spec Member) (c *Cluster, err error) {
	name := spec.Name
	c = &Cluster{Name: name, Labels: spec.Labels, version: spec.Version, network: spec.Network, dir: filepath.Join(f.Dir, "clusters", name), etcd: f.clustersEtcd}
	c.realScheduler = spec.Scheduler
	c.audited = spec.Audited
	if c.port, err = f.reservePort(); err != nil {
		return nil, err
	}
	if c.ca, err = newAuthority(name); err != nil {
		return nil, err
	}
	if _, err = c.ca.issueFiles(c.dir, "kube-apiserver"); err != nil {
		return nil, err
	}
	// The front proxy needs an authority of its own: the host takes no user from a certificate it signed.
	frontProxy, err := newAuthority("front-proxy")
	if err != nil {
		return nil, err
	}
	if _, err = frontProxy.issueFiles(filepath.Join(c.dir, "front-proxy"), "front-proxy"); err != nil {
		return nil, err
	}
	if c.Config, c.Kubeconfig, err = c.User("admin", "system:masters"); err != nil {
		return nil, err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return nil, err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Config); err != nil {
		return nil, err
	}
	f.onClose(c.Stop)
	if name == hostName {
		return c, nil
	}
	return c, f.serveLogs(c)
}

// Start brings a stopped cluster back, with its data and at its address.
func (c *Cluster) Start(ctx context.Context) error {
	if c.apiserver != nil {
		return fmt.Errorf("%s is running already", c.Name)
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	return c.startControllers(ctx)
}

// Stop kills the cluster's programs. Its data stays.
func (c *Cluster) Stop() {
	if c.stopNode != nil {
		c.stopNode()
	}
	c.scheduler.kill()
	c.scheduler = nil
	c.controllers.kill()
	c.apiserver.kill()
	c.stopNode, c.controllers, c.apiserver = nil, nil, nil
}

// PIDs returns the process IDs of the cluster's running programs.
func (c *Cluster) PIDs() (pids []int) {
	for _, p := range []*process{c.apiserver, c.controllers, c.scheduler} {
		if p != nil {
			pids = append(pids, p.cmd.Process.Pid)
		}
	}
	return pids
}

// Kubectl runs the real kubectl as the cluster's administrator and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return Kubectl(ctx, c.Kubeconfig, "", args...)
}

// run starts a Kubernetes program in the cluster's folder, to which paths in args are relative.
func (c *Cluster) run(program string, args ...string) (*process, error) {
	path, err := Tool(program, c.version)
	if err != nil {
		return nil, err
	}
	return c.network.startProcess(filepath.Join(c.dir, program+".log"), path, args...)
}

// addressArgs are the arguments of kube-apiserver that say where it is, and how it reaches pods.
func (c *Cluster) addressArgs() []string {
	if c.realNode {
		return []string{
			// The network namespace holds only loopback and the link to the node.
			"--bind-address=0.0.0.0",
			"--advertise-address=" + gatewayIP,
			// No kube-proxy runs on this side of the link.
			"--enable-aggregator-routing",
			"--kubelet-preferred-address-types=InternalIP",
			"--kubelet-client-certificate=tls.crt",
			"--kubelet-client-key=tls.key",
		}
	}
	return []string{
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		// Endpoints may not name a loopback address.
		"--endpoint-reconciler-type=none",
		// A member's webhooks then go to endpoints, of which there are none, and fail at once; a made-up
		// cluster IP would be dialled on the real network. The host must follow an ExternalName.
		fmt.Sprintf("--enable-aggregator-routing=%t", c.Name != hostName),
	}
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	auditArgs, err := c.prepareAudit()
	if err != nil {
		return err
	}
	c.apiserver, err = c.run("kube-apiserver", append(slices.Concat(c.addressArgs(), auditArgs),
		fmt.Sprintf("--secure-port=%d", c.port),
		"--tls-cert-file=tls.crt",
		"--tls-private-key-file=tls.key",
		"--client-ca-file=ca.crt",
		"--authorization-mode=RBAC",
		"--etcd-servers="+c.etcd.URL,
		"--etcd-prefix=/"+c.Name,
		"--etcd-cafile=../../etcd/ca.crt",
		"--etcd-certfile=../../etcd/tls.crt",
		"--etcd-keyfile=../../etcd/tls.key",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=tls.crt",
		"--service-account-signing-key-file=tls.key",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--requestheader-client-ca-file=front-proxy/ca.crt",
		"--requestheader-allowed-names=front-proxy",
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=front-proxy/tls.crt",
		"--proxy-client-key-file=front-proxy/tls.key",
		"--allow-privileged",
		// No node controller runs to lift the taint.
		"--disable-admission-plugins=TaintNodesByCondition",
	)...)
	if err != nil {
		return err
	}
	return c.apiserver.await(ctx, func(ctx context.Context) error {
		if err := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return fmt.Errorf("%s is not ready: %w", c.Name, err)
		}
		// Readiness does not wait for the system namespaces, of which this is made last.
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startControllers(ctx context.Context) (err error) {
	controllers := hostControllers
	if c.realNode {
		controllers = realNodeControllers
	} else if c.Name != hostName {
		controllers = memberControllers
		if c.stopNode, err = startNode(ctx, c.Client, c.nodePort, !c.realScheduler); err != nil {
			return fmt.Errorf("starting the node of %s: %w", c.Name, err)
		}
	}
	if c.realScheduler {
		c.scheduler, err = c.run("kube-scheduler", "--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false")
		if err != nil {
			return err
		}
	}
	c.controllers, err = c.run("kube-controller-manager",
		"--kubeconfig="+c.Kubeconfig,
		"--controllers="+strings.Join(controllers, ","),
		"--secure-port=0",
		"--leader-elect=false",
		"--root-ca-file=ca.crt",
		"--service-account-private-key-file=tls.key",
		"--flex-volume-plugin-dir=plugins",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
	)
	if err != nil {
		return err
	}
	return c.controllers.await(ctx, func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
