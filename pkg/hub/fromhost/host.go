// Package fromhost reads the objects of the host cluster that Bundles refer to.
// Their content is held in memory only.
package fromhost

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxBytes bounds the host objects of one revision, as the host serves them.
const maxBytes = 32 << 20

var errTooLarge = budget.Exceeded("the objects of fromHost take more than %d MiB; narrow its selectors, or split the Bundle", maxBytes>>20)

var errMissing = errors.New("it does not exist in the host")

// source is a reference in a form that Bundles with equal references share.
type source struct {
	kind      schema.GroupVersionKind
	namespace string
	name      string
	selector  string
	// pattern is a name with variables. The source then has all objects whose names could come of that.
	pattern string
	// confined is true for the reference of a namespaced Bundle.
	confined bool
	// forValues is true for a Secret of valuesFrom, which is not delivered.
	forValues bool
}

// sourceOf returns the source of an entry of fromHost.
func sourceOf(owner manifest.Owner, content *v1alpha1.Content, reference v1alpha1.HostReference) (source, error) {
	s := source{
		kind:      schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind),
		namespace: cmp.Or(owner.Namespace, reference.Namespace, content.DefaultNamespace),
		confined:  owner.Namespaced(),
	}
	switch {
	case template.HasVariable(reference.Name):
		s.pattern = reference.Name
	case reference.Name != "":
		s.name = reference.Name
	default:
		selector, err := metav1.LabelSelectorAsSelector(reference.LabelSelector)
		if err != nil || reference.LabelSelector == nil {
			return s, s.problem(errors.New("the reference has no name and no valid selector"))
		}
		s.selector = selector.String()
	}
	return s, nil
}

// sourceOfValue returns the source of an entry of a chart's valuesFrom.
func sourceOfValue(owner manifest.Owner, content *v1alpha1.Content, spec *v1alpha1.Chart, entry int) source {
	return source{
		kind: manifest.Secret.WithVersion("v1"), namespace: template.ReleaseNamespace(owner, content, spec),
		name: spec.ValuesFrom[entry].Secret, confined: owner.Namespaced(), forValues: true,
	}
}

// sourcesOf returns the sources that all members need, and those that only some may. Each list has those of fromHost,
// and then one for each entry of valuesFrom.
func sourcesOf(owner manifest.Owner, content *v1alpha1.Content) (shared, own []source, _ error) {
	add := func(s source, varies bool) {
		if varies {
			own = append(own, s)
		} else {
			shared = append(shared, s)
		}
	}
	omissions, err := omissionsOf(content)
	if err != nil {
		return nil, nil, err
	}
	for _, reference := range content.FromHost {
		s, err := sourceOf(owner, content, reference)
		if err != nil {
			return nil, nil, err
		}
		add(s, template.ReferenceVaries(reference, omissions))
	}
	for i := range content.Charts {
		spec := &content.Charts[i]
		for entry := range spec.ValuesFrom {
			add(sourceOfValue(owner, content, spec, entry), template.ValueVaries(spec, entry))
		}
	}
	return shared, own, nil
}

// omissionsOf returns those of some content, if they can have a bearing on its host objects.
func omissionsOf(content *v1alpha1.Content) (template.Omissions, error) {
	if len(content.FromHost) == 0 {
		return nil, nil
	}
	omissions, err := template.CompileOmissions(content.Overrides)
	if err != nil {
		return nil, plan.RenderFailed(err)
	}
	return omissions, nil
}

// selects reports whether the source has whatever a label selector finds.
func (s source) selects() bool { return s.name == "" && s.pattern == "" }

// wants reports whether an object that the host has listed for the source can be of use.
func (s source) wants(object *member.Object) bool {
	prefix, suffix := template.NameEnds(s.pattern)
	return strings.HasPrefix(object.ID.Name, prefix) && strings.HasSuffix(object.ID.Name, suffix)
}

// wanted returns those of some objects that the source wants.
func (s source) wanted(objects []*member.Object) Objects {
	return slices.DeleteFunc(objects, func(object *member.Object) bool { return !s.wants(object) })
}

func (s source) String() string {
	if s.forValues {
		return fmt.Sprintf("valuesFrom Secret %s in namespace %s", s.name, s.namespace)
	}
	name := cmp.Or(s.name, s.pattern, "{"+s.selector+"}")
	return fmt.Sprintf("fromHost %s %s in namespace %s", s.kind.Kind, name, s.namespace)
}

func (s source) problem(err error) error {
	return &plan.Problem{
		Reason: v1alpha1.ReasonHostObjectUnavailable, Message: message.Shorten(fmt.Sprintf("%s: %v", s, err)),
	}
}

func (s source) collection(ctx context.Context, client *member.Client) (member.Collection, error) {
	resource, err := client.Resolve(ctx, s.kind.GroupKind(), s.kind.Version)
	if err != nil {
		return member.Collection{}, err
	}
	if s.confined && !resource.Namespaced {
		return member.Collection{}, errors.New("the kind has no namespaces; only a ClusterBundle can deliver it")
	}
	query := url.Values{"labelSelector": {s.selector}}
	if s.name != "" {
		query = url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", s.name).String()}}
	}
	return member.Collection{Resource: resource, Namespace: s.namespace, Query: query, MaxBytes: maxBytes}, nil
}

// check fails if the objects that a source has do not do for it.
func (s source) check(count int) error {
	if s.name != "" && count == 0 {
		return errMissing
	}
	return nil
}

// Objects are the host objects that all members of a revision need, at one time.
type Objects []*member.Object

func (objects Objects) size() (bytes int) {
	for _, object := range objects {
		bytes += len(object.Raw)
	}
	return bytes
}

// takeValues returns the objects that are to be delivered, and for each chart the texts of its valuesFrom.
func (objects Objects) takeValues(content *v1alpha1.Content) (Objects, [][]string, error) {
	texts := make([][]string, len(content.Charts))
	// The Secrets of valuesFrom come last, so they are taken off the end.
	for i := len(texts) - 1; i >= 0; i-- {
		spec := &content.Charts[i]
		texts[i] = make([]string, len(spec.ValuesFrom))
		for entry, value := range slices.Backward(spec.ValuesFrom) {
			if template.ValueVaries(spec, entry) {
				continue
			}
			last := len(objects) - 1
			text, err := textOf(objects[last], value.Key)
			if err != nil {
				return nil, nil, err
			}
			texts[i][entry] = text
			objects = objects[:last]
		}
	}
	return objects, texts, nil
}

// textOf returns the value under a key of a Secret.
func textOf(secret *member.Object, key string) (string, error) {
	encoded, found := gjson.Get(secret.Raw, "data").Map()[key]
	text, err := base64.StdEncoding.DecodeString(encoded.Str)
	if !found || err != nil || !utf8.Valid(text) {
		s := source{namespace: secret.ID.Namespace, name: secret.ID.Name, forValues: true}
		return "", s.problem(fmt.Errorf("it has no text under the key %s", key))
	}
	return string(text), nil
}

// Compile adds these objects to the input of a template, and compiles that. An error is a *plan.Problem.
func (objects Objects) Compile(in template.Input) (*template.Template, error) {
	objects, texts, err := objects.takeValues(in.Content)
	if err != nil {
		return nil, err
	}
	in.Texts = texts
	weight := 0
	for _, object := range objects {
		more := manifest.Weigh(object.Raw)
		weight += more
		if weight > manifest.MaxWeight {
			return nil, plan.RenderFailed(fmt.Errorf("spec.fromHost: %w", template.ErrTooHeavy))
		}
		if err := in.Meter.Charge(more); err != nil {
			return nil, plan.RenderFailed(err)
		}
		decoded, err := object.Content()
		if err != nil {
			return nil, plan.RenderFailed(err)
		}
		in.Host = append(in.Host, manifest.Manifest{ID: object.ID, Version: object.Version, Content: decoded})
	}
	template, err := template.Compile(in)
	if err != nil {
		return nil, plan.RenderFailed(err)
	}
	return template, nil
}

// Listings are what the host has, at one time, for the references of a revision that only some members need.
type Listings map[source]*listing

// listing is what one source has, or why that is unknown. It is immutable.
type listing struct {
	objects map[string]*member.Object
	err     error
}

func indexByName(objects []*member.Object) map[string]*member.Object {
	named := make(map[string]*member.Object, len(objects))
	for _, object := range objects {
		named[object.ID.Name] = object
	}
	return named
}

// Read returns the host objects of a revision as they are now. An error is a *plan.Problem.
func Read(
	ctx context.Context, client *member.Client, owner manifest.Owner, content *v1alpha1.Content,
) (Objects, Listings, error) {
	shared, own, err := sourcesOf(owner, content)
	if err != nil {
		return nil, nil, err
	}
	var all Objects
	for _, s := range shared {
		objects, err := s.read(ctx, client)
		err = cmp.Or(err, s.check(len(objects)))
		if err != nil {
			return nil, nil, s.problem(err)
		}
		all = append(all, objects...)
		if all.size() > maxBytes {
			return nil, nil, s.problem(errTooLarge)
		}
	}
	size := all.size()
	listings := Listings{}
	for _, s := range own {
		if listings[s] != nil {
			continue
		}
		objects, err := s.read(ctx, client)
		listings[s] = &listing{objects: indexByName(objects), err: err}
		size += objects.size()
		if size > maxBytes {
			return nil, nil, s.problem(errTooLarge)
		}
	}
	return all, listings, nil
}

func (s source) read(ctx context.Context, client *member.Client) (Objects, error) {
	collection, err := s.collection(ctx, client)
	if err != nil {
		return nil, err
	}
	objects, _, err := client.List(ctx, collection)
	return s.wanted(objects), err
}
