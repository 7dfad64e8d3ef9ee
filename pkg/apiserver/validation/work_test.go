package validation

import (
	"context"
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/hack/test/hostile"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// specMaker makes specs of a few hundred kilobytes at most, in which each thing multiplies some other.
type specMaker struct{ *rand.Rand }

// upTo is as likely to be small as large, by order of magnitude.
func (m specMaker) upTo(most int) int { return 1 + m.IntN(1+most>>m.IntN(12))%most }

func (m specMaker) pick(options ...string) string { return options[m.IntN(len(options))] }

func (m specMaker) expression() string {
	text := "cluster.labels.?region.orValue('')"
	for range m.IntN(6) {
		n := m.upTo(2000)
		text = fmt.Sprintf(m.pick(
			"%s.replace('e', 'eeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeee', %d)", "[%s].map(s, s + s + s + '%d')[0]", "[%s].map(s, s.split('', %d).join(s))[0]",
			"[%s].map(s, lists.range(s.size() * %d).map(i, s).join())[0]", "(%s + 'e').findAll('e{1,9}|%d').join('ee')", "[%s].map(s, ('%%.' + string(s.size() * %d) + 'f').format([1.0]))[0]",
		), text, n)
	}
	return "${{ " + text + " }}"
}

func (m specMaker) value(bytes int) string {
	switch m.IntN(5) {
	case 0:
		return `"` + strings.Repeat("x", bytes) + `"`
	case 1:
		return "[" + strings.Repeat(m.pick("{},", "0,", `{"a":{"a":0}},`), bytes/16) + "0]"
	case 2:
		depth := m.upTo(80)
		return strings.Repeat(`{"a":`, depth) + m.value(bytes/2) + strings.Repeat("}", depth)
	case 3:
		return `"` + strings.Repeat(m.expression(), 1+min(bytes/1000, 20)) + `"`
	}
	items := make([]string, 1+bytes/100)
	for i := range items {
		items[i] = fmt.Sprintf(`{"name":"n%d"}`, i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func (m specMaker) override(i int) v1alpha1.Override {
	o := v1alpha1.Override{Name: fmt.Sprint("o", i), MemberSelector: hostile.WithRegion, Type: v1alpha1.PatchType(m.pick("JSON", "Merge", "Strategic"))}
	o.Patch.Raw = fmt.Appendf(nil, `{"spec":{%q:%s}}`, m.pick("volumes", "extra"), m.value(m.upTo(5000)))
	if o.Type == v1alpha1.PatchJSON {
		operation := m.pick(`{"op":"copy","from":"/spec","path":"/spec/copy"}`, `{"op":"copy","from":"/spec/volumes","path":"/spec/other"}`)
		o.Patch.Raw = []byte("[" + strings.Repeat(operation+",", m.upTo(255)) + operation + "]")
	}
	return o
}

func (m specMaker) spec() v1alpha1.BundleSpec {
	spec := hostile.Plain("plain", 1)
	spec.Substitute = true
	objects := m.upTo(500)
	for i := range objects {
		spec.Resources = append(spec.Resources, runtime.RawExtension{Raw: fmt.Appendf(nil,
			`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p%d"},"spec":{"volumes":%s}}`, i, m.value(m.upTo(1+200_000/objects)))})
	}
	for i := range m.upTo(200) {
		spec.Overrides = append(spec.Overrides, m.override(i))
		spec.Overrides[i].Target.Kind = "Pod"
	}
	for i := range m.upTo(100) - 1 {
		spec.Drift.Ignore = append(spec.Drift.Ignore, v1alpha1.IgnoreRule{Paths: []string{fmt.Sprintf("/spec/*/k%d", i), "/spec/other"}})
	}
	return spec
}

// measure returns what some work was charged, and what it allocated in all, most of which it holds only briefly.
func measure(t *testing.T, work func(*budget.Meter)) (charged, allocated int64) {
	var before, after goruntime.MemStats
	meter := budget.NewMeter(t.Context(), nil, "")
	goruntime.ReadMemStats(&before)
	work(meter)
	goruntime.ReadMemStats(&after)
	return meter.Charged(), int64(after.TotalAlloc - before.TotalAlloc)
}

func TestWhatASpecAllocatesIsChargedAndWhatIsChargedIsBounded(t *testing.T) {
	const (
		mostCharged = 2*manifest.MaxWeight + 80<<20
		// A byte that is charged is decoded, encoded and copied a few times, and a small value takes tens of bytes.
		perCharged, uncharged = 100, 8 << 20
	)
	rendered, limited := 0, 0
	for seed := range uint64(40) {
		b := bundleWith(t, "shop", "")
		b.Spec = specMaker{rand.New(rand.NewPCG(seed, 11))}.spec()
		v1alpha1.SetObjectDefaults_Bundle(b)
		check := func(step string, work func(*budget.Meter)) {
			if charged, allocated := measure(t, work); charged > mostCharged || allocated > perCharged*charged+uncharged {
				t.Errorf("seed %d: %s was charged %d KiB, and allocated %d KiB", seed, step, charged>>10, allocated>>10)
			}
		}
		valid := false
		check("validating", func(meter *budget.Meter) {
			errs, _ := Bundle(meter, b)
			valid = len(errs) == 0
		})
		if !valid {
			continue
		}
		check("rendering", func(meter *budget.Meter) {
			compiled, err := template.Compile(template.Input{Content: &b.Spec.Content, Ignore: b.Spec.Drift.Ignore, Meter: meter})
			if err != nil {
				t.Fatalf("seed %d: a valid spec does not compile: %v", seed, err)
			}
			objects, err := compiled.Render(meter, template.Member{Name: "eu-1", Labels: map[string]string{"region": "eeeeeeee"}}, nil, nil)
			if held := compiled.Size() + compiled.VariantBytes(objects); held > 4*MaxContentBytes {
				t.Errorf("seed %d: the result holds %d KiB", seed, held>>10)
			}
			if err == nil {
				rendered++
			} else if budget.IsLimit(err) {
				limited++
			}
		})
	}
	if rendered < 5 || limited < 5 {
		t.Errorf("%d specs rendered and %d met a limit, which is too few to tell much", rendered, limited)
	}
}

func TestWorkEndsAsSoonAsNobodyWantsIt(t *testing.T) {
	spec := hostile.Copying("copies", hostile.WithRegion)
	compiled, err := template.Compile(template.Input{Content: &spec.Content})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	member := template.Member{Labels: map[string]string{"region": "eu"}}
	if _, allocated := measure(t, func(*budget.Meter) { _, err = compiled.Render(budget.NewMeter(ctx, nil, ""), member, nil, nil) }); err == nil || allocated > 1<<20 {
		t.Errorf("got %v after allocating %d bytes", err, allocated)
	}
	// What was cut short is not remembered as a failure, and a real failure is.
	if _, err = compiled.Render(nil, member, nil, nil); !budget.IsLimit(err) {
		t.Errorf("got %v", err)
	}
	if _, allocated := measure(t, func(*budget.Meter) { _, err = compiled.Render(nil, member, nil, nil) }); !budget.IsLimit(err) || allocated > 1<<20 {
		t.Errorf("for a second member, got %v after allocating %d bytes", err, allocated)
	}
}
