package apply

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// refusalGrace is how long a refusal that may pass by itself must last before it is a failure.
const refusalGrace = 10 * time.Second

// immutableError is the refusal of a manifest that the member would take for a new object,
// and not for the one that it has.
type immutableError struct{ error }

func (e immutableError) Unwrap() error { return e.error }

func immutable(err error) bool {
	_, is := errors.AsType[immutableError](err)
	return is
}

// refused reports whether the member has understood a request, and will not carry it out.
func refused(err error) bool {
	status := member.StatusOf(err)
	switch status.Code {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	case http.StatusInternalServerError:
		// An apply that does not fit the schema is answered with a 500.
		return strings.Contains(status.Message, "typed patch object") ||
			strings.Contains(status.Message, "to proper version")
	}
	return false
}

// mayHaveBeenStored reports whether a write failed in a way that leaves open what the member has done.
func mayHaveBeenStored(err error) bool {
	if err == nil || refused(err) {
		return false
	}
	code := member.StatusOf(err).Code
	return code == 0 || code >= http.StatusInternalServerError
}

// refusesCreateOnly reports whether the member does not take a resource version in an apply that creates.
func refusesCreateOnly(err error) bool {
	return err != nil && !stale(err) && strings.Contains(member.StatusOf(err).Message, "resourceVersion")
}

// mayPass reports whether a refusal can be due to the rest of the member, which changes: to rights, quotas, policies
// and ports, or to an object that an admission plugin has not seen yet. What validation refuses stays refused.
func mayPass(err error) bool {
	if immutable(err) {
		return false
	}
	return apierrors.IsForbidden(err) || byAdmission(err) || taken(err)
}

func byAdmission(err error) bool {
	text := member.StatusOf(err).Message
	return strings.HasPrefix(text, "admission webhook ") || strings.Contains(text, "ValidatingAdmissionPolicy '")
}

// taken reports whether a Service is refused for a port or an address that another has.
func taken(err error) bool {
	return apierrors.IsInvalid(err) && strings.Contains(err.Error(), "already allocated")
}

// invalid reports whether the member found fault with some fields of the object, as it would be after the write.
func invalid(err error) bool {
	if replaced(err) || taken(err) {
		return false
	}
	return apierrors.IsInvalid(err) && len(causesOf(err)) > 0
}

// replaced reports whether a write failed on its UID precondition.
func replaced(err error) bool {
	return slices.Contains(invalidFields(err), "metadata.uid")
}

// stale reports whether a write failed because the object is not the one that was seen.
func stale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || replaced(err)
}

// causesOf leaves out the causes that a policy gives, which are only a text.
func causesOf(err error) []metav1.StatusCause {
	details := member.StatusOf(err).Details
	if details == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(details.Causes), func(cause metav1.StatusCause) bool {
		return cause.Type == "" && cause.Field == ""
	})
}

func invalidFields(err error) (fields []string) {
	for _, cause := range causesOf(err) {
		fields = append(fields, cause.Field)
	}
	return fields
}

// describe returns the text of an error. What a member says about a Secret may
// quote its values, so there only the code and the fields are repeated.
func describe(id manifest.ID, err error) string {
	if id.GroupKind() != manifest.Secret || member.StatusOf(err).Code == 0 {
		return err.Error()
	}
	return describeWithheld(err, "the Secret")
}

func describeWithheld(err error, mayQuote string) string {
	code := int(member.StatusOf(err).Code)
	text := fmt.Sprintf("the member answered %d %s", code, http.StatusText(code))
	if fields := invalidFields(err); len(fields) > 0 {
		text += " for " + strings.Join(fields, ", ")
	}
	return text + " (its message is withheld, as it may quote " + mayQuote + ")"
}

// describeImmutable names the fields and the rule, and leaves out the values, which can be a whole pod.
func describeImmutable(id manifest.ID, err error) string {
	const longestRule = 120
	text := strings.Join(slices.Compact(invalidFields(err)), ", ") + " cannot be changed"
	rule, _, _ := strings.Cut(causesOf(err)[0].Message, "\n")
	i := strings.LastIndex(rule, ": ")
	if i >= 0 && len(rule)-i <= longestRule && id.GroupKind() != manifest.Secret {
		text += " (" + rule[i+2:] + ")"
	}
	return text
}

func adviseOnImmutable(id manifest.ID) string {
	if manifest.Precious(id.GroupKind()) {
		return "undo that change, or make it in an object of another name"
	}
	return "undo that change, or annotate it " + v1alpha1.AnnotationRecreate +
		`: "true" to let Flotilla delete and create it`
}
