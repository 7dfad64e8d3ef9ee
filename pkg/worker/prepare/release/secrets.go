package release

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// secretKey is one value of one Secret.
type secretKey struct {
	secret manifest.ID
	key    string
}

// liveValue is what a member has under a key, in base64.
type liveValue struct {
	secretKey
	value string
}

func idOf(document chart.Document, namespace string) manifest.ID {
	fields := gjson.GetManyBytes(document.JSON, "apiVersion", "kind", "metadata.namespace", "metadata.name")
	kind := schema.FromAPIVersionAndKind(fields[0].Str, fields[1].Str)
	return manifest.ID{
		Group: kind.Group, Kind: kind.Kind, Namespace: cmp.Or(fields[2].Str, namespace), Name: fields[3].Str,
	}
}

// secretValues returns, in base64, all values of the Secrets among some documents.
func secretValues(documents []chart.Document, namespace string) map[secretKey]string {
	values := map[secretKey]string{}
	for _, document := range documents {
		if id := idOf(document, namespace); id.GroupKind() == manifest.Secret {
			for key, value := range gjson.GetBytes(document.JSON, "data").Map() {
				values[secretKey{id, key}] = value.Str
			}
			for key, value := range gjson.GetBytes(document.JSON, "stringData").Map() {
				values[secretKey{id, key}] = base64.StdEncoding.EncodeToString([]byte(value.Str))
			}
		}
	}
	return values
}

// replacedValues returns, sorted, those values that the member has with another content.
func (r *Renderer) replacedValues(ctx context.Context, values map[secretKey]string) (replaced []liveValue, _ error) {
	live := map[manifest.ID]map[string]gjson.Result{}
	for at, value := range values {
		if !r.mayRead(at.secret) {
			continue
		}
		if _, read := live[at.secret]; !read {
			secret, err := r.handle(member.Secrets, at.secret.Namespace, at.secret.Name).Get(ctx)
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w", at.secret, err)
			}
			live[at.secret] = nil
			if secret != nil {
				live[at.secret] = gjson.Get(secret.Raw, "data").Map()
			}
		}
		if current := live[at.secret][at.key].Str; current != "" && current != value {
			replaced = append(replaced, liveValue{at, current})
		}
	}
	slices.SortFunc(replaced, func(a, b liveValue) int {
		return cmp.Or(a.secret.Compare(b.secret), cmp.Compare(a.key, b.key))
	})
	return replaced, nil
}

// mayRead is false of an object that delivery is going to refuse anyway.
func (r *Renderer) mayRead(id manifest.ID) bool {
	return id.Name != "" && (!r.Turn.Owner.Namespaced() || id.Namespace == r.Turn.Owner.Namespace)
}

// guardSecrets refuses a render in which a fresh draw takes the place of a value that the member has. A database
// would keep the old password, and nobody would know it any more.
// A second render tells which values come of fresh draws.
// If the input has changed, a draw that may have moved to another call counts as fresh.
func (r *Renderer) guardSecrets(
	ctx context.Context, in *template.ChartInput, request *chart.Request, output *chart.Output, changed bool,
) error {
	err := r.findReplacedSecret(ctx, in, request, output, changed)
	if !quotesSecret(err, output.Documents) {
		return err
	}
	if isRefusal(err) {
		return withhold(err, "it would put another random value in place of one that a Secret has. "+replaceAdvice)
	}
	return errors.New("reading one of its Secrets fails; " + Withheld)
}

func (r *Renderer) findReplacedSecret(
	ctx context.Context, in *template.ChartInput, request *chart.Request, output *chart.Output, changed bool,
) error {
	kept := chart.Draws{}
	maps.Copy(kept, request.Draws)
	maps.Copy(kept, output.Fresh)
	all := len(kept)
	maps.DeleteFunc(kept, func(key string, draw chart.Draw) bool {
		_, fresh := output.Fresh[key]
		return !draw.Derived() && (fresh || changed && slices.Contains(output.Moved, key))
	})
	mayHaveSwapped := changed && len(output.Used) > 1
	if len(kept) == all && !mayHaveSwapped {
		return nil
	}
	values := secretValues(output.Documents, in.Namespace)
	replaced, err := r.replacedValues(ctx, values)
	if err != nil || len(replaced) == 0 {
		return err
	}
	if mayHaveSwapped {
		texts := drawnTexts(request.Draws, output.Used)
		for _, old := range replaced {
			if swaps(texts, old.value, values[old.secretKey]) {
				return wouldReplace(old.secretKey)
			}
		}
	}
	if len(kept) == all {
		return nil
	}
	again := *request
	again.Draws = kept
	second, err := r.Runner.Render(ctx, r.Turn, in.Archive, &again)
	if err != nil {
		return err
	}
	secondValues := secretValues(second.Documents, in.Namespace)
	for _, old := range replaced {
		if secondValues[old.secretKey] != values[old.secretKey] {
			return wouldReplace(old.secretKey)
		}
	}
	return nil
}

const replaceAdvice = "Give it the present value, with valuesFrom, or change its reseed to accept a new one"

func wouldReplace(at secretKey) error {
	return &Refusal{v1alpha1.StateFailed, v1alpha1.ReasonWouldReplaceSecret, fmt.Sprintf(
		"it would put another random value in place of the key %s of %s. %s", at.key, at.secret, replaceAdvice)}
}

// drawnTexts returns the passwords and keys among some draws that are too long to be found in a value by chance.
func drawnTexts(draws chart.Draws, keys []string) (texts [][]byte) {
	const shortest = 8
	for _, key := range keys {
		if draw, known := draws[key]; known && !draw.Derived() {
			// For a single text, ForEach visits that text.
			gjson.ParseBytes(draw.Value).ForEach(func(_, value gjson.Result) bool {
				if len(value.Str) >= shortest {
					texts = append(texts, []byte(value.Str))
				}
				return true
			})
		}
	}
	return texts
}

// swaps reports whether a value, which is in base64, loses one drawn text and gains another. That happens
// when equal calls change places, as they do in a loop over a list that has been reordered.
func swaps(texts [][]byte, before, after string) bool {
	was, _ := base64.StdEncoding.DecodeString(before) // What does not decode has no text.
	is, _ := base64.StdEncoding.DecodeString(after)
	var loses, gains bool
	for _, text := range texts {
		had := bytes.Contains(was, text) || before == string(text)
		has := bytes.Contains(is, text) || after == string(text)
		loses = loses || had && !has
		gains = gains || has && !had
	}
	return loses && gains
}

// aliases keeps an adoption from restarting pods. Helm draws anew each time that it includes a template, so a checksum
// of a Secret that it left in a pod template is one that no render gives again.
// If no Secret changes, that checksum stays.
func (r *Renderer) aliases(
	ctx context.Context, in *template.ChartInput, documents []chart.Document,
) (map[string]string, error) {
	aliases, err := r.findAliases(ctx, in, documents)
	if quotesSecret(err, documents) {
		return nil, errors.New("reading one of its objects fails; " + Withheld)
	}
	return aliases, err
}

func (r *Renderer) findAliases(
	ctx context.Context, in *template.ChartInput, documents []chart.Document,
) (map[string]string, error) {
	const annotations = "spec.template.metadata.annotations"
	if replaced, err := r.replacedValues(ctx, secretValues(documents, in.Namespace)); err != nil || len(replaced) > 0 {
		return nil, err
	}
	aliases := map[string]string{}
	for _, document := range documents {
		id := idOf(document, in.Namespace)
		if len(document.Origin.Confidential) == 0 || !manifest.Rolls(id.GroupKind()) || !r.mayRead(id) {
			continue
		}
		var live *member.Object
		resource, err := r.Cluster.Resolve(ctx, id.GroupKind(), "")
		if err == nil {
			live, err = r.handle(resource, id.Namespace, id.Name).Get(ctx)
		}
		if err != nil && !errors.Is(err, member.ErrNotServed) {
			return nil, fmt.Errorf("reading %s: %w", id, err)
		} else if live == nil {
			continue
		}
		current := gjson.Get(live.Raw, annotations).Map()
		for key, value := range gjson.GetBytes(document.JSON, annotations).Map() {
			pointer := manifest.Pointer{"spec", "template", "metadata", "annotations", key}.String()
			was := current[key].Str
			if was != "" && was != value.Str && slices.Contains(document.Origin.Confidential, pointer) {
				aliases[value.Str] = was
			}
		}
	}
	return aliases, nil
}
