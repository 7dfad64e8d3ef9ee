package v1alpha1

import "bytes"

const jsonNull = "null"

// MarshalJSON writes the patch in place.
func (p Patch) MarshalJSON() ([]byte, error) {
	if len(p.Raw) == 0 {
		return []byte(jsonNull), nil
	}
	return p.Raw, nil
}

// UnmarshalJSON keeps the patch as it was written.
func (p *Patch) UnmarshalJSON(raw []byte) error {
	p.Raw = nil
	if string(raw) != jsonNull {
		p.Raw = bytes.Clone(raw)
	}
	return nil
}

// OpenAPISchemaType is empty because a patch can be an object or a list.
func (Patch) OpenAPISchemaType() []string { return nil }

// OpenAPISchemaFormat is empty because a patch has no one type.
func (Patch) OpenAPISchemaFormat() string { return "" }
