package delivery

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/health"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// outcome is how one object fared. The zero value means that nothing is wrong.
// The result of a sync sums up the outcomes of its objects.
type outcome struct {
	state   v1alpha1.ClusterState
	reason  string
	message string
	// retry asks for another sync, because no watch will tell when things change.
	retry bool
	// retryAt asks for one at a certain time.
	retryAt time.Time
}

func (o outcome) ok() bool { return o.state == "" }

func (o outcome) applied() bool { return o.ok() || assignment.Applied(o.state, o.reason) }

func pending(reason, message string) outcome {
	return outcome{state: v1alpha1.StatePending, reason: reason, message: message, retry: true}
}

func conflict(reason, message string) outcome {
	return outcome{state: v1alpha1.StateConflict, reason: reason, message: message, retry: true}
}

func outcomeOf(verdict health.Verdict) outcome {
	switch verdict.State {
	case health.Progressing:
		return outcome{state: v1alpha1.StateProgressing, reason: v1alpha1.ReasonNotReady, message: verdict.Message}
	case health.Failed:
		return outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonUnhealthy, message: verdict.Message}
	default:
		return outcome{}
	}
}

var held = outcome{
	state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonHeld, retry: true,
	message: "held in the member; remove its annotation " + v1alpha1.AnnotationHold + " to let Flotilla write it",
}

// haltError stops a write that the assignment does not allow. It holds the reason.
type haltError string

func (e haltError) Error() string { return "not written: " + string(e) }

// outcomeOfError sorts a failure into what needs somebody to act and what may pass by itself.
func outcomeOfError(id manifest.ID, err error) outcome {
	if halt, ok := errors.AsType[haltError](err); ok {
		return outcome{state: v1alpha1.StatePending, reason: string(halt), message: "a change is waiting"}
	}
	switch {
	case errors.Is(err, member.ErrNotServed):
		return pending(v1alpha1.ReasonKindNotServed, err.Error())
	case immutable(err):
		return outcome{
			state: v1alpha1.StateFailed, reason: v1alpha1.ReasonImmutableField, retry: true,
			message: "annotate it " + v1alpha1.AnnotationRecreate + `: "true" to let Flotilla delete and create it: ` + describe(id, err),
		}
	case refused(err):
		return outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonRefused, message: describe(id, err), retry: true}
	}
	return pending(v1alpha1.ReasonRequestFailed, describe(id, err))
}

func refused(err error) bool {
	switch status := member.StatusOf(err); status.Code {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	case http.StatusInternalServerError:
		// An apply that does not fit the schema is answered with a 500.
		return strings.Contains(status.Message, "typed patch object") || strings.Contains(status.Message, "to proper version")
	}
	return false
}

// immutableWording is how API servers say that a field cannot change. They have no code for it.
var immutableWording = []string{"immutable", "may not change", "may not be changed", "cannot change", "updates to statefulset spec"}

func immutable(err error) bool {
	return apierrors.IsInvalid(err) && !replaced(err) &&
		slices.ContainsFunc(immutableWording, func(words string) bool { return strings.Contains(err.Error(), words) })
}

// replaced reports whether a write failed on its UID precondition.
func replaced(err error) bool {
	return slices.Contains(invalidFields(err), "metadata.uid")
}

// stale reports whether a write failed because the object is not the one that was seen.
func stale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || replaced(err)
}

func invalidFields(err error) []string {
	var fields []string
	if details := member.StatusOf(err).Details; details != nil {
		for _, cause := range details.Causes {
			if cause.Field != "" {
				fields = append(fields, cause.Field)
			}
		}
	}
	return fields
}

// describe returns the text of an error. What a member says about a Secret may
// quote its values, so there only the code and the fields are repeated.
func describe(id manifest.ID, err error) string {
	code := int(member.StatusOf(err).Code)
	if id.GroupKind() != manifest.Secret || code == 0 {
		return err.Error()
	}
	text := fmt.Sprintf("the member answered %d %s", code, http.StatusText(code))
	if fields := invalidFields(err); len(fields) > 0 {
		text += " for " + strings.Join(fields, ", ")
	}
	return text + " (its message is withheld, as it may quote the Secret)"
}
