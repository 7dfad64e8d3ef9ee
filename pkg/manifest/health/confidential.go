package health

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// discreet returns a verdict whose message comes from an object's status, without the object's confidential values.
func discreet(verdict Verdict, kind schema.GroupKind, object map[string]any) Verdict {
	fields := manifest.ParseFields(manifest.Text(object, "metadata", "annotations", v1alpha1.AnnotationConfidential))
	if verdict.Message == "" || !fields.Quotable() {
		return verdict
	}
	if !manifest.BuiltIn(kind) {
		// Nobody knows in what form its controller may quote a value.
		verdict.Message = "what its controller says is withheld, because it could quote a confidential value"
		return verdict
	}
	var values []any
	for _, field := range fields {
		pointer, err := manifest.ParsePointer(field)
		if err != nil {
			// It stands for the whole object, whose status is what the message is made of.
			pointer = manifest.Pointer{"spec"}
		}
		value, _, _ := unstructured.NestedFieldNoCopy(object, pointer...)
		values = append(values, value)
	}
	verdict.Message = message.Conceal(verdict.Message, values...)
	return verdict
}
