package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// maxAnswerBytes bounds what one chart looks up, all of which the member's record holds.
const maxAnswerBytes = 2 << 20

// maxRounds bounds how often a render is repeated because one lookup led to another.
const maxRounds = 10

// nothing is the answer to a question that finds no object.
var nothing = json.RawMessage("{}")

// lookupError is the failure of a lookup. It quotes the arguments.
type lookupError struct{ error }

func (e lookupError) Unwrap() error { return e.error }

// renderWithAnswers renders until the chart asks nothing that has no answer, and adds to the answers what ask returns.
// A render takes it that an open question finds nothing, so it is repeated only if one does find something.
// The answers are left in the request too. With a lookupError, the output of the last render is returned.
func (r *Renderer) renderWithAnswers(ctx context.Context, in *template.ChartInput, request *chart.Request,
	answers map[string]json.RawMessage, ask func(chart.Question) (json.RawMessage, error),
) (*chart.Output, error) {
	for range maxRounds {
		request.Answers = maps.Clone(answers)
		maps.DeleteFunc(request.Answers, func(_ string, answer json.RawMessage) bool {
			return bytes.Equal(answer, nothing)
		})
		output, err := r.Runner.Render(ctx, r.Turn, in.Archive, request)
		if err != nil {
			return nil, err
		}
		again := false
		for _, question := range output.Questions {
			if answers[question.Key()] != nil {
				continue
			}
			answer, err := ask(question)
			if err != nil {
				return output, lookupError{err}
			}
			answers[question.Key()] = answer
			again = again || !bytes.Equal(answer, nothing)
		}
		if sizeOf(answers) > maxAnswerBytes {
			return nil, failed("what it looks up takes more than %d KiB", maxAnswerBytes>>10)
		}
		if !again {
			return output, nil
		}
	}
	return nil, failed("its lookups lead to others more than %d times over", maxRounds)
}

func sizeOf(answers map[string]json.RawMessage) (size int) {
	for key, answer := range answers {
		size += len(key) + len(answer)
	}
	return size
}

// outOfBounds returns why a Bundle may not ask a question, or "". To answer such a one with
// nothing would have a chart make a new password where it meant to keep the old.
func outOfBounds(owner manifest.Owner, in *template.ChartInput, q chart.Question, namespaced bool) string {
	switch {
	case !namespaced && owner.Namespaced():
		return "that kind is cluster-scoped, which only the chart of a ClusterBundle may look up"
	case !namespaced || q.Namespace == in.Namespace || slices.Contains(in.Spec.LookupNamespaces, q.Namespace):
		return ""
	case owner.Namespaced():
		return "the chart of a Bundle may look only in its own namespace"
	case q.Namespace == "":
		// It is answered from the namespaces that the chart may read.
		return ""
	}
	return "that is another namespace than the release's; add it to lookupNamespaces"
}

// lookup answers a question with the Bundle's own rights.
func (r *Renderer) lookup(ctx context.Context, in *template.ChartInput, q chart.Question) (json.RawMessage, error) {
	kind := schema.FromAPIVersionAndKind(q.APIVersion, q.Kind)
	resource, err := r.Cluster.Resolve(ctx, kind.GroupKind(), kind.Version)
	if errors.Is(err, member.ErrNotServed) || len(content.IsPathSegmentName(q.Name)) > 0 {
		return nothing, nil
	} else if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("looking up %s in namespace %q", resource.Plural, q.Namespace)
	if q.Namespace != in.Namespace {
		values, _ := manifest.Decode(in.StandInValues) // They were encoded from a map.
		what = message.Conceal(what, values)
	}
	if why := outOfBounds(r.Turn.Owner, in, q, resource.Namespaced); why != "" {
		return nil, failed("%s: %s", what, why)
	}
	answer, err := r.read(ctx, in, resource, q)
	switch {
	case apierrors.IsForbidden(err):
		return nil, failed("%s: the member forbids it", what)
	case budget.IsLimit(err):
		return nil, failed("%s: %v", what, err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	return json.Marshal(answer)
}

func (r *Renderer) read(
	ctx context.Context, in *template.ChartInput, resource *member.Resource, q chart.Question,
) (map[string]any, error) {
	namespaces := []string{q.Namespace}
	if resource.Namespaced && q.Namespace == "" {
		if q.Name != "" {
			// A name finds nothing without its namespace, for Helm neither.
			return map[string]any{}, nil
		}
		namespaces = sets.List(sets.New(in.Spec.LookupNamespaces...).Insert(in.Namespace))
	}
	decode := func(object *member.Object) (map[string]any, error) {
		decoded, err := object.Content()
		if err == nil {
			decoded["apiVersion"], decoded["kind"] = q.APIVersion, q.Kind
			delete(manifest.Map(decoded, "metadata"), "managedFields")
		}
		return decoded, err
	}
	if q.Name != "" {
		object, err := r.handle(resource, q.Namespace, q.Name).Get(ctx)
		if object == nil {
			return map[string]any{}, err
		}
		return decode(object)
	}
	items := []any{}
	room := 2 * maxAnswerBytes
	for _, namespace := range namespaces {
		objects, _, err := r.Cluster.List(ctx, member.Collection{
			Resource: resource, Namespace: namespace, User: r.User, Query: url.Values{}, MaxBytes: max(1, room),
		})
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			room -= len(object.Raw)
			item, err := decode(object)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
	}
	return map[string]any{
		"apiVersion": q.APIVersion, "kind": q.Kind + "List", "metadata": map[string]any{}, "items": items,
	}, nil
}

func (r *Renderer) handle(resource *member.Resource, namespace, name string) member.Handle {
	return member.Handle{
		Client: r.Cluster.Client, Resource: resource, ID: manifest.ID{Namespace: namespace, Name: name}, User: r.User,
	}
}

// HelmSelector selects the Secrets in which Helm keeps a release.
func HelmSelector(name string) string { return "owner=helm,name=" + name }

// helmRevision returns the latest revision of a release that Helm has made under the chart's name, or 0.
func (r *Renderer) helmRevision(ctx context.Context, in *template.ChartInput) (revision int, _ error) {
	secrets, _, err := r.Cluster.List(ctx, member.Collection{
		Resource: member.Secrets, Namespace: in.Namespace, User: r.User, OnlyMetadata: true, Query: url.Values{
			"labelSelector": {HelmSelector(in.Spec.Name)},
		},
	})
	if apierrors.IsForbidden(err) {
		// A Bundle that may not read Secrets could not have been Helm's user either.
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("looking for a release of Helm: %w", err)
	}
	uninstalled := false
	for _, secret := range secrets {
		labels := gjson.Get(secret.Raw, "metadata.labels")
		if version, _ := strconv.Atoi(labels.Get("version").Str); version > revision {
			revision = version
			uninstalled = labels.Get("status").Str == "uninstalled"
		}
	}
	if uninstalled {
		return 0, nil
	}
	return revision, nil
}
