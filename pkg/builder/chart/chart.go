// Package chart holds what all who deal with Helm charts share: what a render is given,
// what it gives back, and what a sound archive is. It imports nothing of Helm.
package chart

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Archive is a packed chart, which is read only when it has to be rendered.
type Archive struct {
	Digest string
	Read   func(context.Context) ([]byte, error)
}

// Inline returns an archive that is in memory.
func Inline(data []byte) Archive {
	return Archive{Digest: Digest(data), Read: func(context.Context) ([]byte, error) { return data, nil }}
}

// Request is all that a render depends on, besides the archive and fresh draws.
type Request struct {
	// Name, Namespace, Revision and Upgrade are what templates see as .Release.
	Name, Namespace string
	Revision        int
	Upgrade         bool

	// Values is a JSON object.
	Values json.RawMessage
	// Integers are JSON pointers to the numbers among the values that are not to become floats.
	Integers                       []string
	SkipSchemaValidation, SkipCRDs bool
	// Capabilities are empty for a render that is for no member in particular.
	Capabilities Capabilities

	// Answers are what lookup returns, by the key of the question. For any other question it finds nothing.
	Answers map[string]json.RawMessage
	// Draws are what the chart has drawn earlier. Reseed is a part of their keys.
	Draws  Draws
	Reseed string
	// Assigned has, by site, the calls that take a certain draw whatever their key. One with no value is drawn anew.
	Assigned map[string]Draw
	// Originals has, for each certificate that was renewed, the one that was drawn. A call with either has one key.
	Originals map[string]string
	// StandIn replaces each draw with a fixed value, so that the result may be shown.
	StandIn bool
	// Packed is true if the archive is a part of the Bundle. Its own values are then as secret as those of the Bundle.
	Packed bool

	// FindLayout asks for Output.Layout, in place of documents.
	FindLayout bool
	// Renewal, if set, asks for Output.Renewed, in place of documents.
	Renewal *Renewal
}

// Capabilities are what templates see of a member.
type Capabilities struct {
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// APIs has words such as apps/v1 and apps/v1/Deployment, sorted, with a space between them.
	APIs string `json:"apis,omitempty"`
}

// Question is one call of lookup. With no name, it asks for a list.
type Question struct{ APIVersion, Kind, Namespace, Name string }

// Key returns a text that no other question has, as long as only the name may hold a space.
func (q Question) Key() string { return q.APIVersion + " " + q.Kind + " " + q.Namespace + " " + q.Name }

// AsksForSecrets reports whether a key is that of a question about Secrets.
// It goes by the kind alone, because the version of the core group has several spellings.
func AsksForSecrets(key string) bool {
	_, rest, _ := strings.Cut(key, " ")
	return strings.HasPrefix(rest, manifest.Secret.Kind+" ")
}

// Output is what came of a render. It is shared, and must not be changed.
type Output struct {
	Documents []Document
	// Notes is the chart's NOTES.txt.
	Notes string
	// Questions and Calls are there even if the render failed.
	Questions []Question
	// Calls are those that draw, each once, in the order in which they were first made.
	Calls []Call
	// TellsInstall is true if a template may render otherwise for an install than for an upgrade.
	TellsInstall bool
	// Layout is nil unless it was asked for, and could be found.
	Layout *Layout
	// Renewed has the new certificate of each draw that could be renewed, by its key.
	Renewed map[string]string
	// Defaults is a JSON list of the values that a packed chart and its subcharts bring.
	Defaults json.RawMessage
	// Failure, if set, is why there are no documents. It may quote any value.
	Failure *Failure
}

// Document is one object that a chart renders.
type Document struct {
	// Source is the file that it comes from.
	Source string
	JSON   json.RawMessage
	Origin manifest.Origin
}

// SchemaFile is the place of a failure if the values do not fit the schema.
const SchemaFile = "values.schema.json"

// Failure is a fault of a chart or of its values.
type Failure struct {
	Message string
	// Place is the file, and the line if that is known. A template can choose where it fails.
	Place string
}

// Error returns the message.
func (f *Failure) Error() string { return f.Message }

// Size returns about how much memory the output takes.
func (o *Output) Size() (bytes int) {
	const overhead = 256
	for i := range o.Documents {
		bytes += overhead + len(o.Documents[i].JSON)
	}
	if o.Failure != nil {
		bytes += len(o.Failure.Message)
	}
	for i := range o.Calls {
		bytes += 2*overhead + len(o.Calls[i].Draw.Value) + len(o.Calls[i].Issuer.Cert) + len(o.Calls[i].Issuer.Key)
	}
	for _, certificate := range o.Renewed {
		bytes += overhead + len(certificate)
	}
	return bytes + len(o.Defaults) + len(o.Notes) + overhead*(1+len(o.Questions)+o.Layout.entries())
}

// Drew reports whether the render has made a new draw. No other member may then have its output.
func (o *Output) Drew() bool {
	return slices.ContainsFunc(o.Calls, func(call Call) bool { return call.Fresh })
}
