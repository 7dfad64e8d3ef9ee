package validation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Screen replaces content that is unreadable or past a limit by a note of why, which validation then reports.
//
// It is for freshly decoded requests. The generic server tracks field managers before it validates. In that step it
// panics on JSON that does not parse, and spends seconds on too much of it. The decoder cannot refuse such content
// itself, because its error would be a 400 with no field path.
func Screen(content *v1alpha1.Content, path *field.Path) {
	if err := Refusal(content, path); err != nil {
		// No decoder sets Object, so a client cannot send such a note.
		cause := metav1.StatusCause{Field: err.Field, Message: err.Detail}
		note := &metav1.Status{Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{cause}}}
		*content = v1alpha1.Content{Resources: []runtime.RawExtension{{Object: note}}}
	}
	// The generic server tells the type of JSON by its first byte, which in protobuf can be a space.
	for i := range content.Resources {
		content.Resources[i].Raw = bytes.TrimSpace(content.Resources[i].Raw)
	}
	for i := range content.Overrides {
		content.Overrides[i].Patch.Raw = bytes.TrimSpace(content.Overrides[i].Patch.Raw)
	}
	for _, values := range manifest.ValuesIn(content) {
		values.Raw = bytes.TrimSpace(values.Raw)
	}
}

// Screened returns the error that Screen left in place of the content, if any.
func Screened(content *v1alpha1.Content) field.ErrorList {
	if len(content.Resources) != 1 {
		return nil
	}
	note, ok := content.Resources[0].Object.(*metav1.Status)
	if !ok {
		return nil
	}
	cause := note.Details.Causes[0]
	return field.ErrorList{{Type: field.ErrorTypeInvalid, Field: cause.Field, BadValue: omitted, Detail: cause.Message}}
}

// Refusal finds the first reason to turn content away before any of it is decoded.
func Refusal(content *v1alpha1.Content, path *field.Path) *field.Error {
	if err := readable(content, path); err != nil {
		return err
	}
	objects := 0
	for _, resource := range content.Resources {
		objects += manifest.Count(resource.Raw)
		if objects > manifest.MaxObjects {
			return manifest.TooMany(path.Child("resources"))
		}
	}
	return packable(content, path)
}

// packable refuses content that is clearly too large at rest. It leaves the exact limit to
// validation, which has the stored spelling, and lets a stored Bundle through in any case.
func packable(content *v1alpha1.Content, path *field.Path) *field.Error {
	const clearly = MaxStoredBytes + MaxStoredBytes/16
	size := content.Size()
	if size <= clearly {
		return nil
	}
	text := bytes.NewBuffer(make([]byte, 0, size))
	for _, resource := range content.Resources {
		_ = json.Compact(text, resource.Raw) // It is readable.
	}
	for _, override := range content.Overrides {
		_ = json.Compact(text, override.Patch.Raw) // It is readable or empty.
	}
	for _, values := range manifest.ValuesIn(content) {
		_ = json.Compact(text, values.Raw) // They are readable.
	}
	packed, err := compression.PackedSize(text.Bytes())
	if err == nil && packed > clearly {
		return tooMuchAtRest(packed, path)
	}
	return nil
}

// readable finds the first reason not to parse the content. It allocates next to nothing.
func readable(content *v1alpha1.Content, path *field.Path) *field.Error {
	if len(content.Resources) > manifest.MaxObjects {
		return manifest.TooMany(path.Child("resources"))
	}
	if len(content.Overrides) > maxRules {
		return field.Invalid(path.Child("overrides"), omitted, fmt.Sprintf("may hold at most %d overrides", maxRules))
	}
	total := 0
	for i, resource := range content.Resources {
		size, err := scanObject(resource.Raw)
		if err != nil {
			return field.Invalid(path.Child("resources").Index(i), omitted, err.Error())
		}
		total += size
	}
	for i, override := range content.Overrides {
		if len(override.Patch.Raw) == 0 {
			continue
		}
		size, _, err := scan(override.Patch.Raw)
		if err != nil {
			return field.Invalid(path.Child("overrides").Index(i).Child("patch"), omitted, err.Error())
		}
		total += size
	}
	for i := range content.Charts {
		size, err := readableValues(&content.Charts[i], path.Child("charts").Index(i))
		if err != nil {
			return err
		}
		total += size
	}
	if total > MaxContentBytes {
		return tooMuchContent(path.Child("resources"))
	}
	return nil
}

// readableValues is readable for the values of a chart, whose size it returns.
func readableValues(c *v1alpha1.Chart, path *field.Path) (total int, _ *field.Error) {
	if c.Values != nil {
		size, err := scanObject(c.Values.Raw)
		if err != nil {
			return 0, field.Invalid(path.Child("values"), omitted, err.Error())
		}
		total += size
	}
	for i, entry := range c.MemberValues {
		if entry.Values == nil {
			continue
		}
		size, err := scanObject(entry.Values.Raw)
		if err != nil {
			return 0, field.Invalid(path.Child("memberValues").Index(i).Child("values"), omitted, err.Error())
		}
		total += size
	}
	return total, nil
}

func scanObject(raw []byte) (size int, _ error) {
	size, first, err := scan(raw)
	if err == nil && first != '{' {
		err = errors.New("not a JSON object")
	}
	return size, err
}

// scan returns the size of JSON without its white space, and its first character.
func scan(raw []byte) (size int, first byte, err error) {
	// json.Valid passes a number that is too large for a float. Only a number with an exponent or with hundreds of
	// digits can be so, and only then is the JSON decoded to find out.
	const safeDigits = 300
	var depth, digits int
	var quoted, suspect bool
	size = len(raw)
	for i := 0; i < len(raw); i++ {
		c := raw[i]
		switch {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c <= ' ':
			size--
			continue
		case c == '{' || c == '[':
			depth++
			if depth > manifest.MaxDepth {
				return 0, 0, manifest.ErrTooDeep
			}
		case c == '}' || c == ']':
			depth--
		case digits > 0 && (c == 'e' || c == 'E'), digits > safeDigits:
			suspect = true
		}
		if '0' <= c && c <= '9' {
			digits++
		} else {
			digits = 0
		}
		if first == 0 {
			first = c
		}
	}
	if !json.Valid(raw) {
		return 0, 0, errors.New("not valid JSON")
	}
	if suspect && size <= MaxContentBytes && manifest.Weigh(raw) <= manifest.MaxWeight {
		_, err = manifest.DecodeValue(raw)
	}
	return size, first, err
}
