package controller

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/pkg/storage/highwater"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// markPause is the least time between two raises of the high-water mark.
const markPause = time.Second

// guardAgainstRewind suspends all Bundles if the data is an older copy, on which the controllers would revert and
// prune what the members have got since. It tries until it has succeeded or ctx has ended.
func guardAgainstRewind(ctx context.Context, mark *highwater.Mark, clients hub.Clients) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		behind, err := mark.Behind(ctx)
		if behind {
			if err = suspendAll(ctx, clients); err == nil {
				err = mark.Raise(ctx)
			}
		}
		if err != nil {
			klog.ErrorS(err, "The controllers wait until it is known that the stored data is the latest")
		}
		return err == nil, nil
	})
}

func suspendAll(ctx context.Context, clients hub.Clients) error {
	api, count := clients.Hub.FederationV1alpha1(), 0
	for resource, list := range map[string]pager.ListPageFunc{
		"bundles": func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return api.Bundles("").List(ctx, o)
		},
		"clusterbundles": func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return api.ClusterBundles().List(ctx, o)
		},
	} {
		pages := pager.New(list)
		pages.PageBufferSize = 0
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			bundle, namespaced := object.(*v1alpha1.Bundle)
			if !namespaced {
				bundle = (*v1alpha1.Bundle)(object.(*v1alpha1.ClusterBundle))
			}
			if damage.Is(bundle) {
				return nil
			}
			count++
			err := suspendAsRestored(ctx, clients, resource, bundle)
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("suspending %s: %w", klog.KObj(bundle), err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if count > 0 {
		klog.InfoS("The stored data may be an older copy, so its Bundles are suspended. "+
			"Check each with `flotilla diff`, then run `flotilla resume --restored`", "bundles", count)
	}
	return nil
}

// suspendAsRestored leaves a Bundle as `flotilla restore` would. One that is suspended already is marked all
// the same, because its members may have moved on too, but `resume --restored` is to pass it over.
func suspendAsRestored(ctx context.Context, clients hub.Clients, resource string, bundle *v1alpha1.Bundle) (err error) {
	api := clients.Hub.FederationV1alpha1()
	// A write of status needs no spec, which can be megabytes.
	marked := &v1alpha1.Bundle{ObjectMeta: bundle.ObjectMeta, Status: *bundle.Status.DeepCopy()}
	plan.MarkRestored(&marked.Status)
	if bundle.Namespace == "" {
		_, err = api.ClusterBundles().UpdateStatus(ctx, (*v1alpha1.ClusterBundle)(marked), metav1.UpdateOptions{})
	} else {
		_, err = api.Bundles(bundle.Namespace).UpdateStatus(ctx, marked, metav1.UpdateOptions{})
	}
	if err != nil || bundle.Spec.Suspend {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}},"spec":{"suspend":true}}`,
		v1alpha1.AnnotationRestore, v1alpha1.RestoreAwaitingResume)
	_, err = clients.HubMetadata.Resource(v1alpha1.SchemeGroupVersion.WithResource(resource)).Namespace(bundle.Namespace).
		Patch(ctx, bundle.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// raiseOnChange returns what keeps the mark above every change that some informers see, until its context ends.
func raiseOnChange(mark *highwater.Mark, informers ...cache.SharedIndexInformer) (func(context.Context), error) {
	due := make(chan struct{}, 1)
	note := func() {
		select {
		case due <- struct{}{}:
		default:
		}
	}
	for _, informer := range informers {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(_ any, initial bool) {
				if !initial {
					note()
				}
			},
			UpdateFunc: func(_, _ any) { note() },
			DeleteFunc: func(any) { note() },
		})
		if err != nil {
			return nil, err
		}
	}
	raise := func(ctx context.Context) {
		// The last change before a shutdown counts too.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if err := mark.Raise(ctx); err != nil {
			klog.ErrorS(err, "An older copy of the data might go unnoticed")
			note()
		}
	}
	return func(ctx context.Context) {
		if mark.Unset() {
			// A copy that is made from now on must not pass for the data of the first release.
			note()
		}
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			select {
			case <-due:
				raise(ctx)
			case <-ctx.Done():
			}
		}, markPause)
		if len(due) > 0 {
			raise(ctx)
		}
	}, nil
}
