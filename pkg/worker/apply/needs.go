package apply

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func inUse(why string) outcome { return removing(v1alpha1.ReasonInUse, "is not deleted while "+why) }

// neededBy returns an outcome that is not ok if an object that is to be deleted is needed by one that stays.
func (s *syncer) neededBy(ctx context.Context, t *task, live *member.Object) outcome {
	switch kind := t.ID.GroupKind(); {
	case kind == manifest.Namespace || kind == manifest.CRD:
		id, found := s.cluster.Inside(t.ID)
		if !found && s.mayWrite() == nil {
			// After a restart, the cache may lack the kinds of other Bundles.
			if err := s.searchInside(ctx, t, live); err != nil {
				return removing(v1alpha1.ReasonRequestFailed, "is not deleted while it is unknown what it holds: "+err.Error())
			}
			id, found = s.cluster.Inside(t.ID)
		}
		if found {
			return inUse("that would delete " + id.String() + ", which a Bundle has")
		}
	case manifest.NeededByPods(kind):
		for _, user := range s.tasks {
			if user.ID.Namespace != t.ID.Namespace || user.ID.GroupKind() == manifest.Job && user.outcome.ok() {
				continue
			}
			if manifest.MayRun(user.ID.GroupKind()) {
				if why := s.uses(ctx, user, t.ID); why != "" {
					return inUse(why)
				}
			}
		}
	}
	return outcome{}
}

func (s *syncer) searchInside(ctx context.Context, t *task, live *member.Object) error {
	if t.ID.GroupKind() == manifest.Namespace {
		return s.cluster.Search(ctx, sets.New[schema.GroupKind]())
	}
	crd, err := s.contentOf(ctx, t, live)
	if err != nil {
		return err
	}
	return s.cluster.SearchKind(ctx, manifest.DefinedKind(crd))
}

// uses says how an assigned object, or a pod that it made from an earlier manifest, needs another. It returns "" if none does.
func (s *syncer) uses(ctx context.Context, user *task, needed manifest.ID) string {
	if bytes.Contains(user.want.Body, []byte(`"`+needed.Name+`"`)) {
		meter := s.newMeter()
		needs := meter.Charge(manifest.Weigh(user.want.Body)) != nil || manifest.Needs(user.want.Content(), needed)
		if meter.Close(); needs {
			return user.ID.String() + " refers to it; list it again, or take out that reference"
		}
	}
	if user.memory == nil {
		// Hooks are swept in the middle of a sync, when an object may not even have been looked for.
		return ""
	}
	e := &user.memory.examined
	if live := s.cluster.Lookup(user.ID); live != nil && len(e.drift)+len(user.want.Ignored) > 0 {
		// It may not be as its manifest says, as after `kubectl rollout undo`.
		if content, err := s.contentOf(ctx, user, live); err != nil || manifest.Needs(content, needed) {
			return user.ID.String() + ", as it is in the member, may need it"
		}
	}
	if e.verdict.State == health.Ready && !keepsOldPods(user.want.Body) {
		return ""
	}
	selector := selectorOf(user.want.Body)
	if selector == "" {
		if e.verdict.State == health.Ready || manifest.BuiltIn(user.ID.GroupKind()) {
			return ""
		}
		return user.ID.String() + ", which may need it, is not Ready"
	}
	pods, err := user.pods(ctx, selector)
	if err != nil || len(pods) >= member.MaxPods || slices.ContainsFunc(contentsOf(pods), func(pod map[string]any) bool {
		phase := manifest.Text(pod, "status", "phase")
		return phase != "Succeeded" && phase != "Failed" && manifest.Needs(pod, needed)
	}) {
		return user.ID.String() + " may have pods that need it"
	}
	return ""
}

// keepsOldPods reports whether a workload is Ready while pods of an earlier manifest run.
func keepsOldPods(workload []byte) bool {
	spec := gjson.GetBytes(workload, "spec")
	return spec.Get("paused").Bool() || spec.Get("updateStrategy.type").Str == "OnDelete" || spec.Get("updateStrategy.rollingUpdate.partition").Int() > 0
}
