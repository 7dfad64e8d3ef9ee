package chart

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
)

func TestOnlyASoundArchivePasses(t *testing.T) {
	sound := charttest.Of("a: b")
	flipped := slices.Clone(sound)
	flipped[len(flipped)-6] ^= 1
	for _, c := range []struct {
		archive []byte
		want    string
	}{
		{sound, "<nil>"},
		{[]byte("<html>"), "not a gzipped tar file"},
		{sound[:len(sound)/2], "cut short"},
		{sound[:len(sound)-1], "cut short"},
		{flipped, "damaged"},
		{make([]byte, MaxPacked+1), "larger than 16 MiB"},
		{charttest.Of(strings.Repeat("0", MaxUnpacked)), "unpacks to more than 100 MiB"},
		{charttest.With(charttest.Files{"../../passwd": ""}), `"app/../../passwd", which leads outside`},
		{charttest.With(charttest.Files{`..\..\passwd`: ""}), "leads outside"},
		{charttest.Pack(charttest.Files{"/app/Chart.yaml": ""}), "leads outside"},
		{charttest.Pack(charttest.Files{"app/charts/db/Chart.yaml": ""}), "no Chart.yaml"},
	} {
		if got := fmt.Sprint(CheckArchive(c.archive, nil)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestThePartsOfAnArchiveAreNamedForItsDigest(t *testing.T) {
	digest := Digest(nil)
	if DigestOfPart(PartName(digest, MaxPacked/PartBytes-1)) != digest || DigestOfPart(PartName(digest, MaxPacked/PartBytes)) != "" {
		t.Errorf("the last part is %s", PartName(digest, MaxPacked/PartBytes-1))
	}
}

func TestMapsOfValuesAreMergedAndAllElseIsReplaced(t *testing.T) {
	keys, err := ParsePath(`a.b\.c`)
	values := map[string]any{"a": map[string]any{"kept": 1}, "list": []any{1, 2}, "gone": map[string]any{"a": 1}}
	Merge(values, At(keys, "text"))
	Merge(values, map[string]any{"list": []any{3}, "gone": nil})
	if got, _ := json.Marshal(values); err != nil || string(got) != `{"a":{"b.c":"text","kept":1},"gone":null,"list":[3]}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAQuestionAboutSecretsIsKnownInAnySpelling(t *testing.T) {
	for question, want := range map[Question]bool{{"v1", "Secret", "a", "b"}: true, {"", "Secret", "a", ""}: true, {"/v1", "Secret", "", ""}: true, {"v1", "Pod", "a", "v1 Secret "}: false} {
		if AsksForSecrets(question.Key()) != want {
			t.Errorf("%+v: want %t", question, want)
		}
	}
}
