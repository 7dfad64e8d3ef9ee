package reach

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ErrNotServed is the error of a member that has no kind of the name that was asked for.
var ErrNotServed = errors.New("it serves no such kind")

// askMoreAfter is how long the search for a kind waits for the members that it has asked before it asks more.
const askMoreAfter = 100 * time.Millisecond

// Kind is a kind as one member serves it.
type Kind struct {
	schema.GroupVersionResource
	Name       string
	Namespaced bool
}

// findKind asks members what a kind's name means, until one knows. The discovery of every member would take far longer
// than the question itself. If none knows, it returns the error of each.
func (f *Fleet) findKind(ctx context.Context, members []string, name string) (Kind, []Answer) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type found struct {
		kind Kind
		Answer
	}
	results := make(chan found, len(members))
	var failures []Answer
	for asked := 0; len(failures) < len(members); {
		// Each round doubles the number, so that many members which hang or lack the kind cost little time.
		next := min(2*asked+1, len(members), len(failures)+maxParallel)
		for _, member := range members[asked:next] {
			go func() {
				kind, err := f.discover(ctx, member, name)
				results <- found{kind, Answer{Member: member, Err: err}}
			}()
		}
		asked = next
		select {
		case result := <-results:
			if result.Err == nil {
				return result.kind, nil
			}
			failures = append(failures, result.Answer)
		case <-time.After(askMoreAfter):
		}
	}
	return Kind{}, failures
}

// discover asks one member what a kind's name means.
func (f *Fleet) discover(ctx context.Context, member, name string) (Kind, error) {
	ctx, cancel := f.withTimeout(ctx)
	defer cancel()
	config := rest.CopyConfig(f.config)
	config.Host = Address(config.Host, member)
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, f.connection)
	if err != nil {
		return Kind{}, err
	}
	// A group that is down is an error, and the others are returned all the same.
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if kind, found := matchKind(groups, lists, name); found {
		return kind, nil
	}
	if err != nil && (!discovery.IsGroupDiscoveryFailedError(err) || ctx.Err() != nil) {
		return Kind{}, f.explain(ctx, member, err)
	}
	return Kind{}, ErrNotServed
}

// explain returns an error of discovery in the server's own words. The client for discovery drops those of a Status,
// as the host sends when it refuses the user, and wraps those of a plain text, as the hub sends.
func (f *Fleet) explain(ctx context.Context, member string, err error) error {
	if apierrors.IsForbidden(err) {
		err = cmp.Or(f.host.Get().AbsPath(v1alpha1.ProxyPath(member), "api").Do(ctx).Error(), err)
	}
	cause, found := apierrors.StatusCause(err, metav1.CauseTypeUnexpectedServerResponse)
	if found && cause.Message != "unknown" {
		return errors.New(cause.Message)
	}
	return err
}

// matchKind reads a name as kubectl does: a plural, a singular, a kind or a short name, which may be followed by
// .GROUP or .VERSION.GROUP. The first group that has it counts, and a group's preferred version comes first.
func matchKind(groups []*metav1.APIGroup, lists []*metav1.APIResourceList, name string) (Kind, bool) {
	word, qualifier, _ := strings.Cut(strings.ToLower(name), ".")
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range slices.Insert(slices.Clone(group.Versions), 0, group.PreferredVersion) {
			if !slices.Contains([]string{"", group.Name, version.Version + "." + group.Name}, qualifier) {
				continue
			}
			for _, resource := range served[version.GroupVersion] {
				if isCalled(resource, word) {
					groupVersion := schema.GroupVersion{Group: group.Name, Version: version.Version}
					return Kind{groupVersion.WithResource(resource.Name), resource.Kind, resource.Namespaced}, true
				}
			}
		}
	}
	return Kind{}, false
}

func isCalled(resource metav1.APIResource, word string) bool {
	isSubresource := strings.Contains(resource.Name, "/")
	names := []string{resource.Name, resource.SingularName, strings.ToLower(resource.Kind)}
	names = append(names, resource.ShortNames...)
	return word != "" && !isSubresource && slices.Contains(names, word)
}
