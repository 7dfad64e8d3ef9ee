package main

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/hack/test/hostile"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	unreadWatches = 165
	watchedBytes  = 7 << 20
)

// leaveWatchesUnread has a tenant open watches on a namespace with a large Bundle, and read none of them.
// One that is refused is tried again each second, and the Bundle changes as often.
func (b *bench) leaveWatchesUnread(ctx context.Context) (siege, error) {
	client, server, err := b.tenantClient(ctx, "watcher")
	if err != nil {
		return nil, err
	}
	large := &v1alpha1.Bundle{
		ObjectMeta: metav1.ObjectMeta{Name: "large"},
		Spec:       hostile.Unplaced("large", watchedBytes),
	}
	bundles := b.api.Bundles(hostileNamespace)
	if _, err := bundles.Create(ctx, large, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	address := fmt.Sprintf("%s/apis/%s/namespaces/%s/bundles?watch=true",
		server, v1alpha1.SchemeGroupVersion, hostileNamespace)
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (string, error) {
		var watchers sync.WaitGroup
		var opened atomic.Int32
		for range unreadWatches {
			watchers.Go(func() { holdWatch(client, request.Clone(ctx), &opened) })
		}
		for round := 0; pause(ctx, time.Second) == nil; round++ {
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"round":"%d"}}}`, round)
			_, err := bundles.Patch(ctx, large.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			if err != nil && ctx.Err() == nil {
				return "", err
			}
		}
		watchers.Wait()
		if opened.Load() == 0 {
			return "", fmt.Errorf("no watch on %s was opened", address)
		}
		return fmt.Sprintf("%d of %d watches were let in", opened.Load(), unreadWatches), nil
	}, nil
}

// holdWatch returns when the request's context ends.
func holdWatch(client *http.Client, request *http.Request, opened *atomic.Int32) {
	ctx := request.Context()
	for ctx.Err() == nil {
		response, err := client.Do(request)
		if err == nil {
			if response.StatusCode == http.StatusOK {
				opened.Add(1)
				<-ctx.Done()
			}
			response.Body.Close()
		}
		_ = pause(ctx, time.Second)
	}
}

// tenantClient returns the host's address, and the client of a user who may edit the Bundles of the hostile namespace.
func (b *bench) tenantClient(ctx context.Context, user string) (*http.Client, string, error) {
	_, err := b.fleet.Host.Client.RbacV1().RoleBindings(hostileNamespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: user},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "flotilla:tenant"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, "", err
	}
	config, _, err := b.fleet.Host.User(user)
	if err != nil {
		return nil, "", err
	}
	// A client of HTTP/2 would read some megabytes of each watch by itself.
	config.NextProtos = []string{"http/1.1"}
	config.DisableCompression = true
	client, err := rest.HTTPClientFor(config)
	return client, config.Host, err
}
