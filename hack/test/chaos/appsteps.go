package chaos

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var forced = metav1.PatchOptions{FieldManager: manager, Force: new(true)}

func (r *run) app(name string) *app {
	return r.apps[slices.IndexFunc(r.apps, func(a *app) bool { return a.name == name })]
}

// pickApp draws one of the apps with these names.
func (r *run) pickApp(names ...string) *app { return r.app(pick(r, names)) }

// nameOf returns that of an app's Bundle.
func (r *run) nameOf(a *app) string { return r.namespace + "-" + a.name }

// namespaceOf returns that of an app's Bundle, or "" for a ClusterBundle.
func (r *run) namespaceOf(a *app) string {
	if a.name == widgetsApp {
		return ""
	}
	return r.namespace
}

func (r *run) bundleOf(a *app) (_ dynamic.ResourceInterface, name string) {
	return r.bundlesIn(r.namespaceOf(a)), r.nameOf(a)
}

// release gives an app a value, and returns once the hub has acknowledged it.
func (r *run) release(ctx context.Context, a *app, value string) error {
	if !isBad(a.value) && value != a.value {
		a.earlier = a.value
	}
	a.value = value
	r.note("give the app %s the value %s: %v", a.name, value, a.objects)
	bundles, name := r.bundleOf(a)
	return persist(ctx, func() error {
		_, err := bundles.Patch(ctx, name, types.ApplyYAMLPatchType, r.declareApp(a), forced)
		return err
	})
}

func (r *run) upgradeApp(ctx context.Context) error {
	a := pick(r, r.apps)
	if r.oneIn(2) {
		a = r.pickApp(wavesApp, chartApp, widgetsApp, dividedApp, singleApp)
	}
	switch {
	case a.deleted || a.followsFolder():
		return errNoTarget
	case a.name == dividedApp:
		a.replicas = int64(1 + r.rand.IntN(7))
	case a.name != widgetsApp:
	case len(a.objects) < maxObjects && r.oneIn(2):
		a.objects = append(a.objects, key{widget, fmt.Sprintf("w%d", r.next())})
	case len(a.objects) > 1 && a.orphanedIn != r.round():
		dropped := a.objects[0]
		r.audit.with(func() { r.audit.doomed[dropped.name] = true })
		a.objects, a.droppedIn = a.objects[1:], r.round()
	}
	return r.release(ctx, a, newValue("v", r.next()))
}

func (r *run) breakApp(ctx context.Context) error {
	return r.release(ctx, r.pickApp(wavesApp, chartApp), newValue(badPrefix, r.next()))
}

// revertApp returns to a manifest whose Job may have run already.
func (r *run) revertApp(ctx context.Context) error {
	if a := r.pickApp(wavesApp); a.earlier != "" {
		return r.release(ctx, a, a.earlier)
	}
	return errNoTarget
}

// orphanApp deletes an app with the policy Orphan, and creates it again to adopt what it left.
func (r *run) orphanApp(ctx context.Context) error {
	a := r.pickApp(wavesApp, chartApp, widgetsApp)
	// What is dropped and not yet pruned would rightly be left for good.
	// And a new Bundle cannot know that its record is lost.
	if a.droppedIn == r.round() || r.lostIn[a.name] == r.round() {
		return errNoTarget
	}
	r.note("orphan the app %s, and adopt what it leaves", a.name)
	a.orphans, a.orphanedIn = true, r.round()
	if err := r.release(ctx, a, a.value); err != nil {
		return err
	}
	if err := persist(ctx, func() error { return r.deleteApp(ctx, a) }); err != nil {
		return err
	}
	a.orphans, a.adopts = false, true
	return r.release(ctx, a, newValue("v", r.next()))
}

// deleteApp fails until the app is gone.
func (r *run) deleteApp(ctx context.Context, a *app) error {
	bundles, name := r.bundleOf(a)
	if err := bundles.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return ignoreNotFound(err)
	}
	return fmt.Errorf("the app %s is still there", a.name)
}

// deleteAppObject deletes an object by hand, which must come back with no Job run again and no new password.
func (r *run) deleteAppObject(ctx context.Context) error {
	p := place{pick(r, r.members), pick(r, []key{password, password, copied, api, charted, after, anchorOf(leftApp)})}
	if r.stopped[p.member] {
		return errNoTarget
	}
	return r.deleteAppObjectAt(ctx, p)
}

func (r *run) deleteAppObjectAt(ctx context.Context, p place) error {
	r.note("delete %s", p)
	var uid string
	r.audit.with(func() {
		uid = r.audit.now[p].uid
		r.audit.doomed[uid] = true
	})
	if uid == "" {
		return nil
	}
	err := r.objectsAt(p).Delete(ctx, p.name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(uid)})
	if apierrors.IsConflict(err) {
		return nil
	}
	return ignoreNotFound(err)
}

// readApp returns an app's Bundle or ClusterBundle.
func (r *run) readApp(ctx context.Context, a *app) (*v1alpha1.Bundle, error) {
	bundles, name := r.bundleOf(a)
	object, err := bundles.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	stored := &v1alpha1.Bundle{}
	return stored, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, stored)
}

func (r *run) readAppPatiently(ctx context.Context, a *app) (stored *v1alpha1.Bundle, _ error) {
	err := persist(ctx, func() (err error) {
		stored, err = r.readApp(ctx, a)
		return err
	})
	return stored, err
}
