package chaos

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file makes changes behind a closed gate, above all those that wait there although they are no revision.

// annotationUndeclared is a field that the run adds to an object by hand.
const annotationUndeclared = "undeclared"

// atGate returns a step that makes a change while some gate is closed.
// Half the time, it then approves what waits of an app, so that both outcomes are seen.
func (r *run) atGate(name string, change step) step {
	return func(ctx context.Context) error {
		if r.app(name).deleted {
			return errNoTarget
		}
		if err := r.ensureGate(ctx); err != nil {
			return err
		}
		if err := change(ctx); err != nil {
			return err
		}
		member := pick(r, r.askingApproval())
		if member == "" || r.oneIn(2) {
			return nil
		}
		return r.approveApp(ctx, r.app(name), member, true)
	}
}

// changeSettings adds a field to an object by hand, under a new manager, and then has the app remove that
// manager's fields. So the write that removes the field shows that this setting has reached the member.
func (r *run) changeSettings(ctx context.Context) error {
	// A member that kept the field of an earlier manager would keep it for good.
	if len(r.stopped) > 0 {
		return errNoTarget
	}
	a := r.app(tunedApp)
	a.removes = newValue("v", r.next())
	r.note("add the undeclared field %s, and have it removed", a.removes)
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, annotationUndeclared, a.removes)
	for _, member := range r.members {
		objects := r.objectsAt(place{member, tuned})
		_, err := objects.Patch(ctx, tuned.name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: a.removes})
		if err != nil {
			return err
		}
	}
	return r.release(ctx, a, a.value)
}

func (r *run) changeHostSecret(ctx context.Context) error {
	r.hostSecret = newValue("v", r.next())
	r.note("set the host's Secret to %s", r.hostSecret)
	const format = `{apiVersion: v1, kind: Secret, data: {value: %s},
  metadata: {name: %s, labels: {%s: %s}, annotations: {%s: "true"}}}`
	manifest := documents(fmt.Sprintf(format, r.hostSecret, copied.name, labelApp, r.namespace, v1alpha1.AnnotationPrune))
	secrets := r.fleet.Host.Client.CoreV1().Secrets(r.namespace)
	_, err := secrets.Patch(ctx, copied.name, types.ApplyYAMLPatchType, []byte(manifest), forced)
	return err
}

// changeShares edits a replica rule, so that another member is to have all replicas.
func (r *run) changeShares(ctx context.Context) error {
	a := r.app(tunedApp)
	a.holder = pick(r, r.membersBut(a.holder))
	r.note("give the replicas of %s to %s", pinned, a.holder)
	r.audit.ask(scaling, pinned, r.members, r.next())
	return r.release(ctx, a, a.value)
}

// withdrawApp places the app leaving on all members but one.
func (r *run) withdrawApp(ctx context.Context) error {
	a := r.app(leavingApp)
	member := pick(r, a.members)
	r.note("withdraw the app %s from %s", a.name, member)
	r.audit.ask(removal, leaving, []string{member}, r.next())
	a.members = r.membersBut(member)
	return r.release(ctx, a, newValue("v", r.next()))
}

// discardApp deletes the app leaving. It is created again when the round ends.
func (r *run) discardApp(ctx context.Context) error {
	a := r.app(leavingApp)
	r.note("delete the app %s", a.name)
	r.audit.ask(removal, leaving, r.members, r.next())
	a.deleted = true
	bundles, name := r.bundleOf(a)
	return persist(ctx, func() error { return ignoreNotFound(bundles.Delete(ctx, name, metav1.DeleteOptions{})) })
}

func (r *run) membersBut(member string) []string {
	return slices.DeleteFunc(slices.Clone(r.members), func(other string) bool { return other == member })
}
