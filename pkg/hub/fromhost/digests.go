package fromhost

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Digests returns what gates are to know of a revision's host objects. Without the key, a digest tells nothing.
func (objects Objects) Digests(
	meter *budget.Meter, key []byte, owner manifest.Owner, content *v1alpha1.Content,
) ([]plan.HostReference, error) {
	sources, _, err := sourcesOf(owner, content)
	if err != nil {
		return nil, err
	}
	delivered, texts, err := objects.takeValues(content)
	if err != nil {
		return nil, err
	}
	ofObjects := slices.DeleteFunc(sources, func(s source) bool { return s.forValues })
	references, err := delivered.digests(meter, key, ofObjects)
	if err != nil {
		return nil, err
	}
	for i := range content.Charts {
		spec := &content.Charts[i]
		for entry := range spec.ValuesFrom {
			if !template.ValueVaries(spec, entry) {
				secret := sourceOfValue(owner, content, spec, entry)
				references = append(references, valueDigest(key, secret, spec, entry, texts[i][entry]))
			}
		}
	}
	return references, nil
}

// valueDigest returns what gates are to know of an entry of a chart's valuesFrom.
func valueDigest(key []byte, secret source, spec *v1alpha1.Chart, entry int, text string) plan.HostReference {
	name := fmt.Sprintf("%s, key %s", secret, spec.ValuesFrom[entry].Key)
	return plan.HostReference{
		Key: keyOf(name), Chart: spec.Name, Values: []plan.HostValue{{Digest: sign(key, name, []byte(text))}},
	}
}

// place returns where a source looks. It has no name for a selector.
func (s source) place() manifest.ID {
	return manifest.ID{Group: s.kind.Group, Kind: s.kind.Kind, Namespace: s.namespace, Name: s.name}
}

// digests has a reference for each named object, and one for all that selectors find of a kind in a namespace.
func (objects Objects) digests(meter *budget.Meter, key []byte, sources []source) ([]plan.HostReference, error) {
	var places []manifest.ID
	for _, s := range sources {
		places = append(places, s.place())
	}
	// Those with a name come first, so that an object which a selector finds too counts as named.
	slices.SortFunc(places, func(a, b manifest.ID) int { return cmp.Or(cmp.Compare(b.Name, a.Name), a.Compare(b)) })
	places = slices.Compact(places)

	references := make([]plan.HostReference, len(places))
	for i, place := range places {
		references[i].Key = keyOf(place.String())
		if place.Name == "" {
			references[i].Selects = place
		}
	}
	for _, object := range objects {
		digest, err := digestOf(meter, key, object)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(places, func(place manifest.ID) bool {
			place.Name = cmp.Or(place.Name, object.ID.Name)
			return place.Becomes(object.ID)
		})
		if i < 0 {
			return nil, fmt.Errorf("the host gave %s, which no reference asks for", object.ID)
		}
		references[i].Values = append(references[i].Values, plan.HostValue{Object: object.ID, Digest: digest})
	}
	return references, nil
}

// digestOf covers all that is delivered of an object, but for the credentials that may be renewed at any time.
func digestOf(meter *budget.Meter, key []byte, object *member.Object) (string, error) {
	if err := meter.Charge(2 * manifest.Weigh(object.Raw)); err != nil {
		return "", err
	}
	content, err := object.Content()
	if err != nil {
		return "", err
	}
	manifest.Clean(object.ID.GroupKind(), content)
	if object.ID.GroupKind() == manifest.Secret {
		if err := blankRenewable(meter, manifest.Map(content, "data")); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(content)
	if err != nil {
		return "", err
	}
	return sign(key, object.ID.String(), text), nil
}

func keyOf(reference string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(reference))) }

func sign(key []byte, name string, value []byte) string {
	signature := hmac.New(sha256.New, key)
	fmt.Fprintf(signature, "%q ", name)
	signature.Write(value)
	return fmt.Sprintf("%.8x", signature.Sum(nil))
}
