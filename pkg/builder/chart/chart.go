// Package chart holds what all who deal with Helm charts share: what a render is given,
// what it gives back, and what a sound archive is. It imports nothing of Helm.
package chart

import (
	"context"
	"encoding/json"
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
	Values               json.RawMessage
	SkipSchemaValidation bool
	// Capabilities are empty for a render that is for no member in particular.
	Capabilities Capabilities

	// Answers are what lookup returns, by the key of the question. For any other question it finds nothing.
	Answers map[string]json.RawMessage
	// Draws are what the chart has drawn earlier. Reseed is a part of their keys.
	Draws  Draws
	Reseed string
	// StandIn replaces each draw with a fixed value, so that the result may be shown.
	StandIn bool
	// Packed is true if the archive is a part of the Bundle. Its own values are then as secret as those of the Bundle.
	Packed bool
}

// Capabilities are what templates see of a member.
type Capabilities struct {
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// APIs has words such as apps/v1 and apps/v1/Deployment, sorted, with a space between them.
	APIs string `json:"apis,omitempty"`
}

// Draws are the results of calls that differ from one render to the next. Each lies under a
// digest of the template, the function, its arguments and how often it has had those before.
type Draws map[string]Draw

// Draw is the result of one such call.
type Draw struct {
	Function string          `json:"function"`
	Value    json.RawMessage `json:"value"`
}

// Derived reports whether a draw only gives something else a new form, as the hash of a password or a certificate of
// a known authority does, or is the time. Replacing such a value in a Secret locks nobody out.
func (d Draw) Derived() bool {
	switch d.Function {
	case "bcrypt", "htpasswd", "encryptAES", "genSignedCert", "genSignedCertWithKey", "now", "ago":
		return true
	}
	return false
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
	// Questions and Used are there even if the render failed.
	Questions []Question
	// Fresh has the draws that the request lacked, and Used the keys of all that were made.
	Fresh Draws
	Used  []string
	// Moved are those of Used of which the file makes fewer calls than it once did, so that
	// each may have got another call's value.
	Moved []string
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
	return bytes + len(o.Defaults) + overhead*(1+len(o.Questions)+len(o.Used))
}
