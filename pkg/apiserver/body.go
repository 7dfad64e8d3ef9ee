package apiserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func readBody(r *http.Request) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxRequestBytes)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(r.Body, maxRequestBytes+1)); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("reading the request: %v", err))
	}
	if buffer.Len() > maxRequestBytes {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxRequestBytes))
	}
	return buffer.Bytes(), nil
}

// weighBody estimates how much memory a body takes once it is decoded.
func weighBody(body []byte) int {
	// A byte of JSON weighs under a hundred, and a YAML parser takes hundreds for an entry.
	const heaviestByte, perYAMLEntry = 100, 512
	message, isProtobuf := bytes.CutPrefix(body, protobufMagic)
	switch {
	case len(body) <= heavyWeight/heaviestByte && !bytes.ContainsRune(body, '*'):
		return len(body)
	case isProtobuf:
		return len(body) + weighFields(message, protobufDepth)
	case json.Valid(body):
		return manifest.Weigh(body)
	case bytes.ContainsRune(body, '&') && bytes.ContainsRune(body, '*'):
		// Aliases can expand to as much as a body may hold.
		return maxRequestBytes + perYAMLEntry*maxEntries
	}
	return len(body) + perYAMLEntry*min(yamlEntries(body), maxEntries)
}

// weighFields adds up what the JSON in a protobuf message weighs beyond its size.
func weighFields(message []byte, depth int) (weight int) {
	for _, value := range bytesFields(message) {
		if isJSONContainer(value) {
			weight += manifest.Weigh(value) - len(value)
		} else if depth > 0 {
			weight += weighFields(value, depth-1)
		}
	}
	return weight
}

// isJSONContainer reports whether a text is an object or a list in JSON. It looks at the first byte first, because
// a large status has thousands of texts, and json.Valid would make an error for each.
func isJSONContainer(text []byte) bool {
	text = bytes.TrimSpace(text)
	opens := bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("["))
	return opens && json.Valid(text)
}

// checkWeight refuses a body that is clearly too heavy, before the generic server decodes it to track its fields.
// It leaves the exact limit to validation, and lets a stored Bundle that is past it be written as it is.
func checkWeight(info *request.RequestInfo, weight, stored int64) error {
	const beyondContent = manifest.MaxWeight / 4
	if weight <= max(manifest.MaxWeight, stored)+beyondContent {
		return nil
	}
	kind := v1alpha1.KindBundle
	content := "spec"
	if strings.HasPrefix(info.Resource, "cluster") {
		kind = v1alpha1.KindClusterBundle
	}
	if info.Subresource == "restore" {
		kind += "Revision"
		content = "content"
	}
	problems := field.ErrorList{validation.TooHeavy(field.NewPath(content))}
	return apierrors.NewInvalid(schema.GroupKind{Group: v1alpha1.GroupName, Kind: kind}, info.Name, problems)
}

// prepareBody does to a request's body what has to be done before the generic server decodes it.
func prepareBody(r *http.Request, body []byte) ([]byte, error) {
	if r.Method == http.MethodPatch {
		if err := screenPatch(r.Context(), body); err != nil {
			return nil, err
		}
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), string(types.ApplyYAMLPatchType)) && json.Valid(body) {
		return manifest.EscapeForYAML(body), nil
	}
	if isMerge(r) {
		return wrapOpaque(body)
	}
	return body, nil
}
