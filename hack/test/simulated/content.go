package simulated

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	timestamp = "2026-01-01T00:00:00Z"
	// maxRemembered bounds the bytes of the request bodies that are kept with their parsed form.
	maxRemembered = 64 << 20
)

// content is a parsed request body. It is immutable, so all members that are sent the same bytes share one.
type content struct {
	name string
	// uid and resourceVersion are preconditions.
	uid, resourceVersion string
	labels               map[string]string
	// metadata and rest are JSON members, without braces. Metadata lacks what object.appendTo adds.
	metadata, rest unique.Handle[string]
	hasSpec        bool
	// status is what a controller would report, with GENERATION in place of the generation.
	status  string
	defines []*resource
}

// contents parses each distinct body once.
type contents struct {
	mu     sync.Mutex
	parsed map[string]func() (*content, error)
	size   int
}

// of returns the content of a body. A manager is given a claim on all of it.
func (c *contents) of(body []byte, manager string) (*content, error) {
	key := append(body, manager...)
	c.mu.Lock()
	parsed := c.parsed[string(key)]
	if parsed == nil {
		c.size += len(key)
		if c.parsed == nil || c.size > maxRemembered {
			c.parsed = map[string]func() (*content, error){}
			c.size = len(key)
		}
		kept := string(key)
		parsed = sync.OnceValues(func() (*content, error) {
			return parse([]byte(kept[:len(kept)-len(manager)]), manager)
		})
		c.parsed[kept] = parsed
	}
	c.mu.Unlock()
	return parsed()
}

func parse(body []byte, manager string) (*content, error) {
	fields, err := manifest.Decode(body)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	metadata := manifest.Map(fields, "metadata")
	c := &content{
		name:            manifest.Text(metadata, "name"),
		uid:             manifest.Text(metadata, "uid"),
		resourceVersion: manifest.Text(metadata, "resourceVersion"),
		labels:          map[string]string{},
		hasSpec:         fields["spec"] != nil,
		status:          statusOf(fields),
	}
	if c.name == "" || fields["kind"] == nil {
		return nil, apierrors.NewBadRequest("an object needs kind and metadata.name")
	}
	for key := range manifest.Map(metadata, "labels") {
		c.labels[key] = manifest.Text(metadata, "labels", key)
	}
	if fields["kind"] == manifest.CRD.Kind {
		c.defines = definedBy(fields)
	}
	for _, key := range []string{"name", "namespace", "uid", "resourceVersion", "generation"} {
		delete(metadata, key)
	}
	if c.status != "" {
		delete(fields, "status")
	}
	if manager != "" {
		claims := claimsOn(fields)
		delete(claims, "f:apiVersion")
		delete(claims, "f:kind")
		metadata["managedFields"] = []any{map[string]any{
			"manager": manager, "operation": "Apply", "apiVersion": fields["apiVersion"], "time": timestamp,
			"fieldsType": "FieldsV1", "fieldsV1": claims,
		}}
	}
	metadata["creationTimestamp"] = timestamp
	delete(fields, "metadata")
	c.metadata, err = members(metadata)
	if err != nil {
		return nil, err
	}
	c.rest, err = members(fields)
	return c, err
}

func members(fields map[string]any) (unique.Handle[string], error) {
	raw, err := json.Marshal(fields)
	if err != nil {
		return unique.Handle[string]{}, err
	}
	return unique.Make(string(raw[1 : len(raw)-1])), nil
}

// claimsOn returns the fieldsV1 of an applied object, for a schema in which all lists are atomic.
func claimsOn(fields map[string]any) map[string]any {
	claims := make(map[string]any, len(fields))
	for key, value := range fields {
		child, _ := value.(map[string]any)
		claims["f:"+key] = claimsOn(child)
	}
	return claims
}

// statusOf returns a healthy status, for the kinds that are not healthy without one.
func statusOf(fields map[string]any) string {
	replicas, set := manifest.Map(fields, "spec")["replicas"]
	if !set {
		replicas = 1
	}
	switch fields["kind"] {
	case manifest.CRD.Kind:
		return `{"conditions":[{"type":"NamesAccepted","status":"True"},{"type":"Established","status":"True"}]}`
	case "APIService":
		return `{"conditions":[{"type":"Available","status":"True"}]}`
	case "Deployment", "StatefulSet":
		return fmt.Sprintf(`{"observedGeneration":GENERATION,"replicas":%[1]v,"currentReplicas":%[1]v,`+
			`"updatedReplicas":%[1]v,"readyReplicas":%[1]v,"availableReplicas":%[1]v,`+
			`"conditions":[{"type":"Available","status":"True"},`+
			`{"type":"Progressing","status":"True","reason":"NewReplicaSetAvailable"}]}`, replicas)
	case "DaemonSet":
		return `{"observedGeneration":GENERATION,"desiredNumberScheduled":1,"currentNumberScheduled":1,` +
			`"updatedNumberScheduled":1,"numberAvailable":1,"numberReady":1}`
	}
	return ""
}

type key struct{ namespace, name string }

// object is one immutable state of an object in one member.
type object struct {
	key
	content             *content
	uid                 string
	version, generation int64
	// reported is true once a controller has written the status.
	reported bool
}

func (o *object) appendTo(out []byte) []byte {
	out = append(out, `{"metadata":{"name":`...)
	out = strconv.AppendQuote(out, o.name)
	if o.namespace != "" {
		out = strconv.AppendQuote(append(out, `,"namespace":`...), o.namespace)
	}
	out = append(append(out, `,"uid":"`...), o.uid...)
	out = strconv.AppendInt(append(out, `","resourceVersion":"`...), o.version, 10)
	out = append(out, `",`...)
	if o.content.hasSpec {
		out = append(strconv.AppendInt(append(out, `"generation":`...), o.generation, 10), ',')
	}
	out = append(append(out, o.content.metadata.Value()...), "},"...)
	out = append(out, o.content.rest.Value()...)
	if o.reported {
		status := strings.Replace(o.content.status, "GENERATION", strconv.FormatInt(o.generation, 10), 1)
		out = append(out, `,"status":`...)
		out = append(out, status...)
	}
	return append(out, '}')
}
