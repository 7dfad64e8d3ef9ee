package bundle

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/host"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// compiled is a revision, and the template last made of it.
type compiled struct {
	content *v1alpha1.Content
	// The template is made again when the host objects or the ignore rules are no longer these.
	host     host.Objects
	ignore   []v1alpha1.IgnoreRule
	template *render.Template
	err      error
}

// facts implements plan.Facts for one reconcile, during which each answer stays the same.
type facts struct {
	*Controller
	ctx    context.Context
	owner  manifest.Owner
	entry  *entry
	bundle *v1alpha1.Bundle
	asked  map[int64]answer[*render.Template]
	// fleetEdition is that of the members that the decision was given.
	fleetEdition uint64
}

// Template implements plan.Facts.
func (f *facts) Template(revision int64) (*render.Template, error) {
	a, ok := f.asked[revision]
	if !ok {
		a.value, a.err = f.compile(revision)
		f.asked[revision] = a
	}
	return a.value, a.err
}

func (f *facts) compile(revision int64) (*render.Template, error) {
	c := f.entry.compiled[revision]
	if c == nil {
		content, err := f.content(revision)
		if err != nil {
			return nil, err
		}
		c = &compiled{content: content}
		f.entry.compiled[revision] = c
	}
	objects, err := f.follower.Objects(f.owner, c.content)
	if err != nil {
		return nil, err
	}
	ignore := f.bundle.Spec.Drift.Ignore
	if c.template == nil && c.err == nil || !slices.Equal(objects, c.host) || !reflect.DeepEqual(ignore, c.ignore) {
		c.host, c.ignore = objects, ignore
		c.template, c.err = objects.Compile(manifest.Marks{Hub: f.HubName, Owner: f.owner}, c.content, ignore)
	}
	return c.template, c.err
}

func (f *facts) content(revision int64) (*v1alpha1.Content, error) {
	if revision == f.bundle.Status.Revision {
		return &f.bundle.Spec.Content, nil
	}
	content, err := f.revisions.content(f.ctx, f.bundle, revision)
	if content == nil && err == nil {
		return nil, &plan.Problem{Reason: v1alpha1.ReasonRevisionMissing, Message: fmt.Sprintf(
			"revision %d was deleted; the member is left as it is until it gets another", revision)}
	}
	return content, err
}

// release drops the revisions that the decision did not need, and stops following their host objects.
func (f *facts) release() {
	var contents []*v1alpha1.Content
	for revision, c := range f.entry.compiled {
		if _, needed := f.asked[revision]; needed {
			contents = append(contents, c.content)
		}
		// The revisions of a Bundle that is being restored are about to be numbered anew.
		if _, needed := f.asked[revision]; !needed || dormant(f.bundle) {
			delete(f.entry.compiled, revision)
		}
	}
	f.follower.Retain(f.owner, contents)
}

// ScalePath implements plan.Facts.
func (f *facts) ScalePath(member string, kind schema.GroupKind) (manifest.Pointer, error) {
	return f.answers.scalePath(f.owner, member, kind)
}

// Usage implements plan.Facts.
func (f *facts) Usage(member string) (*placement.Usage, error) {
	return f.answers.usage(f.owner, member)
}
