package apply

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// needs keeps an object from being deleted while one that stays needs it.
type needs struct {
	*scope
	roster *roster
}

func inUse(why string) outcome { return removing(v1alpha1.ReasonInUse, "is not deleted while "+why) }

// check returns an outcome that is not ok if the object is needed.
func (n *needs) check(ctx context.Context, t *task, live *member.Object) outcome {
	kind := t.ID.GroupKind()
	switch {
	case kind == manifest.Namespace || kind == manifest.CRD:
		return n.checkContents(ctx, t, live)
	case manifest.NeededByPods(kind):
		return n.checkWorkloads(ctx, t.ID)
	}
	return outcome{}
}

// checkContents looks for an object of this hub that would go with a Namespace or a CRD.
func (n *needs) checkContents(ctx context.Context, t *task, live *member.Object) outcome {
	id, found := n.cluster.Inside(t.ID)
	if !found && n.mayWrite() == nil {
		// After a restart, the cache may lack the kinds of other Bundles.
		if err := n.searchInside(ctx, t, live); err != nil {
			return removing(v1alpha1.ReasonRequestFailed,
				"is not deleted while it is unknown what it holds: "+err.Error())
		}
		id, found = n.cluster.Inside(t.ID)
	}
	if found {
		return inUse("that would delete " + id.String() + ", which a Bundle has")
	}
	return outcome{}
}

func (n *needs) searchInside(ctx context.Context, t *task, live *member.Object) error {
	if t.ID.GroupKind() == manifest.Namespace {
		return n.cluster.Search(ctx, sets.New[schema.GroupKind]())
	}
	crd, err := n.contentOf(ctx, t, live)
	if err != nil {
		return err
	}
	return n.cluster.SearchKind(ctx, manifest.DefinedKind(crd))
}

// checkWorkloads looks for an assigned workload whose pods need an object.
func (n *needs) checkWorkloads(ctx context.Context, needed manifest.ID) outcome {
	for _, user := range n.roster.tasks {
		kind := user.ID.GroupKind()
		finishedJob := kind == manifest.Job && user.outcome.ok()
		if user.ID.Namespace != needed.Namespace || finishedJob || !manifest.MayRun(kind) {
			continue
		}
		if why := n.uses(ctx, user, needed); why != "" {
			return inUse(why)
		}
	}
	return outcome{}
}

// uses says how an assigned object, or a pod that it made from an earlier manifest, needs another.
// It returns "" if none does.
func (n *needs) uses(ctx context.Context, user *task, needed manifest.ID) string {
	if n.mayReferTo(user.want, needed) {
		return user.ID.String() + " refers to it; list it again, or take out that reference"
	}
	if user.memory == nil {
		// Hooks are swept in the middle of a sync, when an object may not even have been looked for.
		return ""
	}
	// The object may not be as its manifest says, as after `kubectl rollout undo`.
	mayDiffer := len(user.memory.examined.drift)+len(user.want.Ignored) > 0
	live := n.cluster.Lookup(user.ID)
	if live != nil && mayDiffer {
		content, err := n.contentOf(ctx, user, live)
		if err != nil || manifest.Needs(content, needed) {
			return user.ID.String() + ", as it is in the member, may need it"
		}
	}
	ready := user.health().ok()
	if ready && !keepsOldPods(user.want.Body) {
		return ""
	}
	selector := selectorOf(user.want.Body)
	switch {
	case selector != "" && podsMayNeed(ctx, user, selector, needed):
		return user.ID.String() + " may have pods that need it"
	case selector == "" && !ready && !manifest.BuiltIn(user.ID.GroupKind()):
		return user.ID.String() + ", which may need it, is not Ready"
	}
	return ""
}

// mayReferTo reports whether a manifest refers to an object. If it cannot be decoded in time, it may.
func (n *needs) mayReferTo(want *manifest.Object, needed manifest.ID) bool {
	if !bytes.Contains(want.Body, []byte(`"`+needed.Name+`"`)) {
		return false
	}
	meter := n.newMeter()
	defer meter.Close()
	if err := meter.Charge(manifest.Weigh(want.Body)); err != nil {
		return true
	}
	return manifest.Needs(want.Content(), needed)
}

// podsMayNeed reports whether a pod of a workload needs an object. If not all of them can be read, one may.
func podsMayNeed(ctx context.Context, workload *task, selector string, needed manifest.ID) bool {
	pods, err := workload.pods(ctx, selector)
	if err != nil || len(pods) >= member.MaxPods {
		return true
	}
	return slices.ContainsFunc(pods, func(p pod) bool {
		phase := manifest.Text(p.content, "status", "phase")
		return phase != "Succeeded" && phase != "Failed" && manifest.Needs(p.content, needed)
	})
}

// keepsOldPods reports whether a workload is Ready while pods of an earlier manifest run.
func keepsOldPods(workload []byte) bool {
	spec := gjson.GetBytes(workload, "spec")
	return spec.Get("paused").Bool() ||
		spec.Get("updateStrategy.type").Str == "OnDelete" ||
		spec.Get("updateStrategy.rollingUpdate.partition").Int() > 0
}
