package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxApprovedAtOnce bounds the members whose rights are asked for one by one.
const maxApprovedAtOnce = 20

// action is a button. Its link names exactly what its question does, so that what is confirmed is what is done.
type action struct {
	Label, Question, Detail, Link string
	// Primary is true of the one that the Bundle waits for.
	Primary bool
}

// may reports whether the host says that the user has all of some rights.
func (s *Server) may(ctx context.Context, rights ...authorizationv1.ResourceAttributes) bool {
	for _, right := range rights {
		allowed := remember(s, right, func() (bool, time.Duration) { return s.askRight(ctx, right) })
		if !allowed {
			return false
		}
	}
	return true
}

// askRight asks the host whether the user has a right, and says for how long the answer may be used.
func (s *Server) askRight(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	allowed, err := s.Hub.Allows(ctx, right)
	if err != nil {
		return false, 0
	}
	return allowed, rightsInterval
}

func (s *Server) actionLink(b *v1alpha1.Bundle, verb string, revision int64, parameters url.Values) string {
	query := url.Values{"uid": {string(b.UID)}, "revision": {strconv.FormatInt(revision, 10)}}
	maps.Copy(query, parameters)
	return s.bundleLink(hub.RefTo(b)) + "/" + verb + "?" + query.Encode()
}

// actionsFor returns the actions that make sense now, and that the user may take.
func (s *Server) actionsFor(ctx context.Context, b *v1alpha1.Bundle) (actions []action) {
	ref := hub.RefTo(b)
	status := &b.Status
	if b.DeletionTimestamp != nil {
		return s.memberApprovals(ctx, b, "")
	}
	if view.StageWaits(b) && s.may(ctx, ref.Right("create", "approve")) {
		stage, revision := status.Rollout.Stage, status.Rollout.Revision
		actions = append(actions, action{
			Label:    "Approve " + stage,
			Question: fmt.Sprintf("Let revision %d of %s into the stage %s?", revision, ref.Name, stage),
			Detail:   "The approval is recorded under your name.",
			Link:     s.actionLink(b, "approve", revision, url.Values{"stage": {stage}}),
			Primary:  true,
		})
	}
	actions = append(actions, s.memberApprovals(ctx, b, "")...)
	if good := status.LastGoodRevision; good > 0 && good != status.Revision {
		if back := s.rollbackTo(ctx, b, good); back != nil {
			back.Label = fmt.Sprintf("Roll back to %d", good)
			actions = append(actions, *back)
		}
	}
	if s.may(ctx, ref.Right("patch", "")) {
		actions = append(actions, s.suspendOrResume(b))
	}
	return actions
}

func (s *Server) suspendOrResume(b *v1alpha1.Bundle) action {
	if b.Spec.Suspend {
		return action{
			Label:    "Resume",
			Question: "Resume " + b.Name + "?",
			Detail: fmt.Sprintf("Its members are brought in line with it, which can change and delete objects. "+
				"\"%s diff %s\" shows which.", s.Program, hub.RefTo(b).Args()),
			Link:    s.actionLink(b, "resume", 0, nil),
			Primary: true,
		}
	}
	return action{
		Label:    "Suspend",
		Question: "Suspend " + b.Name + "?",
		Detail:   "Nothing of it is delivered, repaired or pruned until it is resumed. What runs keeps running.",
		Link:     s.actionLink(b, "suspend", 0, nil),
	}
}

// memberApprovals returns the approvals that members wait for, and that the user may give.
// If only names a member, it returns just that member's.
func (s *Server) memberApprovals(ctx context.Context, b *v1alpha1.Bundle, only string) (actions []action) {
	ref := hub.RefTo(b)
	for _, awaited := range view.AwaitedApprovals(b) {
		gate := &awaited.Gate
		members := slices.DeleteFunc(awaited.Members, func(name string) bool { return only != "" && name != only })
		members = s.approvable(ctx, members)
		if len(members) == 0 {
			continue
		}
		if !s.may(ctx, ref.Right("create", "approve")) {
			continue
		}
		actions = append(actions, action{
			Label:    "Approve for " + cmp.Or(only, view.Count(len(members), "member")),
			Question: fmt.Sprintf("Let %s of %s into %s?", changepolicy.Changes(gate), ref.Name, view.Names(members)),
			Detail:   "You approve as their owner. An author of the change cannot.",
			Link:     s.actionLink(b, "approve", gate.Revision, url.Values{"member": members, "id": {gate.ID}}),
			Primary:  true,
		})
	}
	return actions
}

// approvable returns those of some members whose owner the user is.
func (s *Server) approvable(ctx context.Context, members []string) []string {
	owns := func(name string) bool {
		return s.may(ctx, authorizationv1.ResourceAttributes{
			Verb: v1alpha1.VerbApprove, Group: v1alpha1.GroupName, Resource: "memberclusters", Name: name,
		})
	}
	// A right that names no member is one for all members.
	if owns("") {
		return members
	}
	members = members[:min(len(members), maxApprovedAtOnce)]
	return slices.DeleteFunc(members, func(name string) bool { return !owns(name) })
}

// rollbackTo returns the action that rolls back to a revision, or nil if the user may not take it.
func (s *Server) rollbackTo(ctx context.Context, b *v1alpha1.Bundle, revision int64) *action {
	ref := hub.RefTo(b)
	if b.DeletionTimestamp != nil || !s.may(ctx, ref.Right("create", "rollback"), ref.Right("update", "")) {
		return nil
	}
	return &action{
		Label:    "Roll back",
		Question: fmt.Sprintf("Return %s to the content of revision %d?", b.Name, revision),
		Detail: "That makes a new revision, which passes stages and gates like any other. " +
			"If a GitOps tool manages the Bundle, revert in Git instead.",
		Link: s.actionLink(b, "rollback", revision, nil),
	}
}

// act does what a button says. The host decides again whether the user may.
func (s *Server) act(w http.ResponseWriter, r *http.Request) {
	if err := s.carryOut(r.Context(), refIn(r), r.PathValue("action"), r.URL.Query()); err != nil {
		http.Error(w, message.Clean(err.Error()), http.StatusUnprocessableEntity)
	}
}

func (s *Server) carryOut(ctx context.Context, ref hub.Ref, verb string, query url.Values) error {
	b, err := s.Hub.Get(ctx, ref)
	if err != nil {
		return err
	}
	if b.UID != types.UID(query.Get("uid")) {
		return errors.New("it has been deleted and created again since this page showed it")
	}
	revision, _ := strconv.ParseInt(query.Get("revision"), 10, 64)
	switch {
	case verb == "approve":
		approval := &v1alpha1.Approval{Revision: revision, Stage: query.Get("stage"), Clusters: query["member"]}
		approval.UID = b.UID
		approval.ID = query.Get("id")
		_, err := s.Hub.Approve(ctx, ref, approval)
		return err
	case verb == "rollback" && revision > 0:
		_, err := s.Hub.Rollback(ctx, ref, revision)
		return err
	case verb == "suspend":
		return s.Hub.Suspend(ctx, b)
	case verb == "resume":
		return s.Hub.Resume(ctx, b)
	}
	return errors.New("there is no such action")
}
