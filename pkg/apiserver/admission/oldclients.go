package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// newerFields says, of each field that the first release lacks, whether an object sets it.
type newerFields map[string]bool

func newerInBundle(s *v1alpha1.BundleSpec) newerFields {
	return newerFields{
		"spec.charts": len(s.Charts) > 0, "spec.restartOnChange": s.RestartOnChange, "spec.maxPrunes": s.MaxPrunes != nil,
		"spec.drift.undeclared":        s.Drift.Undeclared != nil,
		"spec.rollout.stages[].checks": s.Rollout != nil && slices.ContainsFunc(s.Rollout.Stages, func(stage v1alpha1.Stage) bool { return len(stage.Checks) > 0 }),
	}
}

// newerInMember leaves out agent and source, because a member without them is not valid.
func newerInMember(s *v1alpha1.MemberClusterSpec) newerFields {
	return newerFields{"spec.changes": s.Changes != nil, "spec.maintenance": s.Maintenance}
}

func (f newerFields) set() (names []string) {
	for name, isSet := range f {
		if isSet {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// keepsNewerFields refuses what a client of the first release sends back. It drops every
// field that it does not know, which would uninstall charts, open gates and restart pods.
func keepsNewerFields(ctx context.Context, a admission.Attributes, now, before newerFields) error {
	info, _ := request.RequestInfoFrom(ctx)
	if info == nil || info.Verb != "update" || Relayed(ctx) || len(now.set()) > 0 || len(before.set()) == 0 {
		return nil
	}
	return admission.NewForbidden(a, fmt.Errorf(
		"a PUT may not remove %s, because an older client does so unawares; use a patch or an apply", strings.Join(before.set(), " and ")))
}
