package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// proxyUser is no administrator of the host, so that the hub has to ask the host about each member.
const proxyUser = "developer"

// bindRole gives a user a ClusterRole everywhere in a cluster.
func bindRole(ctx context.Context, cluster *fleet.Cluster, role, user string) error {
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "bench:" + user},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}
	_, err := cluster.Client.RbacV1().ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (b *bench) setProxy(ctx context.Context, member, value string) error {
	patch := []byte(`{"spec":{"proxy":` + value + `}}`)
	_, err := b.api.MemberClusters().Patch(ctx, member, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// rowProxy measures a small request to one member, dialled and through an agent, and then deliveries beside a copy.
func (b *bench) rowProxy(ctx context.Context) error {
	member := b.fleet.Members[0]
	proxied, _, err := b.fleet.Host.User(proxyUser)
	if err != nil {
		return err
	}
	proxied.Host += v1alpha1.ProxyPath(member.Name)
	direct, _, err := member.User(proxyUser)
	if err != nil {
		return err
	}
	err = errors.Join(
		bindRole(ctx, b.fleet.Host, "flotilla:proxy", proxyUser),
		bindRole(ctx, member, "edit", proxyUser),
		bindRole(ctx, member, "edit", v1alpha1.ProxyUserPrefix+proxyUser),
		b.setProxy(ctx, member.Name, "{}"),
	)
	if err != nil {
		return err
	}
	through, without, err := b.smallRequests(ctx, proxied, direct)
	if err != nil {
		return err
	}
	b.report.ratio("a small request through the hub, against a direct one", through, without, 2.5)

	if _, err := b.fleet.JoinByAgent(ctx, member); err != nil {
		return err
	}
	if err := errors.Join(b.warmUp(ctx), b.awaitSearches(ctx)); err != nil {
		return err
	}
	through, _, err = b.smallRequests(ctx, proxied, direct)
	if err != nil {
		return err
	}
	b.report.took("through an agent too", through.median())
	if err := b.deliverBesideCopy(ctx, member, proxied); err != nil {
		return err
	}
	return errors.Join(b.setProxy(ctx, member.Name, "null"), b.fleet.JoinByKubeconfig(ctx, member))
}

// smallRequests gets one ConfigMap by two ways in turn. The first round opens the connections, and does not count.
func (b *bench) smallRequests(ctx context.Context, proxied, direct *rest.Config) (through, without times, _ error) {
	const requestsPerSample = 10
	ways := []struct {
		client kubernetes.Interface
		took   *times
	}{{kubernetes.NewForConfigOrDie(proxied), &through}, {kubernetes.NewForConfigOrDie(direct), &without}}
	if err := b.quiet(ctx); err != nil {
		return nil, nil, err
	}
	for range 1 + b.samples*requestsPerSample {
		for _, way := range ways {
			began := time.Now()
			_, err := way.client.CoreV1().ConfigMaps(namespace).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
			if err != nil {
				return nil, nil, err
			}
			*way.took = append(*way.took, time.Since(began))
		}
	}
	return through[1:], without[1:], nil
}

// deliverBesideCopy lets bursts to one member take turns with and without a session that sends as fast as it can.
// The simulated node sends it all back, so the session loads the tunnel as a copy in each direction would.
func (b *bench) deliverBesideCopy(ctx context.Context, member *fleet.Cluster, proxied *rest.Config) error {
	pod, err := startPod(ctx, member)
	if err != nil {
		return err
	}
	to := target{copies: 1}
	to.placement.Clusters = []string{member.Name}
	var copied int64
	var copying time.Duration
	var alone, beside times
	burst := func(into *times, withCopy bool) error {
		if err := b.quiet(ctx); err != nil {
			return err
		}
		stop := func() error { return nil }
		if withCopy {
			session, err := fleet.OpenEcho(ctx, proxied, "SPDY/3.1", pod.Namespace, pod.Name)
			if err != nil {
				return err
			}
			stop = flood(session, &copied)
		}
		took, err := b.deliver(ctx, b.newBatch(b.objects, 1, to), b.createBundles)
		*into = append(*into, took)
		if withCopy {
			copying += took
		}
		return errors.Join(err, stop(), b.clear(ctx))
	}
	for range b.repeats {
		if err := errors.Join(burst(&beside, true), burst(&alone, false)); err != nil {
			return err
		}
	}
	b.report.ratio("a burst through a tunnel beside a large copy, against alone", beside, alone, 1.5)
	b.report.note("the copy meanwhile, each way", figure("%.1f MiB/s", float64(copied)/(1<<20)/copying.Seconds()))
	return member.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})
}

// flood sends bytes into a session and counts those that come back. stop fails if the session has ended by itself.
func flood(session io.ReadWriteCloser, count *int64) (stop func() error) {
	go func() {
		piece := make([]byte, 32<<10)
		for err := error(nil); err == nil; {
			_, err = session.Write(piece)
		}
	}()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		n, _ := io.Copy(io.Discard, session) // Closing the session is what ends it.
		*count += n
	}()
	return func() error {
		select {
		case <-ended:
			return errors.New("the copy has ended before the burst")
		default:
		}
		_ = session.Close() // It fails if the last write is cut short.
		<-ended
		return nil
	}
}

// startPod returns a pod that runs on a member's simulated node.
func startPod(ctx context.Context, member *fleet.Cluster) (*corev1.Pod, error) {
	pods := member.Client.CoreV1().Pods(namespace)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "echo"}}
	pod.Spec.Containers = []corev1.Container{{Name: "echo", Image: fleet.ServingImage}}
	pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return pod, until(ctx, 100*time.Millisecond, func() (string, error) {
		live, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil || live.Status.Phase == corev1.PodRunning {
			return "", err
		}
		return "the pod does not run", nil
	})
}

// scaleGet times flotilla get over all members. The first run has to connect to each.
func (b *bench) scaleGet(ctx context.Context) error {
	program, err := fleet.Program("flotilla")
	if err != nil {
		return err
	}
	_, kubeconfig, err := b.fleet.Host.User(proxyUser)
	if err != nil {
		return err
	}
	members := b.pools[scalePool].Members
	err = b.each(ctx, len(members), func(ctx context.Context, i int) error {
		return b.setProxy(ctx, members[i].Name, "{}")
	})
	if err := errors.Join(err, bindRole(ctx, b.fleet.Host, "flotilla:proxy-reader", proxyUser)); err != nil {
		return err
	}
	var took times
	for range 1 + b.repeats {
		if err := b.quiet(ctx); err != nil {
			return err
		}
		get := exec.CommandContext(ctx, program, "get", "namespace", metav1.NamespaceSystem, "--no-headers")
		get.Env = append(os.Environ(), fleet.KubectlEnv(kubeconfig)...)
		get.Stderr = os.Stderr
		began := time.Now()
		out, err := get.Output()
		took = append(took, time.Since(began))
		if err != nil {
			return fmt.Errorf("flotilla get: %w", err)
		}
		if rows := bytes.Count(out, []byte("\n")); rows != len(members) {
			return fmt.Errorf("flotilla get has printed %d rows for %d members", rows, len(members))
		}
	}
	b.report.limit(fmt.Sprintf("flotilla get over %d members, the first time", len(members)),
		took[0].Seconds(), 5, "%.2f s")
	b.report.took("again", took[1:]...)
	return nil
}
