package registry

import (
	"errors"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// WithoutPatch takes the quoted object out of the error for a patch whose result does
// not decode. The generic server quotes all of it: megabytes, and any inline Secret.
func WithoutPatch(err error) error {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || status.ErrStatus.Details == nil {
		return err
	}
	details := status.ErrStatus.Details
	if len(details.Causes) != 1 || details.Causes[0].Field != "patch" {
		return err
	}
	message := strings.TrimPrefix(details.Causes[0].Message, field.ErrorTypeInvalid.String()+": ")
	quoted, unquotable := strconv.QuotedPrefix(message)
	if unquotable != nil {
		return err
	}
	detail := strings.TrimPrefix(message[len(quoted):], ": ")
	return apierrors.NewInvalid(schema.GroupKind{Group: details.Group, Kind: details.Kind}, details.Name,
		field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, detail)})
}
