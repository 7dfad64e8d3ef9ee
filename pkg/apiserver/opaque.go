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

// An override's patch is data, but a merge or strategic patch of its Bundle, such as kubectl apply
// sends, takes it for instructions: it drops the nulls and the $patch directives, and fails on a list.
// So the patch crosses the merge wrapped in a string, and defaulting, the next step, unwraps it.

const wrapperPrefix = "flotilla.dev/wrapped:"

func isMerge(r *http.Request) bool {
	mediaType, _, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return r.Method == http.MethodPatch && err == nil &&
		(mediaType == string(types.MergePatchType) || mediaType == string(types.StrategicMergePatchType))
}

// wrapPatches wraps each spec.overrides[].patch. It leaves a body of another shape for the generic server to judge.
func wrapPatches(body []byte) ([]byte, error) {
	var (
		root, spec map[string]json.RawMessage
		overrides  []map[string]json.RawMessage
	)
	if !bytes.Contains(body, []byte(`"patch"`)) || json.Unmarshal(body, &root) != nil ||
		json.Unmarshal(root["spec"], &spec) != nil || json.Unmarshal(spec["overrides"], &overrides) != nil {
		return body, nil
	}
	var err error
	for _, override := range overrides {
		if _, unreadable := manifest.DecodeValue(override["patch"]); unreadable != nil || string(override["patch"]) == "null" {
			continue
		}
		if override["patch"], err = json.Marshal(wrapperPrefix + string(override["patch"])); err != nil {
			return nil, err
		}
	}
	if spec["overrides"], err = json.Marshal(overrides); err != nil {
		return nil, err
	}
	if root["spec"], err = json.Marshal(spec); err != nil {
		return nil, err
	}
	return json.Marshal(root)
}

func unwrapPatches(overrides []v1alpha1.Override) {
	for i := range overrides {
		var wrapped string
		if patch := &overrides[i].Patch; bytes.HasPrefix(patch.Raw, []byte(`"`+wrapperPrefix)) && json.Unmarshal(patch.Raw, &wrapped) == nil {
			// A client can write a wrapper too. One that holds no JSON stays a string, which is no valid patch.
			if raw, err := manifest.Canonical([]byte(strings.TrimPrefix(wrapped, wrapperPrefix))); err == nil {
				patch.Raw = raw
			}
		}
	}
}

// withUnwrapping adds unwrapping to the defaults of both kinds of Bundle.
func withUnwrapping(s *runtime.Scheme) *runtime.Scheme {
	s.AddTypeDefaultingFunc(&v1alpha1.Bundle{}, func(object any) {
		b := object.(*v1alpha1.Bundle)
		unwrapPatches(b.Spec.Overrides)
		v1alpha1.SetObjectDefaults_Bundle(b)
	})
	s.AddTypeDefaultingFunc(&v1alpha1.ClusterBundle{}, func(object any) {
		b := object.(*v1alpha1.ClusterBundle)
		unwrapPatches(b.Spec.Overrides)
		v1alpha1.SetObjectDefaults_ClusterBundle(b)
	})
	return s
}

// definitions are the generated ones, with the patch marked as one value. A server-side apply would
// otherwise merge it key by key, and turn a map that it empties into a null, which deletes.
func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	all := openapi.GetOpenAPIDefinitions(ref)
	fields := all[v1alpha1.Override{}.OpenAPIModelName()].Schema.Properties
	patch := fields["patch"]
	patch.AddExtension("x-kubernetes-map-type", "atomic")
	fields["patch"] = patch
	return all
}
