package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Object is a manifest that is ready to be applied. It is immutable, so members
// that get the same content share one.
type Object struct {
	// ID has no namespace if the kind is known to be cluster-scoped. For other
	// kinds, delivery drops the namespace if the member says so.
	ID      ID
	Version string
	// Body is the JSON to apply, with Flotilla's marks. It leaves the namespace to the URL.
	Body []byte
	// Hash is the value of the hash annotation.
	Hash string
	// Ignored are the fields that are left to the member once the object exists.
	Ignored []Ignored
	// Recreate allows deleting and creating the object when an immutable field changes.
	Recreate bool
	// Expires is true of a Job that removes itself when it has finished.
	Expires bool
	// Wave orders the object among the others of its Bundle.
	Wave int32
	// Once is true of a Job that runs once in a member for each distinct manifest.
	Once bool
	// TTL is the ttlSecondsAfterFinished of such a Job, or of a hook. Body lacks it,
	// so that the Job cannot remove itself before its success is on record.
	TTL *int64
	// Origin is nil unless a chart rendered the object.
	Origin *Origin
	// Defines is the kind that a CRD defines.
	Defines schema.GroupKind
	// Backends are the namespaces of the Services that a webhook or an APIService calls.
	Backends []string
	// Warning says what was wrong with the manifest and has been put right.
	Warning string
}

// Ignored is a field that is left to the member once its object exists.
type Ignored struct {
	Path Pointer
	// UnlessZero takes the field back while its live value is 0: an autoscaler
	// does not scale a workload up from there.
	UnlessZero bool
	// MatchByName finds the live item of a list that has no keys by its name, and not by its position.
	MatchByName bool
}

// Marks say who an object belongs to.
type Marks struct {
	Hub   string
	Owner Owner
}

// HashPrefix returns how every hash that the hub writes begins. It tells which
// hub delivered an object whose label was removed.
func HashPrefix(hub string) string {
	sum := sha256.Sum256([]byte(hub))
	return hex.EncodeToString(sum[:4])
}

// Seal marks, hashes and encodes a clean manifest. It consumes m.Content.
func Seal(m Manifest, marks Marks, ignored []Ignored) (*Object, error) {
	content := m.Content
	kind := m.ID.GroupKind()
	object := &Object{
		ID:       m.ID,
		Version:  m.Version,
		Ignored:  slices.Clip(ignored),
		Recreate: Text(content, "metadata", "annotations", v1alpha1.AnnotationRecreate) == "true",
		Origin:   m.Origin,
	}
	// Validation refuses a wave that is not a number. If an earlier release stored such a wave,
	// it counts as no wave, as it did in that release.
	object.Wave, _ = WaveOf(content)
	if TierOf(kind) == TierWorkloads {
		object.Warning = dropRepeats(content)
	}
	switch kind {
	case Secret:
		foldStringData(content)
	case Job:
		object.sealJob(content)
	case clusterRole:
		if content["aggregationRule"] != nil {
			delete(content, "rules")
		}
	case CRD:
		object.Defines = DefinedKind(content)
		config := Map(content, "spec", "conversion", "webhook", "clientConfig")
		object.callsBackends(content, Pointer{"spec", "conversion", "webhook", "clientConfig"}, config)
	case apiService:
		object.callsBackends(content, Pointer{"spec"}, Map(content, "spec"))
	case mutatingWebhook, validatingWebhook:
		var configs []map[string]any
		for _, webhook := range Maps(content, "webhooks") {
			configs = append(configs, Map(webhook, "clientConfig"))
		}
		object.callsBackends(content, Pointer{"webhooks", "*", "clientConfig"}, configs...)
	}

	metadata := ensureMap(content, "metadata")
	delete(metadata, "namespace")
	ensureMap(metadata, "labels")[v1alpha1.LabelHub] = marks.Hub
	annotations := ensureMap(metadata, "annotations")
	annotations[v1alpha1.AnnotationOwner] = marks.Owner.String()
	if m.Origin != nil && len(m.Origin.Confidential) > 0 {
		annotations[v1alpha1.AnnotationConfidential] = m.Origin.Confidential.String()
	}

	// The metadata goes first and is encoded apart, so that the rest is encoded
	// once and Request can add to the metadata without parsing.
	delete(content, "metadata")
	rest, err := json.Marshal(content)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", m.ID, err)
	}
	head, err := json.Marshal(metadata)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", m.ID, err)
	}
	digest := sha256.New()
	digest.Write(head)
	digest.Write(rest)
	object.Hash = HashPrefix(marks.Hub) + hex.EncodeToString(digest.Sum(nil)[:16])
	annotations[v1alpha1.AnnotationHash] = object.Hash
	head, err = json.Marshal(metadata)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", m.ID, err)
	}
	object.Body = slices.Concat([]byte(bodyStart), head[1:], []byte(","), rest[1:])
	return object, nil
}

// ttlField is the field of a Job's spec that has it removed once it has finished.
const ttlField = "ttlSecondsAfterFinished"

// RunsToEnd reports whether the object is Ready only once it has succeeded.
func (o *Object) RunsToEnd() bool {
	if o.Hook() == nil {
		return o.Once
	}
	kind := o.ID.GroupKind()
	return kind == Job || kind == Pod
}

// SharedCRD reports whether the object is a CRD from a chart's folder crds, which other releases may bring too.
func (o *Object) SharedCRD() bool {
	return o.Origin != nil && o.Origin.Shared && o.ID.GroupKind() == CRD
}

// WithoutTTL returns a copy of a Job without its ttlSecondsAfterFinished, and with the hash of that content.
func (o *Object) WithoutTTL(marks Marks) (*Object, error) {
	return o.Edit(marks, func(content map[string]any) { delete(Map(content, "spec"), ttlField) })
}

func (o *Object) sealJob(content map[string]any) {
	spec := Map(content, "spec")
	o.Once = o.Hook() == nil && RunsOnce(content)
	ttl, hasTTL := spec[ttlField].(int64)
	if hasTTL && (o.Once || o.Hook() != nil) {
		o.TTL = &ttl
		delete(spec, ttlField)
	}
	o.Expires = spec[ttlField] != nil
}

// Edit returns the object with a change to its content, and the hash that goes with that.
func (o *Object) Edit(marks Marks, change func(content map[string]any)) (*Object, error) {
	content := o.Content()
	delete(Map(content, "metadata", "annotations"), v1alpha1.AnnotationHash)
	change(content)
	sealed, err := Seal(Manifest{ID: o.ID, Version: o.Version, Content: content, Origin: o.Origin}, marks, nil)
	if err != nil {
		return nil, err
	}
	edited := *o
	edited.Body = sealed.Body
	edited.Hash = sealed.Hash
	return &edited, nil
}

const bodyStart = `{"metadata":{`

// Annotated returns a copy of the object whose body has one more annotation, and that has the same hash.
func (o *Object) Annotated(key, value string) *Object {
	// Seal puts the metadata first, and in that no key of a Kubernetes object comes before the annotations.
	const annotationsStart = `"annotations":{`
	entry, _ := json.Marshal(map[string]string{key: value}) // Strings always encode.
	with := annotationsStart + string(entry[1:len(entry)-1]) + ","
	annotated := *o
	annotated.Body = bytes.Replace(o.Body, []byte(annotationsStart), []byte(with), 1)
	return &annotated
}

// Request returns the body with preconditions. An empty one is left out.
func (o *Object) Request(uid, resourceVersion string) []byte {
	request := append(make([]byte, 0, len(o.Body)+128), bodyStart...)
	for _, field := range [...][2]string{{"uid", uid}, {"resourceVersion", resourceVersion}} {
		if field[1] != "" {
			request = fmt.Appendf(request, "%q:%q,", field[0], field[1])
		}
	}
	return append(request, o.Body[len(bodyStart):]...)
}

// Content returns a fresh, decoded copy of the body.
func (o *Object) Content() map[string]any {
	var content map[string]any
	if err := json.Unmarshal(o.Body, &content); err != nil {
		panic(fmt.Sprintf("the body that Seal encoded for %s does not decode: %v", o.ID, err))
	}
	return content
}

// callsBackends notes the Services that the client configurations name, and
// leaves their CA bundles to an injector where the manifest expects one.
func (o *Object) callsBackends(content map[string]any, at Pointer, configs ...map[string]any) {
	for _, config := range configs {
		namespace := Text(config, "service", "namespace")
		if namespace != "" && !slices.Contains(o.Backends, namespace) {
			o.Backends = append(o.Backends, namespace)
		}
		// Scaffolding writes an encoded newline where the injector is to put the bundle.
		bundle := Text(config, "caBundle")
		if bundle == "" || bundle == "Cg==" {
			delete(config, "caBundle")
		}
	}
	for key := range maps.Keys(Map(content, "metadata", "annotations")) {
		if strings.HasPrefix(key, "cert-manager.io/inject-") || strings.HasSuffix(key, "/inject-cabundle") {
			o.Ignored = append(o.Ignored, Ignored{Path: at.Child("caBundle")})
			return
		}
	}
}

// foldStringData moves stringData into data, because an API server keeps a key
// in data after it is dropped from an applied stringData. A value that is not
// text stays, for the member to refuse.
func foldStringData(secret map[string]any) {
	stringData := Map(secret, "stringData")
	for key, value := range stringData {
		if text, ok := value.(string); ok {
			ensureMap(secret, "data")[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(stringData, key)
		}
	}
	if stringData != nil && len(stringData) == 0 {
		delete(secret, "stringData")
	}
}

func ensureMap(object map[string]any, key string) map[string]any {
	child, ok := object[key].(map[string]any)
	if !ok {
		child = map[string]any{}
		object[key] = child
	}
	return child
}
