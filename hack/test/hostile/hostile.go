// Package hostile makes Bundles that ask for far more than their size suggests, for tests and benchmarks.
package hostile

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Input is one kind of such Bundle.
type Input struct {
	Name string
	// Spec returns one whose objects have names that begin with prefix.
	Spec func(prefix string) v1alpha1.BundleSpec
	// Field and Limit are in the refusal of a write. They are empty if the spec cannot be refused then.
	Field, Limit string
}

// Inputs returns all kinds.
func Inputs() []Input {
	return []Input{
		{"an expression that builds gigabytes", Replacing, "spec.resources[0].data.value", "more than 4 MiB"},
		{"a health check that does", checking, "spec.health[0].healthy", "more than 16 MiB"},
		{"200 overrides that copy 1 MB", func(prefix string) v1alpha1.BundleSpec { return Copying(prefix, everyMember) }, "spec.overrides", "more than 8 MiB"},
		{"the same, only for real members", func(prefix string) v1alpha1.BundleSpec { return Copying(prefix, WithRegion) }, "", ""},
		{"a strategic merge of long lists", merging, "spec.overrides", "more than 64 MiB"},
		{"64,000 ignored paths for 2,000 objects", Ignoring, "spec.drift.ignore", "at most 256 paths"},
		{"2.7 million empty maps", func(prefix string) v1alpha1.BundleSpec { return Dense(prefix, 2_700_000) }, "spec.resources", "at most 96 MiB"},
		{"as many of them as are allowed", func(prefix string) v1alpha1.BundleSpec { return nowhere(Dense(prefix, 1_000_000)) }, "", ""},
		{"8 MiB that compress well", func(prefix string) v1alpha1.BundleSpec { return Unplaced(prefix, 8<<20-1024) }, "", ""},
	}
}

var (
	everyMember = v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{}}
	// WithRegion chooses the members of the local fleet, and not the one that validation makes up.
	WithRegion = v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "region", Operator: metav1.LabelSelectorOpExists}},
	}}
)

func specOf(manifests ...string) v1alpha1.BundleSpec {
	spec := v1alpha1.BundleSpec{Placement: v1alpha1.Placement{MemberSelector: everyMember}}
	for _, manifest := range manifests {
		spec.Resources = append(spec.Resources, runtime.RawExtension{Raw: []byte(manifest)})
	}
	return spec
}

func nowhere(spec v1alpha1.BundleSpec) v1alpha1.BundleSpec {
	spec.Placement.MemberSelector = v1alpha1.MemberSelector{Clusters: []string{"nowhere"}}
	return spec
}

// configMap has its keys in the order in which they are stored.
func configMap(name, value string) string {
	quoted, _ := json.Marshal(value) // A string always encodes.
	return fmt.Sprintf(`{"apiVersion":"v1","data":{"value":%s},"kind":"ConfigMap","metadata":{"name":%q}}`, quoted, name)
}

// Plain has one ConfigMap with a value of so many equal bytes.
func Plain(prefix string, bytes int) v1alpha1.BundleSpec {
	return specOf(configMap(prefix, strings.Repeat("x", bytes)))
}

// Unplaced is Plain for no member, so that it may be larger than a member would take.
func Unplaced(prefix string, bytes int) v1alpha1.BundleSpec { return nowhere(Plain(prefix, bytes)) }

var replacements = strings.ReplaceAll(`A.replace('a',A).replace('a',A.replace('a',A).replace('a',A))`, "A", "'"+strings.Repeat("a", 100)+"'")

// Replacing has an expression whose value would take ten gigabytes.
func Replacing(prefix string) v1alpha1.BundleSpec {
	spec := specOf(configMap(prefix, "${{ "+replacements+" }}"))
	spec.Substitute = true
	return spec
}

func checking(prefix string) v1alpha1.BundleSpec {
	spec := Plain(prefix, 1)
	spec.Health = []v1alpha1.HealthCheck{{Kind: "ConfigMap", Healthy: replacements + " == ''"}}
	return spec
}

// Copying has 200 overrides, each of which copies a megabyte.
func Copying(prefix string, members v1alpha1.MemberSelector) v1alpha1.BundleSpec {
	spec := Plain(prefix, 1_000_000)
	for i := range 200 {
		spec.Overrides = append(spec.Overrides, v1alpha1.Override{
			Name: fmt.Sprint("copy-", i), MemberSelector: members, Type: v1alpha1.PatchJSON,
			Patch: v1alpha1.Patch{Raw: fmt.Appendf(nil, `[{"from":"/data/value","op":"copy","path":"/data/copy-%d"}]`, i)},
		})
	}
	return spec
}

func merging(prefix string) v1alpha1.BundleSpec {
	variables := make([]string, 20_000)
	for i := range variables {
		variables[i] = fmt.Sprintf(`{"name":"V%d"}`, i)
	}
	containers := `"spec":{"containers":[{"env":[` + strings.Join(variables, ",") + `],"name":"app"}]}`
	spec := specOf(fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q},%s}`, prefix, containers))
	spec.Overrides = []v1alpha1.Override{{Name: "merge", MemberSelector: everyMember, Type: v1alpha1.PatchStrategic, Patch: v1alpha1.Patch{Raw: []byte("{" + containers + "}")}}}
	return spec
}

// Ignoring has 1,000 rules of 64 paths, all of which apply to each of 2,000 objects.
func Ignoring(prefix string) v1alpha1.BundleSpec {
	manifests := make([]string, 2000)
	for i := range manifests {
		manifests[i] = configMap(fmt.Sprint(prefix, "-", i), "")
	}
	spec := specOf(manifests...)
	spec.Drift.Ignore = make([]v1alpha1.IgnoreRule, 1000)
	for i := range spec.Drift.Ignore {
		for j := range 64 {
			spec.Drift.Ignore[i].Paths = append(spec.Drift.Ignore[i].Paths, fmt.Sprintf("/data/k%d-%d", i, j))
		}
	}
	return spec
}

// Dense has one manifest with so many empty maps.
func Dense(prefix string, maps int) v1alpha1.BundleSpec {
	return specOf(fmt.Sprintf(`{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":%q},"spec":[%s{}]}`, prefix, strings.Repeat("{},", maps-1)))
}
