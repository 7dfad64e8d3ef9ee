package apiserver

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/common"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/openapi"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// An override's patch and a chart's values are data, but a merge or strategic patch of their Bundle, such as
// kubectl apply sends, takes them for instructions: it drops the nulls and the $patch directives, and fails on a list.
// So they cross the merge wrapped in a string, and defaulting, the next step, unwraps them.

const wrapperPrefix = "flotilla.dev/wrapped:"

func isMerge(r *http.Request) bool {
	mediaType, _, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return r.Method == http.MethodPatch && err == nil &&
		(mediaType == string(types.MergePatchType) || mediaType == string(types.StrategicMergePatchType))
}

// opaquePaths lead to the data in a Bundle. A star stands for each item of a list.
var opaquePaths = [][]string{
	{"spec", "overrides", "*", "patch"},
	{"spec", "charts", "*", "values"},
	{"spec", "charts", "*", "memberValues", "*", "values"},
}

// wrapOpaque wraps all such data in a body. It leaves a body of another shape for the generic server to judge.
func wrapOpaque(body []byte) ([]byte, error) {
	mentions := func(name string) bool { return bytes.Contains(body, []byte(`"`+name+`"`)) }
	for _, path := range opaquePaths {
		if !mentions(path[1]) || !mentions(path[len(path)-1]) {
			continue
		}
		wrapped, err := wrapAt(body, path)
		if err != nil {
			return nil, err
		}
		body = wrapped
	}
	return body, nil
}

func wrapAt(value json.RawMessage, path []string) (json.RawMessage, error) {
	var (
		fields map[string]json.RawMessage
		items  []json.RawMessage
		err    error
	)
	switch {
	case len(path) == 0:
		_, unreadable := manifest.DecodeValue(value)
		if unreadable == nil && string(value) != "null" {
			return json.Marshal(wrapperPrefix + string(value))
		}
	case path[0] == "*" && json.Unmarshal(value, &items) == nil:
		for i := range items {
			items[i], err = wrapAt(items[i], path[1:])
			if err != nil {
				return nil, err
			}
		}
		return json.Marshal(items)
	case json.Unmarshal(value, &fields) == nil && fields[path[0]] != nil:
		fields[path[0]], err = wrapAt(fields[path[0]], path[1:])
		if err != nil {
			return nil, err
		}
		return json.Marshal(fields)
	}
	return value, nil
}

func unwrapOpaque(content *v1alpha1.Content) {
	for i := range content.Overrides {
		unwrap(&content.Overrides[i].Patch.Raw)
	}
	for _, values := range manifest.ValuesIn(content) {
		unwrap(&values.Raw)
	}
}

func unwrap(raw *[]byte) {
	var wrapped string
	if bytes.HasPrefix(*raw, []byte(`"`+wrapperPrefix)) && json.Unmarshal(*raw, &wrapped) == nil {
		// A client can write a wrapper too. One that holds no JSON stays a string, which validation refuses.
		if unwrapped, err := manifest.Canonical([]byte(strings.TrimPrefix(wrapped, wrapperPrefix))); err == nil {
			*raw = unwrapped
		}
	}
}

// withUnwrapping adds unwrapping to the defaults of both kinds of Bundle.
func withUnwrapping(s *runtime.Scheme) *runtime.Scheme {
	s.AddTypeDefaultingFunc(&v1alpha1.Bundle{}, func(object any) {
		b := object.(*v1alpha1.Bundle)
		unwrapOpaque(&b.Spec.Content)
		v1alpha1.SetObjectDefaults_Bundle(b)
	})
	s.AddTypeDefaultingFunc(&v1alpha1.ClusterBundle{}, func(object any) {
		b := object.(*v1alpha1.ClusterBundle)
		unwrapOpaque(&b.Spec.Content)
		v1alpha1.SetObjectDefaults_ClusterBundle(b)
	})
	return s
}

// definitions are the generated ones, with each piece of data marked as one value. A server-side apply
// would otherwise merge it key by key, and turn a map that it empties into a null, which deletes.
func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	all := openapi.GetOpenAPIDefinitions(ref)
	for model, name := range map[string]string{
		v1alpha1.Override{}.OpenAPIModelName():     "patch",
		v1alpha1.Chart{}.OpenAPIModelName():        "values",
		v1alpha1.MemberValues{}.OpenAPIModelName(): "values",
	} {
		fields := all[model].Schema.Properties
		data := fields[name]
		data.AddExtension("x-kubernetes-map-type", "atomic")
		fields[name] = data
	}
	return all
}
