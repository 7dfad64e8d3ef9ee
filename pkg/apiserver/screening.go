package apiserver

import (
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// screening is the serializer of requests. It screens content as it is decoded.
type screening struct {
	runtime.NegotiatedSerializer
}

func (s screening) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return screeningDecoder{s.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

type screeningDecoder struct {
	runtime.Decoder
}

func (d screeningDecoder) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	if err := checkPatched(data); err != nil {
		return nil, nil, err
	}
	// An unknown field yields both an object and an error, which may be only a warning.
	object, kind, err := d.Decoder.Decode(data, defaults, into)
	if content, fieldName := contentOf(object); content != nil {
		validation.Screen(content, field.NewPath(fieldName))
	}
	return object, kind, err
}

// contentOf returns an object's content and the name of the field that holds it, or nil.
func contentOf(object runtime.Object) (*v1alpha1.Content, string) {
	switch object.(type) {
	case *v1alpha1.BundleRevision, *v1alpha1.ClusterBundleRevision:
		return manifest.ContentOf(object), "content"
	}
	return manifest.ContentOf(object), "spec"
}

// screenPatch gives a large patch in JSON the answer that validation would, without the
// seconds that it takes to parse and merge it before the decoder sees the result.
func screenPatch(ctx context.Context, body []byte) error {
	info, _ := request.RequestInfoFrom(ctx)
	if len(body) <= smallRequest || info == nil || info.Subresource != "" {
		return nil
	}
	kinds := map[string]string{"bundles": v1alpha1.KindBundle, "clusterbundles": v1alpha1.KindClusterBundle}
	kind := kinds[info.Resource]
	if kind == "" || !json.Valid(body) {
		return nil
	}
	for _, content := range contentsIn(gjson.ParseBytes(body)) {
		if err := validation.Refusal(&content, field.NewPath("spec")); err != nil {
			groupKind := schema.GroupKind{Group: v1alpha1.GroupName, Kind: kind}
			return apierrors.NewInvalid(groupKind, info.Name, field.ErrorList{err})
		}
	}
	return nil
}

// contentsIn returns the manifests and patches that a patch sets, at the places where checkBulk lets them be many.
func contentsIn(patch gjson.Result) []v1alpha1.Content {
	contentWith := func(resources, overrides gjson.Result) (content v1alpha1.Content) {
		for _, resource := range resources.Array() {
			content.Resources = append(content.Resources, runtime.RawExtension{Raw: []byte(resource.Raw)})
		}
		for _, override := range overrides.Array() {
			data := v1alpha1.Patch{Raw: []byte(override.Get("patch").Raw)}
			content.Overrides = append(content.Overrides, v1alpha1.Override{Patch: data})
		}
		return content
	}
	if !patch.IsArray() {
		return []v1alpha1.Content{contentWith(patch.Get("spec.resources"), patch.Get("spec.overrides"))}
	}
	var contents []v1alpha1.Content
	for _, operation := range patch.Array() {
		if operation.Get("path").Str == "/spec/resources" {
			contents = append(contents, contentWith(operation.Get("value"), gjson.Result{}))
		}
	}
	return contents
}
