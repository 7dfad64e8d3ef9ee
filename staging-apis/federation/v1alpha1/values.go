package v1alpha1

// MarshalJSON writes the values in place.
func (v Values) MarshalJSON() ([]byte, error) { return Patch(v).MarshalJSON() }

// UnmarshalJSON keeps the values as they were written.
func (v *Values) UnmarshalJSON(raw []byte) error { return (*Patch)(v).UnmarshalJSON(raw) }

// OpenAPISchemaType is empty, as that of a Patch is, so that no tool takes the keys for fields of the API.
func (Values) OpenAPISchemaType() []string { return nil }

// OpenAPISchemaFormat is empty.
func (Values) OpenAPISchemaFormat() string { return "" }
