// Package survey reads what somebody deployed into a namespace, without what the cluster made of it.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Options says what to read.
type Options struct {
	Namespace string
	// Selector narrows the objects by label.
	Selector string
	// Secrets includes Secrets, with their values.
	Secrets bool
	// Warn is told of what is left out although somebody may have deployed it.
	Warn func(format string, args ...any)
}

// Namespace returns the objects as clean manifests that name no namespace, in a fixed order.
func Namespace(ctx context.Context, config *rest.Config, options Options) ([]map[string]any, error) {
	config = rest.CopyConfig(config)
	// Listing every kind draws a warning for each that is deprecated.
	config.WarningHandler = rest.NoWarnings{}
	resources, err := deliverableResources(config, options.Warn)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	live, err := listAll(ctx, client, resources, options)
	if err != nil {
		return nil, err
	}
	return Choose(live, options), nil
}

// listAll lists several resources at a time. It warns of those that the user may not list, and leaves them out.
func listAll(
	ctx context.Context, client dynamic.Interface, resources []schema.GroupVersionResource, options Options,
) ([]unstructured.Unstructured, error) {
	found := make([][]unstructured.Unstructured, len(resources))
	forbidden := make([]string, len(resources))
	selected := metav1.ListOptions{LabelSelector: options.Selector}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, resource := range resources {
		group.Go(func() error {
			list, err := client.Resource(resource).Namespace(options.Namespace).List(ctx, selected)
			switch {
			case apierrors.IsForbidden(err):
				forbidden[i] = resource.GroupResource().String()
			case err != nil:
				return fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
			default:
				found[i] = list.Items
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	forbidden = slices.DeleteFunc(forbidden, func(name string) bool { return name == "" })
	if len(forbidden) > 0 {
		options.Warn("left out what you may not list: %s", strings.Join(forbidden, ", "))
	}
	return slices.Concat(found...), nil
}

// records are resources in which the cluster and its controllers keep notes.
var records = []string{
	"events",
	"events.events.k8s.io",
	"leases.coordination.k8s.io",
	"controllerrevisions.apps",
	"csistoragecapacities.storage.k8s.io",
}

func deliverableResources(config *rest.Config, warn func(string, ...any)) ([]schema.GroupVersionResource, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := client.ServerPreferredNamespacedResources()
	var partial *discovery.ErrGroupDiscoveryFailed
	if errors.As(err, &partial) {
		warn("left out the kinds of some APIs: %v", err)
	} else if err != nil {
		return nil, err
	}
	deliverable := discovery.SupportsAllVerbs{Verbs: []string{"list", "create", "patch"}}
	served, err := discovery.GroupVersionResources(discovery.FilteredBy(deliverable, lists))
	var resources []schema.GroupVersionResource
	for resource := range served {
		if !slices.Contains(records, resource.GroupResource().String()) {
			resources = append(resources, resource)
		}
	}
	slices.SortFunc(resources, func(a, b schema.GroupVersionResource) int {
		return cmp.Compare(a.String(), b.String())
	})
	return resources, err
}

// Choose keeps and cleans the live objects that a Bundle should carry.
func Choose(live []unstructured.Unstructured, options Options) []map[string]any {
	slices.SortFunc(live, func(a, b unstructured.Unstructured) int { return idOf(&a).Compare(idOf(&b)) })
	var chosen []map[string]any
	left := map[string][]string{}
	for _, object := range live {
		if madeByCluster(&object, live) {
			continue
		}
		if reason := reasonToLeave(&object, options.Secrets); reason != "" {
			left[reason] = append(left[reason], idOf(&object).String())
			continue
		}
		manifest.Clean(idOf(&object).GroupKind(), object.Object)
		object.SetNamespace("")
		chosen = append(chosen, object.Object)
	}
	for _, reason := range slices.Sorted(maps.Keys(left)) {
		options.Warn("left out %s: %s", view.Names(left[reason]), reason)
	}
	return chosen
}

func idOf(object *unstructured.Unstructured) manifest.ID {
	return manifest.ID{Group: object.GroupVersionKind().Group, Kind: object.GetKind(), Name: object.GetName()}
}
