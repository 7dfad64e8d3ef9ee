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

// source is a reference in a form that Bundles with equal references share.
type source struct {
	kind      schema.GroupVersionKind
	namespace string
	name      string
	selector  string
	// confined is true for the reference of a namespaced Bundle.
	confined bool
	// forValues is true for a Secret of valuesFrom, which is not delivered.
	forValues bool
}

// sourcesOf returns those of fromHost, and then one for each entry of valuesFrom.
func sourcesOf(owner manifest.Owner, content *v1alpha1.Content) ([]source, error) {
	var sources []source
	for _, reference := range content.FromHost {
		s := source{
			kind:      schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind),
			namespace: cmp.Or(owner.Namespace, reference.Namespace, content.DefaultNamespace),
			name:      reference.Name, confined: owner.Namespaced(),
		}
		if s.name == "" {
			selector, err := metav1.LabelSelectorAsSelector(reference.LabelSelector)
			if err != nil || reference.LabelSelector == nil {
				return nil, s.problem(errors.New("the reference has no name and no valid selector"))
			}
			s.selector = selector.String()
		}
		sources = append(sources, s)
	}
	for i := range content.Charts {
		spec := &content.Charts[i]
		for _, value := range spec.ValuesFrom {
			sources = append(sources, source{
				kind: manifest.Secret.WithVersion("v1"), namespace: template.ReleaseNamespace(owner, content, spec),
				name: value.Secret, confined: owner.Namespaced(), forValues: true,
			})
		}
	}
	return sources, nil
}

func (s source) String() string {
	if s.forValues {
		return fmt.Sprintf("valuesFrom Secret %s in namespace %s", s.name, s.namespace)
	}
	return fmt.Sprintf("fromHost %s %s in namespace %s", s.kind.Kind, cmp.Or(s.name, "{"+s.selector+"}"), s.namespace)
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
		return errors.New("it does not exist in the host")
	}
	return nil
}

// Objects are the host objects of one revision at one time.
type Objects []*member.Object

func (objects Objects) size() (bytes int) {
	for _, object := range objects {
		bytes += len(object.Raw)
	}
	return bytes
}

// takeValues returns the objects that are to be delivered, and for each chart the texts of its valuesFrom.
func (objects Objects) takeValues(content *v1alpha1.Content) (Objects, [][]string, error) {
	delivered := len(objects)
	for i := range content.Charts {
		delivered -= len(content.Charts[i].ValuesFrom)
	}
	secrets := objects[delivered:]
	texts := make([][]string, len(content.Charts))
	for i := range texts {
		for _, value := range content.Charts[i].ValuesFrom {
			encoded, found := gjson.Get(secrets[0].Raw, "data").Map()[value.Key]
			text, err := base64.StdEncoding.DecodeString(encoded.Str)
			if !found || err != nil || !utf8.Valid(text) {
				secret := source{namespace: secrets[0].ID.Namespace, name: value.Secret, forValues: true}
				return nil, nil, secret.problem(fmt.Errorf("it has no text under the key %s", value.Key))
			}
			texts[i] = append(texts[i], string(text))
			secrets = secrets[1:]
		}
	}
	return objects[:delivered], texts, nil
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

// Read returns the host objects of a revision as they are now. An error is a *plan.Problem.
func Read(
	ctx context.Context, client *member.Client, owner manifest.Owner, content *v1alpha1.Content,
) (Objects, error) {
	sources, err := sourcesOf(owner, content)
	if err != nil {
		return nil, err
	}
	var all Objects
	for _, s := range sources {
		collection, err := s.collection(ctx, client)
		if err != nil {
			return nil, s.problem(err)
		}
		objects, _, err := client.List(ctx, collection)
		err = cmp.Or(err, s.check(len(objects)))
		if err != nil {
			return nil, s.problem(err)
		}
		all = append(all, objects...)
		if all.size() > maxBytes {
			return nil, s.problem(errTooLarge)
		}
	}
	return all, nil
}
