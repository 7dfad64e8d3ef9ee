package fromhost

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const hubKey = "the key of the hub"

// data is that of a Secret, not yet encoded.
type data = map[string]string

func secretID(name string) manifest.ID {
	return manifest.ID{Kind: "Secret", Namespace: "shop", Name: name}
}

// secret returns a Secret as the host serves it.
func secret(t *testing.T, name string, values data, edits ...func(*corev1.Secret)) *member.Object {
	t.Helper()
	s := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: "first", ResourceVersion: "1"},
		Data:       map[string][]byte{},
	}
	for key, value := range values {
		s.Data[key] = []byte(value)
	}
	for _, edit := range edits {
		edit(s)
	}
	raw, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	return &member.Object{Metadata: &member.Metadata{ID: secretID(name), Version: "v1"}, Raw: string(raw)}
}

func byName(name string) v1alpha1.HostReference {
	return v1alpha1.HostReference{APIVersion: "v1", Kind: "Secret", Name: name}
}

func byLabel(value string) v1alpha1.HostReference {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": value}}
	return v1alpha1.HostReference{APIVersion: "v1", Kind: "Secret", LabelSelector: selector}
}

func fromHost(references ...v1alpha1.HostReference) *v1alpha1.Content {
	return &v1alpha1.Content{FromHost: references}
}

// valuesFrom has a chart that takes one key of the Secret a.
func valuesFrom(key string) *v1alpha1.Content {
	source := v1alpha1.ValueSource{Path: "value", Secret: "a", Key: key}
	return &v1alpha1.Content{Charts: []v1alpha1.Chart{{Name: "web", ValuesFrom: []v1alpha1.ValueSource{source}}}}
}

func referencesOf(t *testing.T, key string, content *v1alpha1.Content, objects ...*member.Object) []plan.HostReference {
	t.Helper()
	references, err := Objects(objects).Digests(nil, []byte(key), manifest.Owner{Namespace: "shop", Name: "app"}, content)
	if err != nil {
		t.Fatal(err)
	}
	return references
}

// deliveredDigest returns the digest of an object that fromHost names.
func deliveredDigest(t *testing.T, object *member.Object) string {
	t.Helper()
	return referencesOf(t, hubKey, fromHost(byName(object.ID.Name)), object)[0].Values[0].Digest
}

func TestADigestDependsOnTheKeyAndAReferenceDoesNot(t *testing.T) {
	object := secret(t, "a", data{"password": "one"})
	contents := map[string]*v1alpha1.Content{"fromHost": fromHost(byName("a")), "valuesFrom": valuesFrom("password")}
	for name, content := range contents {
		ours := referencesOf(t, hubKey, content, object)[0]
		again := referencesOf(t, hubKey, content, object)[0]
		theirs := referencesOf(t, "another key", content, object)[0]
		if !cmp.Equal(ours, again) {
			t.Errorf("%s: the same key gives %+v and %+v", name, ours, again)
		}
		if ours.Values[0].Digest == theirs.Values[0].Digest || ours.Key != theirs.Key {
			t.Errorf("%s: two keys give %+v and %+v", name, ours, theirs)
		}
	}
}

func TestADigestCoversWhatIsDeliveredAndNoMore(t *testing.T) {
	values := data{"password": "one"}
	before := deliveredDigest(t, secret(t, "a", values))
	for name, c := range map[string]struct {
		edit    func(*corev1.Secret)
		changes bool
	}{
		"a value":       {func(s *corev1.Secret) { s.Data["password"] = []byte("two") }, true},
		"another key":   {func(s *corev1.Secret) { s.Data["user"] = nil }, true},
		"a label":       {func(s *corev1.Secret) { s.Labels = map[string]string{"a": "b"} }, true},
		"an annotation": {func(s *corev1.Secret) { s.Annotations = map[string]string{"a": "b"} }, true},
		"the type":      {func(s *corev1.Secret) { s.Type = corev1.SecretTypeBasicAuth }, true},
		"a new version": {func(s *corev1.Secret) { s.ResourceVersion = "2" }, false},
		"a new copy":    {func(s *corev1.Secret) { s.UID = "second" }, false},
	} {
		if changed := deliveredDigest(t, secret(t, "a", values, c.edit)) != before; changed != c.changes {
			t.Errorf("%s changes the digest: %t", name, changed)
		}
	}
	if deliveredDigest(t, secret(t, "b", values)) == before {
		t.Error("status would show that two Secrets have the same value")
	}
}

func TestTheDigestOfAChartsValueCoversOnlyItsKey(t *testing.T) {
	of := func(values data) plan.HostReference {
		return referencesOf(t, hubKey, valuesFrom("password"), secret(t, "a", values))[0]
	}
	before := of(data{"password": "one"})
	if before.Chart != "web" {
		t.Errorf("the reference is %+v", before)
	}
	if !cmp.Equal(before, of(data{"password": "one", "user": "admin"})) {
		t.Error("a key that the chart does not use changes the digest")
	}
	if after := of(data{"password": "two"}); after.Key != before.Key || after.Values[0] == before.Values[0] {
		t.Errorf("two values give %+v and %+v", before, after)
	}
}

func TestSelectorsShareAReferenceAndANamedObjectHasItsOwn(t *testing.T) {
	content := fromHost(byLabel("web"), byName("a"), byLabel("database"))
	found := map[manifest.ID][]string{}
	references := referencesOf(t, hubKey, content, secret(t, "b", nil), secret(t, "a", nil), secret(t, "c", nil))
	for _, reference := range references {
		for _, value := range reference.Values {
			found[reference.Selects] = append(found[reference.Selects], value.Object.Name)
		}
	}
	if len(references) != 2 || !slices.Equal(found[manifest.ID{}], []string{"a"}) {
		t.Errorf("the references are %+v", references)
	}
	if got := found[secretID("")]; !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("the selectors find %v", got)
	}
}

// Without it, a gate could not tell that the selector has lost its last object.
func TestASelectorThatFindsNothingKeepsItsReference(t *testing.T) {
	before := referencesOf(t, hubKey, fromHost(byLabel("web")), secret(t, "a", nil))
	want := []plan.HostReference{{Key: before[0].Key, Selects: secretID("")}}
	if diff := cmp.Diff(want, referencesOf(t, hubKey, fromHost(byLabel("web")))); diff != "" {
		t.Error(diff)
	}
}
