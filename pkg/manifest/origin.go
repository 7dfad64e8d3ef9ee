package manifest

import (
	"encoding/json"
	"slices"
	"strings"
)

// Origin is what a chart says of an object that it rendered, besides its content.
type Origin struct {
	// Chart is the name of the release.
	Chart string
	// Early is true of an object that does not wait for the chart's hooks, as a CRD of the folder crds.
	Early bool `json:",omitempty"`
	// Shared is true of a CRD of the folder crds, which other releases may bring too.
	Shared bool `json:",omitempty"`
	// Version names the chart and its version, as in "web@2.1.0". It is set if Shared is.
	Version string `json:",omitempty"`
	// Hook is nil unless the object is one.
	Hook *Hook `json:",omitempty"`
	// Confidential are the fields that must not be shown.
	Confidential Fields `json:",omitempty"`
	// Withheld are further such fields, which depend on the data of an object that is not the Bundle's.
	// They are not noted on the delivered object.
	Withheld Fields `json:"-"`
	// SecretTexts are the keys, kinds and names in the object that are made from something secret.
	SecretTexts []string `json:"-"`
	// SetOnce are the fields that are left to the member once the object exists, like those of drift.ignore.
	SetOnce Fields `json:"-"`
}

// HelmHook is the annotation that makes an object of a chart a hook.
const HelmHook = "helm.sh/hook"

// Hook says when an object is created, and when it is deleted again.
type Hook struct {
	// Events are named as Helm names them, such as pre-install.
	Events []string
	Weight int `json:",omitempty"`
	// DeleteBefore and DeleteIfFailed are the policies before-hook-creation and hook-failed. The third, hook-succeeded,
	// is read off the live object, because it applies after the chart may have changed.
	DeleteBefore   bool `json:",omitempty"`
	DeleteIfFailed bool `json:",omitempty"`
}

// Hook returns nil unless the object is a hook of a chart.
func (o *Object) Hook() *Hook {
	if o.Origin == nil {
		return nil
	}
	return o.Origin.Hook
}

// Confidential returns the fields of the object that must not be shown, besides those of any Secret. o may be nil.
func (o *Object) Confidential() Fields {
	if o == nil || o.Origin == nil {
		return nil
	}
	return slices.Concat(o.Origin.Confidential, o.Origin.Withheld)
}

// Fields are JSON pointers, each of which stands for all that lies below it. The empty one is the whole object.
type Fields []string

// ParseFields reads what String wrote. Any other text but the empty one stands for the whole object.
func ParseFields(text string) (fields Fields) {
	if text != "" && json.Unmarshal([]byte(text), &fields) != nil {
		return Fields{""}
	}
	return fields
}

// String returns the fields as a JSON list.
func (f Fields) String() string {
	text, _ := json.Marshal([]string(f)) // Strings always encode.
	return string(text)
}

// Quotable reports whether a member could quote one of the fields in a message.
// A member never quotes an annotation, such as a checksum.
func (f Fields) Quotable() bool {
	return slices.ContainsFunc(f, func(field string) bool { return !strings.Contains(field, "/annotations/") })
}

// Overlap reports whether the value at a pointer is, holds or lies within one of the fields.
func (f Fields) Overlap(pointer string) bool {
	within := func(inner, outer string) bool {
		rest, found := strings.CutPrefix(inner, outer)
		return found && (rest == "" || rest[0] == '/')
	}
	return slices.ContainsFunc(f, func(field string) bool { return within(pointer, field) || within(field, pointer) })
}
