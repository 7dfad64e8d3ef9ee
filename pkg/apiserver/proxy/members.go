package proxy

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// memberSource finds MemberClusters. What it returns must not be changed.
type memberSource interface {
	// cached returns a member as it was a moment ago, or nil.
	cached(name string) *v1alpha1.MemberCluster
	// stored returns a member as it is now.
	stored(ctx context.Context, name string) (*v1alpha1.MemberCluster, error)
	// storeStatus writes the status of a member, unless that has changed since it was read.
	storeStatus(ctx context.Context, cluster *v1alpha1.MemberCluster) error
}

type members struct {
	hub      clientset.Interface
	informer cache.SharedIndexInformer
	// watch starts the informer. A hub whose proxy nobody uses never does.
	watch func()
}

func newMembers(ctx context.Context, hub clientset.Interface) *members {
	informer := hubinformers.NewMemberClusterInformer(hub, 0, nil)
	return &members{hub: hub, informer: informer, watch: sync.OnceFunc(func() {
		_ = informer.SetTransform(dropMetadata) // It fails only once the informer runs.
		go informer.RunWithContext(ctx)
	})}
}

// dropMetadata drops the largest parts of a member that the proxy does not look at.
func dropMetadata(object any) (any, error) {
	if cluster, is := object.(*v1alpha1.MemberCluster); is {
		cluster.ManagedFields = nil
		cluster.Annotations = nil
		cluster.Labels = nil
	}
	return object, nil
}

func (m *members) cached(name string) *v1alpha1.MemberCluster {
	m.watch()
	object, _, _ := m.informer.GetStore().GetByKey(name) // A store in memory cannot fail.
	cluster, _ := object.(*v1alpha1.MemberCluster)
	return cluster
}

func (m *members) stored(ctx context.Context, name string) (*v1alpha1.MemberCluster, error) {
	return m.hub.FederationV1alpha1().MemberClusters().Get(ctx, name, metav1.GetOptions{})
}

func (m *members) storeStatus(ctx context.Context, cluster *v1alpha1.MemberCluster) error {
	_, err := m.hub.FederationV1alpha1().MemberClusters().UpdateStatus(ctx, cluster, metav1.UpdateOptions{})
	return err
}
