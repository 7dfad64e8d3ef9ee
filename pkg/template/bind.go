package template

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// With returns a template that has, in place of its generators, the documents that each of them yielded.
// Members whose outputs are alike get the same one.
func (t *Template) With(meter *budget.Meter, outputs []Output) (*Template, error) {
	if t.generators == nil {
		return t, nil
	}
	if t.own != nil {
		bound, err := t.shared.With(meter, outputs)
		if err != nil {
			return nil, err
		}
		return bound.layer(meter, t.own)
	}
	key := keyOfOutputs(outputs)
	if known := t.generators.bound.get(key); known != nil {
		return known, nil
	}
	weight := 0
	for _, output := range outputs {
		for _, document := range output.Documents {
			weight += manifest.Weigh([]byte(document.JSON))
		}
	}
	if weight > manifest.MaxWeight {
		return nil, fmt.Errorf("what its charts render %w", ErrTooHeavy)
	}
	if err := meter.Charge(weight); err != nil {
		return nil, err
	}
	// Another member may have built it while the meter waited for its turn.
	if known := t.generators.bound.get(key); known != nil {
		return known, nil
	}
	bound, err := t.generators.bind(meter, outputs, nil)
	if err != nil {
		return nil, err
	}
	return t.generators.bound.put(key, bound), nil
}

func keyOfOutputs(outputs []Output) [sha256.Size]byte {
	hash := sha256.New()
	for _, output := range outputs {
		fmt.Fprintf(hash, "%q ", output.From)
		for _, document := range output.Documents {
			origin := document.Origin
			fmt.Fprintf(hash, "%s %t %t %q %v ", origin.Chart, origin.Early, origin.Shared, origin.Version, origin.Hook)
			fmt.Fprintf(hash, "%q %q %q %q ", origin.Confidential, origin.Withheld, origin.SecretTexts, origin.SetOnce)
			fmt.Fprintf(hash, "%d:", len(document.JSON))
			hash.Write(document.JSON)
		}
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// SetGeneric gives the template what its generators yield for no member in particular.
// It must be called before the template is shared.
func (t *Template) SetGeneric(meter *budget.Meter, outputs []Output) (err error) {
	forSome := sets.New[string]()
	for _, g := range t.generators.all {
		if !g.chooser().all {
			forSome.Insert(g.name())
		}
	}
	t.generators.generic, err = t.generators.bind(meter, outputs, forSome)
	return err
}

// Generic returns a template that can be rendered without a member's outputs: the one that SetGeneric made,
// or else this one. Its workloads are those that replica rules divide. Nothing that it renders may be delivered.
func (t *Template) Generic() *Template {
	if t.generators != nil && t.generators.generic != nil {
		return t.generators.generic
	}
	return t
}

// bind compiles the whole revision again, because an autoscaler, a CRD or an override can tie listed objects to
// generated ones. forSome names the charts that may never meet in a member. Of an object that several of them render,
// the first counts.
func (g *generators) bind(meter *budget.Meter, outputs []Output, forSome sets.Set[string]) (*Template, error) {
	in, err := g.freshInput(meter)
	if err != nil {
		return nil, err
	}
	manifests, err := parse(in)
	if err != nil {
		return nil, err
	}
	for _, output := range outputs {
		for _, document := range output.Documents {
			rendered, err := parseDocument(document, output.Namespace)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", output.From, err)
			}
			manifests = append(manifests, rendered...)
			if len(manifests) > manifest.MaxObjects {
				const tooMany = "with what its charts render, the Bundle has more than %d objects"
				return nil, fmt.Errorf(tooMany, manifest.MaxObjects)
			}
		}
	}
	manifest.ScopeCustomKinds(manifests)
	regular, hooks, alsoFrom, err := dropRepeats(manifests, forSome)
	if err != nil {
		return nil, err
	}
	unused, err := UnusedImages(in, manifests)
	if err != nil {
		return nil, err
	}
	if len(unused) > 0 && !chartsDifferByMember(in.Content) {
		return nil, errUnusedImage(unused[0])
	}
	bound, err := compile(in, regular, hooks)
	if err != nil {
		return nil, err
	}
	bound.unusedImages = unused
	if len(forSome) > 0 {
		bound.alsoFrom = alsoFrom
	}
	return bound, nil
}

// dropRepeats returns each regular object once, and the hooks. alsoFrom has, for each object, the other charts that
// render it. It fails if one member could get an object twice.
func dropRepeats(
	manifests []manifest.Manifest, forSome sets.Set[string],
) (regular, hooks []manifest.Manifest, alsoFrom map[manifest.ID][]string, _ error) {
	first := map[manifest.ID]*field.Path{}
	firstChart := map[manifest.ID]string{}
	alsoFrom = map[manifest.ID][]string{}
	unshared := sets.New[manifest.ID]()
	for _, m := range manifests {
		if !isShared(m) {
			unshared.Insert(m.ID)
		}
	}
	for _, m := range manifests {
		switch {
		case isShared(m) && (unshared.Has(m.ID) || first[m.ID] != nil):
			// Any number of charts may bring a CRD in their folder crds. It yields to one that comes in another way.
			alsoFrom[m.ID] = append(alsoFrom[m.ID], chartOf(m))
		case m.Origin != nil && m.Origin.Hook != nil:
			hooks = append(hooks, m)
		case forSome.HasAll(firstChart[m.ID], chartOf(m)) && firstChart[m.ID] != chartOf(m):
			alsoFrom[m.ID] = append(alsoFrom[m.ID], chartOf(m))
		case first[m.ID] != nil:
			twice := fmt.Errorf("it comes both from %s and from %s", sourceOf(first[m.ID]), sourceOf(m.Path))
			return nil, nil, nil, &Error{ID: m.ID, Err: twice}
		default:
			regular = append(regular, m)
			first[m.ID] = m.Path
			firstChart[m.ID] = chartOf(m)
		}
	}
	return regular, hooks, alsoFrom, nil
}

// chartOf returns the chart that has rendered an object, or "".
func chartOf(m manifest.Manifest) string {
	if m.Origin == nil {
		return ""
	}
	return m.Origin.Chart
}

func isShared(m manifest.Manifest) bool { return m.Origin != nil && m.Origin.Shared }

// sourceOf takes the index off the path of a document, which is only the name of its file.
func sourceOf(path *field.Path) string {
	if root := path.Root().String(); root != "spec" {
		return root
	}
	return path.String()
}

// parseDocument returns the objects of a document, which may be a List.
func parseDocument(document chart.Document, namespace string) ([]manifest.Manifest, error) {
	raw := []runtime.RawExtension{{Raw: document.JSON}}
	manifests, errs := manifest.Parse(raw, namespace, field.NewPath(document.Source))
	if len(errs) > 0 {
		// The value is left out, because it may be a secret one.
		return nil, fmt.Errorf("%s: %s %s", errs[0].Field, errs[0].Type, errs[0].Detail)
	}
	for i := range manifests {
		m, origin := &manifests[i], document.Origin
		origin.Early = origin.Early || m.ID.GroupKind() == manifest.Namespace
		if slices.Contains(origin.Confidential, "/items") {
			origin.Confidential = manifest.Fields{""}
		}
		if slices.Contains(origin.Withheld, "/items") {
			origin.Withheld = manifest.Fields{""}
		}
		m.Origin = &origin
		// Helm also keeps an object that says "Keep" or " keep". manifest.AsksToBeKept reads those off the live
		// object. Adding an annotation for them here would change the hash of objects that members have already.
		annotations := manifest.Map(m.Content, "metadata", "annotations")
		if annotations["helm.sh/resource-policy"] == "keep" && annotations[v1alpha1.AnnotationPrune] == nil {
			annotations[v1alpha1.AnnotationPrune] = "false"
		}
		_, err := manifest.WaveOf(m.Content)
		if err := errors.Join(err, manifest.CheckRun(*m)); err != nil {
			return nil, fmt.Errorf("%s: an annotation of flotilla.dev %w", document.Source, err)
		}
	}
	return manifests, nil
}

// boundTemplates remembers what With returned, for as long as somebody else holds it.
type boundTemplates struct {
	mu      sync.Mutex
	entries map[[sha256.Size]byte]weak.Pointer[Template]
	sweepAt int
}

func (b *boundTemplates) get(key [sha256.Size]byte) *Template {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[key].Value()
}

// put returns the template to use, which is another if somebody was faster.
func (b *boundTemplates) put(key [sha256.Size]byte, t *Template) *Template {
	b.mu.Lock()
	defer b.mu.Unlock()
	if first := b.entries[key].Value(); first != nil {
		return first
	}
	if b.entries == nil {
		b.entries = map[[sha256.Size]byte]weak.Pointer[Template]{}
	}
	if len(b.entries) >= b.sweepAt {
		maps.DeleteFunc(b.entries, func(_ [sha256.Size]byte, entry weak.Pointer[Template]) bool {
			return entry.Value() == nil
		})
		b.sweepAt = 2*len(b.entries) + 8
	}
	b.entries[key] = weak.Make(t)
	return t
}
