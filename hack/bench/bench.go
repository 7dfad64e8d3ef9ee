package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/simulated"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	namespace = "bench"
	// poolLabel names the set of simulated members that a MemberCluster belongs to.
	poolLabel = "pool"
)

// bench is a running fleet with the clients that load and observe it.
type bench struct {
	options
	fleet *fleet.Fleet
	api   federation.FederationV1alpha1Interface
	// direct reaches the real members with the hub's own ServiceAccount, so both sides pay the same to be let in.
	direct   []kubernetes.Interface
	arrivals arrivals
	pools    map[string]*simulated.Fleet

	batches, profiles int
	report            report
}

func newBench(ctx context.Context, o options, f *fleet.Fleet, fail func(error)) (*bench, error) {
	hub, err := clientset.NewForConfig(f.Host.Config)
	if err != nil {
		return nil, err
	}
	b := &bench{options: o, fleet: f, api: hub.FederationV1alpha1(), pools: map[string]*simulated.Fleet{}}
	for _, cluster := range append([]*fleet.Cluster{f.Host}, f.Members...) {
		if err := createNamespace(ctx, cluster, namespace); err != nil {
			return nil, err
		}
	}
	for _, member := range f.Members {
		kubeconfig, err := member.ServiceAccountKubeconfig(ctx, fleet.Namespace, "flotilla")
		if err != nil {
			return nil, err
		}
		client, err := directClient(kubeconfig)
		if err != nil {
			return nil, err
		}
		b.direct = append(b.direct, client)
		if err := b.arrivals.follow(ctx, member, fail); err != nil {
			return nil, err
		}
	}
	return b, b.awaitMembers(ctx, v1alpha1.ConditionReady)
}

func createNamespace(ctx context.Context, cluster *fleet.Cluster, name string) error {
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := cluster.Client.CoreV1().Namespaces().Create(ctx, object, metav1.CreateOptions{})
	return err
}

func directClient(kubeconfig []byte) (kubernetes.Interface, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.ContentType = runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(config)
}

func (b *bench) close() (err error) {
	for _, pool := range b.pools {
		err = errors.Join(err, pool.Close())
	}
	return err
}

// join starts a pool of simulated members, and returns once they are Ready.
func (b *bench) join(ctx context.Context, name string, count int) (*simulated.Fleet, error) {
	pool, err := simulated.Start(name, count, b.arrivals.saw)
	if err != nil {
		return nil, err
	}
	b.pools[name] = pool
	err = b.each(ctx, count, func(ctx context.Context, i int) error {
		member := pool.Members[i]
		kubeconfig, err := member.Kubeconfig()
		if err != nil {
			return err
		}
		identity := metav1.ObjectMeta{Name: member.Name, Labels: map[string]string{poolLabel: name}}
		secret := &corev1.Secret{ObjectMeta: identity, Data: map[string][]byte{"kubeconfig": kubeconfig}}
		secrets := b.fleet.Host.Client.CoreV1().Secrets(fleet.Namespace)
		if _, err := secrets.Create(ctx, secret, metav1.CreateOptions{}); err != nil {
			return err
		}
		cluster := &v1alpha1.MemberCluster{ObjectMeta: identity, Spec: v1alpha1.MemberClusterSpec{
			KubeconfigSecretRef: v1alpha1.SecretKeyReference{Name: member.Name},
			Tenants:             []v1alpha1.Tenant{{NamespaceSelector: &metav1.LabelSelector{}}},
		}}
		_, err = b.api.MemberClusters().Create(ctx, cluster, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return nil, err
	}
	return pool, b.awaitMembers(ctx, v1alpha1.ConditionReady)
}

// leave removes a pool from the hub and stops it.
func (b *bench) leave(ctx context.Context, name string) error {
	members := metav1.ListOptions{LabelSelector: poolLabel + "=" + name}
	if err := b.api.MemberClusters().DeleteCollection(ctx, metav1.DeleteOptions{}, members); err != nil {
		return err
	}
	err := until(ctx, 250*time.Millisecond, func() (string, error) {
		list, err := b.api.MemberClusters().List(ctx, members)
		if err != nil || len(list.Items) == 0 {
			return "", err
		}
		return list.Items[0].Name + " is still there", nil
	})
	pool := b.pools[name]
	delete(b.pools, name)
	secrets := b.fleet.Host.Client.CoreV1().Secrets(fleet.Namespace)
	return errors.Join(err, pool.Close(), secrets.DeleteCollection(ctx, metav1.DeleteOptions{}, members))
}

// awaitSearches returns once the server has sent no list in search of strays for two seconds.
func (b *bench) awaitSearches(ctx context.Context) error {
	last := -1.0
	return until(ctx, 2*time.Second, func() (string, error) {
		metrics, err := b.fleet.Server.Metrics(ctx)
		lists := metrics.Sum("flotilla_member_requests_total", `verb="search"`)
		if err != nil || lists == last {
			return "", err
		}
		last = lists
		return "members are being searched", nil
	})
}

// awaitMembers returns once a condition is true of all members.
func (b *bench) awaitMembers(ctx context.Context, condition string) error {
	return until(ctx, 250*time.Millisecond+time.Duration(b.members)*time.Millisecond/4, func() (string, error) {
		list, err := b.api.MemberClusters().List(ctx, metav1.ListOptions{})
		if err != nil {
			return "", err
		}
		for _, member := range list.Items {
			if !meta.IsStatusConditionTrue(member.Status.Conditions, condition) {
				return fmt.Sprintf("%s is not %s: %v", member.Name, condition, member.Status.Conditions), nil
			}
		}
		return "", nil
	})
}

// each shares count pieces of work among the clients.
func (b *bench) each(ctx context.Context, count int, work func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(b.clients)
	for i := 0; i < count && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return work(groupCtx, i) })
	}
	return errors.Join(group.Wait(), context.Cause(ctx))
}

// until polls until check has nothing left to wait for, or fails.
func until(ctx context.Context, interval time.Duration, check func() (waitingFor string, err error)) error {
	for {
		waitingFor, err := check()
		if waitingFor == "" || err != nil {
			return err
		}
		if err := pause(ctx, interval); err != nil {
			return fmt.Errorf("%w, and %s", err, waitingFor)
		}
	}
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
