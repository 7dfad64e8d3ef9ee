package hub

import (
	"context"
	"errors"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// FieldManager is the manager of the fields that the CLI writes.
const FieldManager = "flotilla-cli"

// Ref names a Bundle, or a ClusterBundle if it has no namespace.
type Ref manifest.Owner

// RefTo names the Bundle.
func RefTo(b *v1alpha1.Bundle) Ref { return Ref{Namespace: b.Namespace, Name: b.Name} }

// Kind returns Bundle or ClusterBundle.
func (r Ref) Kind() string { return manifest.Owner(r).Kind() }

// Resource returns bundles or clusterbundles.
func (r Ref) Resource() string { return strings.ToLower(r.Kind()) + "s" }

// Right returns the right to use a verb on the Bundle, or on a subresource of it.
func (r Ref) Right(verb, subresource string) authorizationv1.ResourceAttributes {
	return authorizationv1.ResourceAttributes{
		Verb:        verb,
		Group:       v1alpha1.GroupName,
		Resource:    r.Resource(),
		Subresource: subresource,
		Namespace:   r.Namespace,
		Name:        r.Name,
	}
}

// String describes the Bundle to people, as in "Bundle shop/web".
func (r Ref) String() string {
	return manifest.ID{Kind: r.Kind(), Namespace: r.Namespace, Name: r.Name}.String()
}

// Args returns the command line arguments that name the Bundle.
func (r Ref) Args() string { return manifest.Owner(r).Args() }

// Typed returns a shallow copy that has its true kind, for printing.
func Typed(b *v1alpha1.Bundle) *v1alpha1.Bundle {
	typed := *b
	typed.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(RefTo(b).Kind()))
	return &typed
}

func asBundle(b *v1alpha1.ClusterBundle, err error) (*v1alpha1.Bundle, error) {
	return (*v1alpha1.Bundle)(b), err
}

// Get reads a Bundle.
func (c *Client) Get(ctx context.Context, ref Ref) (*v1alpha1.Bundle, error) {
	if ref.Namespace == "" {
		return asBundle(c.API.ClusterBundles().Get(ctx, ref.Name, metav1.GetOptions{}))
	}
	return c.API.Bundles(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
}

// Create creates a Bundle.
func (c *Client) Create(ctx context.Context, b *v1alpha1.Bundle, dryRun ...string) (*v1alpha1.Bundle, error) {
	options := metav1.CreateOptions{FieldManager: FieldManager, DryRun: dryRun}
	if b.Namespace == "" {
		return asBundle(c.API.ClusterBundles().Create(ctx, (*v1alpha1.ClusterBundle)(b), options))
	}
	return c.API.Bundles(b.Namespace).Create(ctx, b, options)
}

// Patch encodes a patch and sends it.
func (c *Client) Patch(
	ctx context.Context, ref Ref, format types.PatchType, patch any, dryRun ...string,
) (*v1alpha1.Bundle, error) {
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding the change to %s: %w", ref, err)
	}
	options := metav1.PatchOptions{FieldManager: FieldManager, DryRun: dryRun}
	if ref.Namespace == "" {
		return asBundle(c.API.ClusterBundles().Patch(ctx, ref.Name, format, data, options))
	}
	return c.API.Bundles(ref.Namespace).Patch(ctx, ref.Name, format, data, options)
}

// UpdateStatus replaces a Bundle's status.
func (c *Client) UpdateStatus(ctx context.Context, b *v1alpha1.Bundle) (*v1alpha1.Bundle, error) {
	options := metav1.UpdateOptions{FieldManager: FieldManager}
	if b.Namespace == "" {
		return asBundle(c.API.ClusterBundles().UpdateStatus(ctx, (*v1alpha1.ClusterBundle)(b), options))
	}
	return c.API.Bundles(b.Namespace).UpdateStatus(ctx, b, options)
}

// Delete deletes a Bundle if it is still exactly as given.
func (c *Client) Delete(ctx context.Context, b *v1alpha1.Bundle) error {
	options := *metav1.NewRVDeletionPrecondition(b.ResourceVersion)
	if b.Namespace == "" {
		return c.API.ClusterBundles().Delete(ctx, b.Name, options)
	}
	return c.API.Bundles(b.Namespace).Delete(ctx, b.Name, options)
}

// Approve sends an approval.
func (c *Client) Approve(ctx context.Context, ref Ref, approval *v1alpha1.Approval) (*v1alpha1.Approval, error) {
	approval.Name, approval.Namespace = ref.Name, ref.Namespace
	if ref.Namespace == "" {
		return c.API.ClusterBundles().Approve(ctx, ref.Name, approval, metav1.CreateOptions{})
	}
	return c.API.Bundles(ref.Namespace).Approve(ctx, ref.Name, approval, metav1.CreateOptions{})
}

// Rollback returns to a revision, or with 0 to the one that the server picks.
func (c *Client) Rollback(ctx context.Context, ref Ref, revision int64) (*v1alpha1.Rollback, error) {
	rollback := &v1alpha1.Rollback{
		ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace},
		Revision:   revision,
	}
	if ref.Namespace == "" {
		return c.API.ClusterBundles().Rollback(ctx, ref.Name, rollback, metav1.CreateOptions{})
	}
	return c.API.Bundles(ref.Namespace).Rollback(ctx, ref.Name, rollback, metav1.CreateOptions{})
}

// Refresh has a Bundle's sources looked up. As a dry run, it only asks whether the Bundle has come to a commit.
func (c *Client) Refresh(
	ctx context.Context, ref Ref, refresh *v1alpha1.Refresh, dryRun ...string,
) (*v1alpha1.Refresh, error) {
	refresh.Name, refresh.Namespace = ref.Name, ref.Namespace
	options := metav1.CreateOptions{DryRun: dryRun}
	if ref.Namespace == "" {
		return c.API.ClusterBundles().Refresh(ctx, ref.Name, refresh, options)
	}
	return c.API.Bundles(ref.Namespace).Refresh(ctx, ref.Name, refresh, options)
}

// Promote asks for a promotion, and does not wait for it. As a dry run, it only says what would be taken.
func (c *Client) Promote(
	ctx context.Context, ref Ref, promotion *v1alpha1.Promotion, dryRun ...string,
) (*v1alpha1.Promotion, error) {
	promotion.Name, promotion.Namespace = ref.Name, ref.Namespace
	options := metav1.CreateOptions{DryRun: dryRun}
	if ref.Namespace == "" {
		return c.API.ClusterBundles().Promote(ctx, ref.Name, promotion, options)
	}
	return c.API.Bundles(ref.Namespace).Promote(ctx, ref.Name, promotion, options)
}

// Rebalance has a Bundle's work return to preferred members, and its shares evened out.
// As a dry run, it only asks what would move.
func (c *Client) Rebalance(ctx context.Context, ref Ref, dryRun ...string) (*v1alpha1.Rebalance, error) {
	rebalance := &v1alpha1.Rebalance{ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace}}
	options := metav1.CreateOptions{DryRun: dryRun}
	if ref.Namespace == "" {
		return c.API.ClusterBundles().Rebalance(ctx, ref.Name, rebalance, options)
	}
	return c.API.Bundles(ref.Namespace).Rebalance(ctx, ref.Name, rebalance, options)
}

// RestoreRevision stores a revision of a suspended Bundle.
func (c *Client) RestoreRevision(ctx context.Context, ref Ref, revision *v1alpha1.BundleRevision) error {
	revision.Name, revision.Namespace = ref.Name, ref.Namespace
	if ref.Namespace == "" {
		clusterRevision := (*v1alpha1.ClusterBundleRevision)(revision)
		_, err := c.API.ClusterBundles().Restore(ctx, ref.Name, clusterRevision, metav1.CreateOptions{})
		return err
	}
	_, err := c.API.Bundles(ref.Namespace).Restore(ctx, ref.Name, revision, metav1.CreateOptions{})
	return err
}

// Suspend stops a Bundle's writes to members.
func (c *Client) Suspend(ctx context.Context, b *v1alpha1.Bundle) error {
	patch := map[string]any{}
	// Suspending a restored Bundle by name keeps it out of resume --restored.
	if b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreAwaitingResume {
		patch = RestoreMarkPatch("")
	}
	patch["spec"] = map[string]any{"suspend": true}
	_, err := c.Patch(ctx, RefTo(b), types.MergePatchType, patch)
	return err
}

// ErrPartlyRestored is why a Bundle cannot be resumed.
var ErrPartlyRestored = errors.New("is only partly restored")

// Resume lets a Bundle write to members again.
func (c *Client) Resume(ctx context.Context, b *v1alpha1.Bundle) error {
	if b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete {
		return fmt.Errorf("%s %w", RefTo(b), ErrPartlyRestored)
	}
	patch := RestoreMarkPatch("")
	patch["spec"] = map[string]any{"suspend": nil}
	_, err := c.Patch(ctx, RefTo(b), types.MergePatchType, patch)
	return err
}

// RestoreMarkPatch returns a merge patch that sets the annotation, or with "" removes it.
func RestoreMarkPatch(mark string) map[string]any {
	annotations := map[string]any{v1alpha1.AnnotationRestore: nil}
	if mark != "" {
		annotations[v1alpha1.AnnotationRestore] = mark
	}
	return map[string]any{"metadata": map[string]any{"annotations": annotations}}
}

// BundleOf unwraps a Bundle or a ClusterBundle from a list or a watch.
func BundleOf(object runtime.Object) *v1alpha1.Bundle {
	if b, ok := object.(*v1alpha1.ClusterBundle); ok {
		return (*v1alpha1.Bundle)(b)
	}
	b, _ := object.(*v1alpha1.Bundle)
	return b
}
