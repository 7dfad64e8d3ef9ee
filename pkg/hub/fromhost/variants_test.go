package fromhost

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const ownDatabase = `fromHost: [{apiVersion: v1, kind: Secret, name: "db-${{ cluster.name }}", as: db}]`

// revision is one whose references all vary by member, with the Secrets of a host.
type revision struct {
	t        *testing.T
	variants *Variants
	sources  []source
	secrets  map[string]*member.Object
	members  []*placement.Member
}

// newRevision has the members m0, m1 and so on. Those with an even number have the label even.
func newRevision(t *testing.T, members int, spec string) *revision {
	t.Helper()
	bundle := &v1alpha1.Bundle{}
	bundle.Namespace = "shop"
	if err := yaml.UnmarshalStrict([]byte(spec), &bundle.Spec); err != nil {
		t.Fatal(err)
	}
	shared := Shared{Owner: plan.OwnerOf(bundle), Content: &bundle.Spec.Content, Wanted: assignment.WantedBy(bundle)}
	var err error
	shared.Template, err = Objects{}.Compile(template.Input{Marks: manifest.Marks{Owner: shared.Owner}, Content: shared.Content})
	if err != nil {
		t.Fatal(err)
	}
	r := &revision{t: t, variants: NewVariants(shared), secrets: map[string]*member.Object{}}
	_, r.sources, _ = sourcesOf(shared.Owner, shared.Content)
	for i := range members {
		m := &placement.Member{Profile: placement.Profile{Name: fmt.Sprint("m", i)}}
		if i%2 == 0 {
			m.Labels = map[string]string{"even": "yes"}
		}
		r.members = append(r.members, m)
	}
	return r
}

func (r *revision) set(name, password string) {
	r.secrets[name] = secret(r.t, name, data{"password": password})
}

func (r *revision) build() map[string]*plan.Variant {
	r.t.Helper()
	listings := Listings{}
	for _, s := range r.sources {
		listings[s] = &listing{objects: maps.Clone(r.secrets)}
	}
	variants, err := r.variants.Build(nil, Request{Members: r.members, Listings: listings, Key: []byte(hubKey)})
	if err != nil {
		r.t.Fatal(err)
	}
	return variants
}

// gets lists a member's Secrets with their passwords, or says why it has none.
func gets(variant *plan.Variant, m *placement.Member) string {
	if variant.Err != nil {
		return variant.Err.Error()
	}
	objects, err := variant.Template.Render(nil, template.Member{Name: m.Name, Labels: m.Labels}, nil, nil)
	if err != nil {
		return err.Error()
	}
	var found []string
	for _, object := range objects {
		content := object.Content()
		password, _ := base64.StdEncoding.DecodeString(manifest.Text(content, "data", "password"))
		found = append(found, manifest.Text(content, "metadata", "name")+"="+string(password))
	}
	return strings.Join(found, " ")
}

func TestEachOfAThousandMembersGetsItsOwnSecretFromOneWatch(t *testing.T) {
	r := newRevision(t, 1000, ownDatabase)
	for _, m := range r.members {
		r.set("db-"+m.Name, m.Name)
	}
	before := r.build()
	if len(r.sources) != 1 || r.variants.Size() > 4<<20 {
		t.Errorf("it takes %d watches and %d bytes", len(r.sources), r.variants.Size())
	}
	r.set("db-m0", "rotated")
	delete(r.secrets, "db-m1")
	after := r.build()

	if got := gets(after["m0"], r.members[0]); got != "db=rotated" {
		t.Errorf("m0 gets %s", got)
	}
	if after["m0"].Template.Digest() == before["m0"].Template.Digest() || after["m0"].Host[0].Values[0] == before["m0"].Host[0].Values[0] {
		t.Error("m0 would not be synced, or its gate would not close")
	}
	if got := gets(after["m1"], r.members[1]); !strings.Contains(got, "Secret db-m1 in namespace shop: it does not exist") {
		t.Errorf("m1 gets %s", got)
	}
	for _, m := range r.members[2:] {
		was, is := before[m.Name], after[m.Name]
		if got := gets(is, m); got != "db="+m.Name {
			t.Fatalf("%s gets %s", m.Name, got)
		}
		if is.Template != was.Template || is.Wanted != was.Wanted || is.Host[0].Values[0] != was.Host[0].Values[0] {
			t.Fatalf("the variant of %s has changed", m.Name)
		}
	}
}

func TestAMemberNeedsOnlyWhatItGets(t *testing.T) {
	const (
		secret  = "{apiVersion: v1, kind: Secret, "
		even    = "clusterSelector: {matchLabels: {even: 'yes'}}"
		omitted = "\noverrides: [{name: a, clusters: [m1], type: Omit, target: {name: db}}]"
	)
	for spec, want := range map[string][2]string{
		"fromHost: [" + secret + "name: db-m0, " + even + "}]": {"db-m0=zero", ""},
		ownDatabase + omitted:                                                                {"db=zero", ""},
		"fromHost: [" + secret + "name: db}]" + omitted:                                      {"db=all", ""},
		"fromHost: [" + secret + "labelSelector: {}}]" + omitted:                             {"db=all db-m0=zero", "db-m0=zero"},
		"fromHost: [" + secret + `name: "${{ cluster.labels.even == 'yes' ? 'db' : '' }}"}]`: {"db=all", "no such key: even"},
		"fromHost: [" + secret + "name: db-m0, as: db, " + even + "}, " + secret + "name: db, clusterSelector: {}}]": {
			"another object of that name", "db=all",
		},
		ownDatabase + "\noverrides: [{name: a, clusters: [m0], patch: {stringData: {password: patched}}}]": {
			"db=patched", "does not exist",
		},
	} {
		r := newRevision(t, 2, spec)
		r.set("db-m0", "zero")
		r.set("db", "all")
		variants := r.build()
		for i, m := range r.members {
			variant := variants[m.Name]
			got := gets(variant, m)
			if got != want[i] && (variant.Err == nil || want[i] == "" || !strings.Contains(got, want[i])) {
				t.Errorf("%s:\n%s gets %q, want %q", spec, m.Name, got, want[i])
			}
			if variant.Err != nil {
				continue
			}
			has := strings.HasPrefix(got, "db=")
			if variant.Wanted.Names(secretID("db")) != has || variant.Template.Lists(secretID("db")) != has {
				t.Errorf("%s:\na hand-over would be wrong about %s, which gets %q", spec, m.Name, got)
			}
		}
	}
}

func TestTheLastValueThatChoosesAMemberWins(t *testing.T) {
	r := newRevision(t, 4, `charts: [{name: app, archive: YQ==, clusters: [m0, m1, m2], valuesFrom: [
  {path: a, secret: all, key: password},
  {path: a, secret: even, key: password, clusterSelector: {matchLabels: {even: "yes"}}},
  {path: a, secret: two, key: password, clusters: [m2]}]}]`)
	r.set("even", "even")
	r.set("two", "two")
	variants := r.build()
	for name, want := range map[string]string{"m0": `{"a":"even"}`, "m2": `{"a":"two"}`} {
		tasks, err := variants[name].Template.Tasks(nil, &template.Member{Name: name})
		if err != nil {
			t.Fatal(err)
		}
		in := tasks[0].(*template.ChartInput)
		if string(in.Values) != want || string(in.StandInValues) != `{"a":"(hidden)"}` || len(variants[name].Host) != 1 {
			t.Errorf("%s gets %s, shown as %s, and its gate knows %v", name, in.Values, in.StandInValues, variants[name].Host)
		}
	}
	if variants["m1"].Err == nil || variants["m3"].Err != nil {
		t.Errorf("only m1 needs the missing Secret, but m1 has %v and m3 %v", variants["m1"].Err, variants["m3"].Err)
	}
}

func TestAWatchKeepsOnlyWhatANameCanComeTo(t *testing.T) {
	s := source{pattern: "db-${{ cluster.name }}-login"}
	for name, want := range map[string]bool{"db-a-login": true, "db-a": false, "sh.helm.release.v1.a-login": false} {
		if s.wants(secret(t, name, nil)) != want {
			t.Errorf("%s is kept: %t", name, !want)
		}
	}
}

// Otherwise a gate would forget the first, and hold up an automatic rollback to it.
func TestTwoObjectsThatTakeTurnsUnderOneNameHaveTheirOwnKeys(t *testing.T) {
	keyWith := func(name string) string {
		r := newRevision(t, 1, "fromHost: [{apiVersion: v1, kind: Secret, as: db, name: "+name+"}]")
		r.set(name, "same")
		return r.build()["m0"].Host[0].Key
	}
	if keyWith("first") == keyWith("second") {
		t.Error("they have one key")
	}
}

func TestASelectorKeepsItsKeyWhenItBecomesAMembersOwn(t *testing.T) {
	r := newRevision(t, 1, "fromHost: [{apiVersion: v1, kind: Secret, labelSelector: {}, clusterSelector: {}}]")
	shared, err := Objects{}.digests(nil, []byte(hubKey), r.sources)
	if err != nil {
		t.Fatal(err)
	}
	if own := r.build()["m0"].Host[0].Key; own != plan.OwnKey(shared[0].Key) {
		t.Errorf("the key %s has become %s", shared[0].Key, own)
	}
}
