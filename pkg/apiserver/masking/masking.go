// Package masking puts a marker in place of the secrets that a Bundle carries, for those who may only read it.
package masking

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Marker stands for a value that the reader may not see. It is not valid base64, so no cluster takes it for the data
// of a Secret.
const Marker = "(hidden by Flotilla)"

// Content returns content with the marker in place of the values of inline Secrets, of what patches put into Secrets,
// of packed charts, and of every string in chart values. It reports whether there was any of those.
// It leaves the original as it is, and shares with it what is not secret.
func Content(content v1alpha1.Content) (_ v1alpha1.Content, masked bool) {
	m := &masker{}
	content = replaceSecretFields(content, func(f secretField) []byte {
		if len(f.raw) == 0 {
			return f.raw
		}
		return f.mask(m, f.raw)
	})
	return content, m.count > 0
}

// Annotations returns the annotations of a Bundle with the marker in place of each copy of its spec,
// such as kubectl and kapp leave there. It reports whether there was one, and leaves the original as it is.
func Annotations(annotations map[string]string) (_ map[string]string, masked bool) {
	result := maps.Clone(annotations)
	for key, value := range annotations {
		holdsSpec := strings.HasPrefix(strings.TrimSpace(value), "{") && strings.Contains(value, `"spec"`)
		// This is how anything begins that is gzipped and then put in base64, which may be a copy too.
		packed := strings.HasPrefix(value, "H4sI")
		if holdsSpec || packed || key == corev1.LastAppliedConfigAnnotation {
			result[key] = Marker
			masked = true
		}
	}
	return result, masked
}

func mayMatchSecrets(target v1alpha1.Target) bool {
	inCoreGroup := target.Group == nil || *target.Group == ""
	return inCoreGroup && (target.Kind == "" || target.Kind == manifest.Secret.Kind)
}

// masker counts the markers that it has put in.
type masker struct {
	count int
}

// rewrite applies a change to decoded JSON. It returns the same bytes if that put no marker in.
func (m *masker) rewrite(raw []byte, change func(any)) []byte {
	before := m.count
	value, err := manifest.DecodeValue(raw)
	if err != nil {
		// JSON that does not decode may hold anything, so all of it is hidden.
		value = m.hide()
	}
	change(value)
	if m.count == before {
		return raw
	}
	encoded, _ := json.Marshal(value) // What was decoded from JSON always encodes.
	return encoded
}

func (m *masker) hide() string {
	m.count++
	return Marker
}

// resource masks a listed object.
func (m *masker) resource(raw []byte) []byte {
	// Stored JSON is canonical, so a Secret cannot be spelt otherwise.
	if bytes.Contains(raw, []byte(`"Secret`)) || bytes.Contains(raw, []byte(`Bundle"`)) {
		return m.rewrite(raw, m.secretsIn)
	}
	return raw
}

// secretsIn masks the Secrets at any depth of a manifest, which may be a List or wrap other objects.
func (m *masker) secretsIn(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			m.secretsIn(item)
		}
	case map[string]any:
		switch value["kind"] {
		case manifest.Secret.Kind:
			m.secret(value)
		case manifest.Secret.Kind + "List":
			// The items of a typed list need not say what they are.
			for _, item := range manifest.Maps(value, "items") {
				m.secret(item)
			}
		case v1alpha1.KindBundle, v1alpha1.KindClusterBundle:
			m.delivered(value)
		}
		for _, child := range value {
			m.secretsIn(child)
		}
	}
}

// secret masks a Secret, or a patch that is merged into one.
func (m *masker) secret(secret map[string]any) {
	for key, value := range secret {
		secret[key] = m.inSecret(manifest.Pointer{key}, value)
	}
}

// inSecret returns a value that stands at some place in a Secret, masked. Keys stay, and so does a null, which deletes.
func (m *masker) inSecret(at manifest.Pointer, value any) any {
	fields, isMap := value.(map[string]any)
	switch {
	case value == nil:
		return nil
	case isMap:
		for key, child := range fields {
			fields[key] = m.inSecret(at.Child(key), child)
		}
		return fields
	case isSecretField(at):
		return m.hide()
	}
	return value
}

// isSecretField reports whether a field of a Secret has to be hidden. Annotations are hidden too, because one can
// hold a copy of the values. Flotilla's own annotations, which steer delivery, cannot.
func isSecretField(at manifest.Pointer) bool {
	if len(at) > 2 && at[0] == "metadata" && at[1] == "annotations" {
		return !strings.HasPrefix(at[2], "flotilla.dev/")
	}
	return len(at) > 0 && (at[0] == "data" || at[0] == "stringData")
}

// override masks the patch of an override.
func (m *masker) override(target v1alpha1.Target, raw []byte) []byte {
	if !mayMatchSecrets(target) && !mayMatchBundles(target) {
		return raw
	}
	return m.rewrite(raw, func(patch any) {
		m.patch(target, patch)
		m.secretsIn(patch)
	})
}

// patch masks a patch of any type.
func (m *masker) patch(target v1alpha1.Target, patch any) {
	if mayMatchSecrets(target) {
		m.patchOfSecret(patch)
	}
	if mayMatchBundles(target) {
		m.patchOfBundle(patch)
	}
}

func (m *masker) patchOfSecret(patch any) {
	if merged, isMap := patch.(map[string]any); isMap {
		m.secret(merged)
		return
	}
	operations, _ := patch.([]any)
	for _, item := range operations {
		operation, _ := item.(map[string]any)
		if operation["value"] == nil {
			continue
		}
		path := manifest.Text(operation, "path")
		at, err := manifest.ParsePointer(path)
		if err != nil || strings.Contains(path, "${{") {
			operation["value"] = m.hide()
		} else {
			operation["value"] = m.inSecret(at, operation["value"])
		}
	}
}

func (m *masker) archive([]byte) []byte { return []byte(m.hide()) }

func (m *masker) values(raw []byte) []byte {
	return m.rewrite(raw, func(value any) { m.everyString(value) })
}

// everyString masks maps and lists in place, and returns the masked value.
func (m *masker) everyString(value any) any {
	switch value := value.(type) {
	case string:
		return m.hide()
	case []any:
		for i := range value {
			value[i] = m.everyString(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = m.everyString(value[key])
		}
	}
	return value
}
