package template

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// Digest names a template by all that it was compiled from. The zero value names none.
// It depends on secret values, so it must be neither shown nor stored.
type Digest [16]byte

// IsZero reports whether the digest names no template.
func (d Digest) IsZero() bool { return d == Digest{} }

// Digest returns that of the template, or the zero value if t is nil.
func (t *Template) Digest() Digest {
	if t == nil {
		return Digest{}
	}
	return t.digest
}

func digestOf(in *Input) (Digest, error) {
	content, err := in.Content.Marshal()
	if err != nil {
		return Digest{}, fmt.Errorf("encoding the content: %w", err)
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %d:", in.Marks.Hub, in.Marks.Owner.String(), in.Revision, len(content))
	hash.Write(content)
	for i := range in.Ignore {
		fmt.Fprintf(hash, "ignore %q ", in.Ignore[i].String())
	}
	for _, a := range in.Artifacts {
		fmt.Fprintf(hash, "%s %q %s%s ", a.Kind, a.Name, a.Digest, a.Version)
	}
	for _, texts := range in.Texts {
		fmt.Fprintf(hash, "%q ", texts)
	}
	encoder := json.NewEncoder(hash)
	for _, m := range in.Host {
		if err := encoder.Encode(m.Content); err != nil {
			return Digest{}, &Error{ID: m.ID, Err: err}
		}
	}
	return Digest(hash.Sum(nil)), nil
}
