package registry

import (
	"errors"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// withLimit turns etcd's or its client's refusal of a large value from a 500 into a 413.
func withLimit(err error) error {
	if errors.Is(err, rpctypes.ErrRequestTooLarge) || grpcstatus.Code(err) == codes.ResourceExhausted {
		return apierrors.NewRequestEntityTooLargeError("with its status, an object may take at most 1.5 MiB once compressed")
	}
	return err
}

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
