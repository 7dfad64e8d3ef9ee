package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var revisionPath = field.NewPath("revision")

// Approval checks that an approval names one thing to approve.
func Approval(a *v1alpha1.Approval) field.ErrorList {
	excludes := func(name, others string) field.ErrorList {
		return field.ErrorList{field.Forbidden(field.NewPath(name), "may not be set together with "+others)}
	}
	errs := atLeast(&a.Revision, 1, revisionPath)
	others := a.Prunes || a.Stage != "" || len(a.Withdrawals) > 0
	forCharts := a.Draws != "" || a.LostRecord
	switch {
	case a.ID != "" && len(a.Clusters) == 0:
		return field.ErrorList{field.Forbidden(field.NewPath("id"), "may be set only together with clusters")}
	case a.Draws != "" && a.LostRecord:
		return excludes("draws", "lostRecord")
	case forCharts && (others || len(a.Clusters) > 0 || a.Emergency != ""):
		name := "draws"
		if a.LostRecord {
			name = "lostRecord"
		}
		return excludes(name, "stage, prunes, withdrawals, clusters or emergency")
	case a.Draws != "":
		return append(errs, oneOf(a.Draws, field.NewPath("draws"), v1alpha1.DrawsKeep, v1alpha1.DrawsNew)...)
	case a.LostRecord:
		return errs
	case a.Emergency != "" && (others || len(a.Clusters) > 0):
		return excludes("emergency", "stage, prunes, withdrawals or clusters")
	case a.Emergency != "":
		return capped(append(errs, required(a.Emergency, isReason, field.NewPath("emergency"))...))
	case len(a.Clusters) > 0 && others:
		return excludes("clusters", "stage, prunes or withdrawals")
	case len(a.Clusters) > 0:
		errs = append(errs, optional(a.ID, validation.IsDNS1123Label, field.NewPath("id"))...)
		return capped(append(errs, distinct(a.Clusters, MaxMembers, isName, field.NewPath("clusters"))...))
	case a.Prunes && (a.Stage != "" || len(a.Withdrawals) > 0):
		return excludes("prunes", "stage or withdrawals")
	case a.Prunes:
		return errs
	case len(a.Withdrawals) == 0:
		return capped(append(errs, required(a.Stage, validation.IsDNS1123Label, field.NewPath("stage"))...))
	case a.Revision != 0 || a.Stage != "":
		return excludes("withdrawals", "revision or stage")
	}
	// An approval of withdrawals is the only one that names no revision.
	return capped(distinct(a.Withdrawals, MaxMembers, isName, field.NewPath("withdrawals")))
}

// Rollback checks a request to roll back.
func Rollback(r *v1alpha1.Rollback) field.ErrorList {
	return atLeast(&r.Revision, 0, revisionPath)
}

// RestoredRevision checks a revision that does not come from a stored Bundle.
// One without a namespace is a ClusterBundleRevision.
func RestoredRevision(meter *budget.Meter, r *v1alpha1.BundleRevision) field.ErrorList {
	path := field.NewPath("content")
	if errs := storedSize(&r.Content, path); errs != nil {
		return errs
	}
	_, errs := content(meter, &r.Content, &v1alpha1.Content{}, r.Namespace, path)
	isNote := atMost(4 << 10)
	return capped(slices.Concat(
		atLeast(&r.Revision, 1, revisionPath),
		errs,
		optional(r.Author, isNote, field.NewPath("author")),
		optional(r.ChangeCause, isNote, field.NewPath("changeCause")),
		each(r.Status.Events, v1alpha1.MaxRevisionEvents, field.NewPath("status", "events"), revisionEvent),
	))
}

func revisionEvent(event v1alpha1.RevisionEvent, path *field.Path) field.ErrorList {
	const maxEventBytes = 2 << 10
	if event.Size() > maxEventBytes {
		return field.ErrorList{field.TooLong(path, "", maxEventBytes)}
	}
	return nil
}
