package ui

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// action is a button. Its link names exactly what its question does, so that what is confirmed is what is done.
type action struct {
	Label, Question, Detail, Link string
	// Primary is true of one that the Bundle waits for.
	Primary bool
}

func (s *Server) actionLink(b *v1alpha1.Bundle, verb string, revision int64, parameters url.Values) string {
	query := url.Values{"uid": {string(b.UID)}, "revision": {strconv.FormatInt(revision, 10)}}
	maps.Copy(query, parameters)
	return s.bundleLink(hub.RefTo(b)) + "/" + verb + "?" + query.Encode()
}

// asShown returns the parameters by which an action is refused once the Bundle has been edited, or has a new revision.
func asShown(b *v1alpha1.Bundle) url.Values {
	return url.Values{
		"generation": {strconv.FormatInt(b.Generation, 10)},
		"latest":     {strconv.FormatInt(b.Status.Revision, 10)},
	}
}

// actionsFor returns the actions on the whole Bundle that make sense now, and that the user may take.
func (s *Server) actionsFor(ctx context.Context, b *v1alpha1.Bundle) (actions []action) {
	if b.DeletionTimestamp != nil {
		return nil
	}
	good := b.Status.LastGoodRevision
	if good > 0 && good != b.Status.Revision && s.mayRollBack(ctx, b) {
		back := s.rollbackTo(b, good)
		back.Label = fmt.Sprintf("Roll back to %d", good)
		actions = append(actions, back)
	}
	if s.may(ctx, hub.RefTo(b).Right("patch", "")) {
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
			Link:    s.actionLink(b, "resume", 0, asShown(b)),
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

func (s *Server) mayRollBack(ctx context.Context, b *v1alpha1.Bundle) bool {
	ref := hub.RefTo(b)
	return b.DeletionTimestamp == nil && s.may(ctx, ref.Right("create", "rollback"), ref.Right("update", ""))
}

func (s *Server) rollbackTo(b *v1alpha1.Bundle, revision int64) action {
	return action{
		Label:    "Roll back",
		Question: fmt.Sprintf("Return %s to the content of revision %d?", b.Name, revision),
		Detail:   rollbackDetail(b, revision),
		Link:     s.actionLink(b, "rollback", revision, asShown(b)),
	}
}

// rollbackDetail says what a rollback to a revision would do to a Bundle as it is now.
func rollbackDetail(b *v1alpha1.Bundle, revision int64) string {
	var moving []string
	for _, entry := range b.Status.Clusters {
		if entry.Placement == v1alpha1.PlacementPlaced && entry.Revision != revision {
			moving = append(moving, entry.Name)
		}
	}
	sentences := []string{fmt.Sprintf("That content becomes revision %d, in place of revision %d.",
		b.Status.Revision+1, b.Status.Revision)}
	hasStages := b.Spec.Rollout != nil
	isLastGood := revision == b.Status.LastGoodRevision
	switch {
	case len(moving) == 0 && isLastGood:
		sentences = append(sentences, "Every member has it already, so no stage waits for an approval or a soak.")
	case len(moving) == 0:
		sentences = append(sentences, "Every member has it already.")
	case hasStages && isLastGood:
		sentences = append(sentences, "It has to reach "+view.Names(moving)+", through stages and gates. "+
			"A stage whose members all have it already is passed at once.")
	case hasStages:
		sentences = append(sentences, "It passes all stages and gates, like any other revision.")
	default:
		sentences = append(sentences, "It goes at once to "+view.Names(moving)+", unless a member's gate holds it.")
	}
	if b.Spec.Suspend {
		sentences = append(sentences, "Nothing is delivered until the Bundle is resumed.")
	}
	if len(b.Spec.Sources)+len(b.Status.Versions) > 0 {
		sentences = append(sentences, "The commits and versions that it leaves are not taken again by themselves.")
	}
	sentences = append(sentences, "If a GitOps tool manages the Bundle, revert in Git instead.")
	return strings.Join(sentences, " ")
}

// act does what a button says. The host decides again whether the user may.
// If the user cancels, the request's context ends, and what has not been sent by then never is.
func (s *Server) act(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	err := s.carryOut(ctx, refIn(r), r.PathValue("action"), r.URL.Query())
	if err != nil {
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
	if query.Has("latest") && numberIn(query, "latest") != b.Status.Revision {
		return fmt.Errorf("it has gone on to revision %d since this was asked", b.Status.Revision)
	}
	if query.Has("generation") && numberIn(query, "generation") != b.Generation {
		return errors.New("it has been edited since this was asked")
	}
	revision := numberIn(query, "revision")
	switch {
	case verb == "approve":
		approval := &v1alpha1.Approval{
			Revision: revision,
			Stage:    query.Get("stage"),
			Clusters: query["member"],
			ID:       query.Get("id"),
		}
		approval.UID = b.UID
		_, err := s.Hub.Approve(ctx, ref, approval)
		return err
	case verb == "rollback" && revision > 0:
		_, err := s.Hub.Rollback(ctx, ref, revision)
		return err
	case verb == "promote":
		_, err := s.Hub.Promote(ctx, ref, &v1alpha1.Promotion{Revision: revision, ID: query.Get("id")})
		return err
	case verb == "suspend":
		return s.Hub.Suspend(ctx, b)
	case verb == "resume":
		return s.Hub.Resume(ctx, b)
	}
	return errors.New("there is no such action")
}
