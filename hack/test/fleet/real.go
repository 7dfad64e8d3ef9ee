package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These addresses exist only in the network namespace of a Real, which has no way out.
const (
	gatewayIP    = "10.99.0.1"
	realNodeIP   = "10.99.0.2"
	podRange     = "10.244.0.0/24"
	apiServiceIP = "10.96.0.1"
	tapDevice    = "node"
)

// RealNodeName is the name of the node with a real kubelet.
const RealNodeName = "real"

// realVolumes are the folders of the real node that are offered as PersistentVolumes. Each serves one claim.
var realVolumes = []string{"/volumes/a", "/volumes/b", "/volumes/c", "/volumes/d"}

// Real is a cluster whose one node is a machine in qemu, with a real kubelet, kube-proxy and containerd. Its control
// plane runs natively. Flotilla is not installed in it: a test does that as a user would.
//
// The node has 4 GiB and one slow CPU. It has no DNS, and reaches nothing but what is listed here.
type Real struct {
	// Cluster has the real node. Its clients, and kubectl, work from this process's own network.
	Cluster *Cluster
	// Simulated is a second cluster, with a simulated node.
	Simulated *Cluster
	// Registry is where images are pushed. The node pulls them from InPods(Registry.Address), with a pull secret.
	Registry *Registry
	// Kubeconfig is the path of a kubeconfig with the contexts "host", which is Cluster and current, and "simulated".
	Kubeconfig string

	fleet   *Fleet
	network *Network
	machine *process
}

// StartReal boots the machine, and returns once its node is Ready. The context bounds only the start.
func StartReal(ctx context.Context) (*Real, error) {
	if err := checkRealNodeCanRun(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "flotilla-node-")
	if err != nil {
		return nil, err
	}
	f := &Fleet{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	r := &Real{Kubeconfig: f.Kubeconfig, fleet: f}
	steps := []func(context.Context) error{
		r.makeNetwork, r.startClusters, r.startRegistry, r.pushTestImages, r.boot, r.offerVolumes, r.awaitNode,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("starting the real node: %w", err), r.Close())
		}
	}
	return r, nil
}

// Close ends everything that StartReal started, and removes its files.
func (r *Real) Close() error { return r.fleet.Close() }

// InPods returns the address at which the node and its pods reach the Registry or one of the two clusters. It takes
// and returns either a URL or a host and port.
func (*Real) InPods(address string) string {
	return strings.Replace(address, "127.0.0.1", gatewayIP, 1)
}

// Run runs a command to its end in the node's network, and returns all that it printed. Use it for any command that
// could dial an address of InPods: outside, that address may be a stranger's. Real.Kubeconfig works in there too.
func (r *Real) Run(cmd *exec.Cmd) (out []byte, _ error) {
	err := r.network.inside(func() (err error) {
		out, err = cmd.CombinedOutput()
		return err
	})
	return out, err
}

// Console returns what the machine's kernel, kubelet, kube-proxy and containerd have printed.
func (r *Real) Console() (string, error) {
	data, err := os.ReadFile(r.machine.log)
	return string(data), err
}

// checkRealNodeCanRun names all that this machine lacks and that hack/tools.sh cannot install.
func checkRealNodeCanRun() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return fmt.Errorf("the real node needs Linux on amd64, and this is %s on %s", runtime.GOOS, runtime.GOARCH)
	}
	var missing []string
	if network, err := NewNetwork(); err != nil {
		missing = append(missing, fmt.Sprintf("the right to make a network namespace, which root has (%v)", err))
	} else if err := network.Close(); err != nil {
		return err
	}
	if tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0); err != nil {
		missing = append(missing, fmt.Sprintf("the device /dev/net/tun, for the node's network card (%v)", err))
	} else if err := tun.Close(); err != nil {
		return err
	}
	if len(missing) > 0 {
		return fmt.Errorf("the real node cannot run here. It needs:\n- %s", strings.Join(missing, "\n- "))
	}
	return nil
}

// busybox returns the path of the one that comes with the machine. It is linked statically, so it runs anywhere.
func busybox() (string, error) {
	qemu, err := Tool("qemu-node", "")
	return filepath.Join(filepath.Dir(qemu), "busybox"), err
}

func (r *Real) makeNetwork(ctx context.Context) error {
	program, err := busybox()
	if err != nil {
		return err
	}
	if r.network, err = NewNetwork(); err != nil {
		return err
	}
	r.fleet.onClose(func() { _ = r.network.Close() })
	if err := r.network.inside(func() error { return makeTap(tapDevice) }); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"ip", "address", "add", gatewayIP + "/24", "dev", tapDevice},
		{"ip", "link", "set", tapDevice, "up"},
		{"ip", "route", "add", podRange, "via", realNodeIP},
	} {
		if err := r.network.run(ctx, program, args...); err != nil {
			return err
		}
	}
	return nil
}

// showToPods lets the node reach something that listens on this process's loopback.
func (r *Real) showToPods(address string) error {
	return r.network.relay(r.network, r.InPods(address), nil, address)
}

func (r *Real) startClusters(ctx context.Context) error {
	f := r.fleet
	etcd, _, err := f.startEtcd(ctx, "etcd", 1)
	if err != nil {
		return err
	}
	f.clustersEtcd = etcd[0]
	if r.Cluster, err = f.newCluster(Member{Name: hostName, Network: r.network}); err != nil {
		return err
	}
	r.Cluster.realNode = true
	if r.Simulated, err = f.newCluster(Member{Name: "simulated"}); err != nil {
		return err
	}
	f.Host, f.Members = r.Cluster, []*Cluster{r.Simulated}
	err = errors.Join(
		f.writeKubeconfig(),
		r.network.letOut(strings.TrimPrefix(f.clustersEtcd.URL, "https://")),
		r.network.letIn(r.Cluster.port.address()),
		r.network.letOut(r.Simulated.port.address()),
		r.showToPods(r.Simulated.port.address()),
	)
	if err != nil {
		return err
	}
	if err := errors.Join(r.Cluster.Start(ctx), r.Simulated.Start(ctx)); err != nil {
		return err
	}
	scheduler, err := r.Cluster.run("kube-scheduler",
		"--kubeconfig="+r.Cluster.Kubeconfig, "--secure-port=0", "--leader-elect=false")
	f.onClose(scheduler.kill)
	return err
}

func (r *Real) startRegistry(ctx context.Context) (err error) {
	if r.Registry, err = r.fleet.StartRegistry(ctx); err != nil {
		return err
	}
	return r.showToPods(r.Registry.Address)
}

func (r *Real) boot(context.Context) error {
	qemu, err := Tool("qemu-node", "")
	if err != nil {
		return err
	}
	disk := filepath.Join(r.fleet.Dir, "node.tar")
	if err := r.writeDisk(disk); err != nil {
		return fmt.Errorf("writing the node's files: %w", err)
	}
	r.machine, err = r.network.startProcess(filepath.Join(r.fleet.Dir, "console.log"), qemu,
		"-m", "4G",
		"-drive", "file="+disk+",if=virtio,format=raw,readonly=on",
		"-netdev", "tap,id=link,ifname="+tapDevice+",script=no,downscript=no",
		"-device", "virtio-net-pci,netdev=link,romfile=")
	r.fleet.onClose(r.machine.kill)
	return err
}

const volumeManifest = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %q}
spec:
  capacity: {storage: 8Gi}
  accessModes: [ReadWriteOnce]
  local: {path: %q}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%q]}]}]
`

func (r *Real) offerVolumes(ctx context.Context) error {
	for _, path := range realVolumes {
		manifest := fmt.Sprintf(volumeManifest, filepath.Base(path), path, RealNodeName)
		if err := r.Cluster.applyYAML(ctx, manifest); err != nil {
			return err
		}
	}
	return nil
}

func (r *Real) awaitNode(ctx context.Context) error {
	return r.machine.await(ctx, func(ctx context.Context) error {
		node, err := r.Cluster.Client.CoreV1().Nodes().Get(ctx, RealNodeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
				return fmt.Errorf("the node is not Ready: %s", condition.Message)
			}
		}
		return nil
	})
}
