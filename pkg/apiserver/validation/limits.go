// Package validation says what is wrong with an object of the API. It talks to
// no cluster, and its errors never quote a manifest or a patch, which may be a Secret.
package validation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
)

// The limits of the API.
const (
	// MaxContentBytes is how much JSON the resources and patches of a Bundle may hold.
	MaxContentBytes = 8 << 20
	// MaxStoredBytes is how large a Bundle may be at rest, without its status.
	// The rest of etcd's 1.5 MiB is left for the status.
	MaxStoredBytes = 1 << 20
	// MaxMembers is how many MemberClusters there may be.
	MaxMembers = 5000
	// MaxNameLength lets a name be the value of a label.
	MaxNameLength = 63

	// maxRules bounds the lists that may have an entry for each of many members or objects.
	maxRules = 1000
	// maxHostReferences is lower, because each one costs a request to the host to authorize.
	maxHostReferences = 256
	// maxItems bounds every other list.
	maxItems = 64

	maxErrors     = 50
	maxWarnings   = 20
	maxValueBytes = 256
	// maxPatternBytes bounds a name that has expressions.
	maxPatternBytes = 1024
)

// omitted stands for a value that is too large or too secret to be quoted.
var omitted = field.OmitValueType{}

// storedSize checks what an object takes at rest.
func storedSize(object interface {
	Size() int
	Marshal() ([]byte, error)
}, path *field.Path) field.ErrorList {
	size := object.Size()
	if size <= MaxStoredBytes {
		return nil
	}
	// Content has its own limit; this one keeps the other fields from adding much to it.
	if size > MaxContentBytes+MaxStoredBytes {
		return field.ErrorList{tooMuchContent(path)}
	}
	data, err := object.Marshal()
	if err == nil {
		size, err = compression.PackedSize(data)
	}
	if err != nil {
		return field.ErrorList{field.InternalError(path, err)}
	}
	if size > MaxStoredBytes {
		return field.ErrorList{tooMuchAtRest(size, path)}
	}
	return nil
}

func tooMuchAtRest(size int, path *field.Path) *field.Error {
	return field.Invalid(path, omitted, fmt.Sprintf(
		"may take at most 1 MiB once compressed, with the metadata, but takes %d bytes: split it into several Bundles",
		size))
}

func tooMuchContent(path *field.Path) *field.Error {
	return field.Invalid(path, omitted, "may hold at most 8 MiB of JSON: split it into several Bundles")
}

// each checks the length of a list and then its items, until there are more errors than are reported.
func each[T any](items []T, limit int, path *field.Path, check func(T, *field.Path) field.ErrorList) field.ErrorList {
	if len(items) > limit {
		return field.ErrorList{field.TooMany(path, len(items), limit)}
	}
	var errs field.ErrorList
	for i := 0; i < len(items) && len(errs) <= maxErrors; i++ {
		errs = append(errs, check(items[i], path.Index(i))...)
	}
	return errs
}

// capped keeps an answer small, however large the mistake.
func capped(errs field.ErrorList) field.ErrorList {
	if len(errs) > maxErrors {
		errs = append(slices.Clip(errs[:maxErrors]), &field.Error{
			Type: field.ErrorTypeInvalid, Field: errs[maxErrors].Field, BadValue: omitted,
			Detail: fmt.Sprintf("only the first %d errors are shown", maxErrors),
		})
	}
	for _, err := range errs {
		text, isText := err.BadValue.(string)
		if isText && len(text) > maxValueBytes {
			err.BadValue = text[:maxValueBytes] + "..."
		}
	}
	return errs
}
