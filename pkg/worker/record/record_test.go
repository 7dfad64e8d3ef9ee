package record

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestAMoveBeginsTheEventThatHelmWould(t *testing.T) {
	to := func(revision int64, declared, input string) Move {
		return Move{Namespace: "shop", Revision: revision, Declared: declared, Input: input}
	}
	installing := Chart{}.Advance(to(1, "a", "a"))
	installed := installing.At(Done)
	upgraded := installed.Advance(to(2, "b", "b")).At(Done)
	rollback, adoption, elsewhere := to(3, "a", "a"), to(1, "a", "a"), to(3, "c", "c")
	rollback.RolledBack, adoption.HelmRevision, elsewhere.Namespace = true, 7, "other"
	for name, c := range map[string]struct {
		from Chart
		move Move
		want string
	}{
		"a new chart":                                  {Chart{}, to(1, "a", "a"), "pre-install 1"},
		"a release of Helm":                            {Chart{}, adoption, "pre-upgrade 8"},
		"a restart in the middle":                      {installing.Next(), to(1, "a", "a"), "post-install 1"},
		"an install that never ended, mended":          {installing, to(2, "b", "b"), "pre-install 2"},
		"the same, by a Secret":                        {installing, to(1, "a", "b"), "pre-install 2"},
		"new values before the last hooks have passed": {installing.Next(), to(2, "b", "b"), "pre-upgrade 2"},
		"a Secret that changes meanwhile":              {installing.Next(), to(1, "a", "b"), "post-install 1"},
		"new values":                                   {installed, to(2, "b", "b"), "pre-upgrade 2"},
		"an edit beside the chart":                     {installed, to(2, "a", "a"), "done-install 1"},
		"new values for other members":                 {installed, to(2, "b", "a"), "done-install 1"},
		"a Secret or a label that changes":             {installed, to(1, "a", "b"), "done-install 1"},
		"a rollback":                                   {upgraded, rollback, "pre-rollback 3"},
		"an automatic one":                             {upgraded, to(1, "a", "a"), "pre-rollback 3"},
		"an edit that brings earlier values back":      {upgraded, to(3, "a", "a"), "pre-upgrade 3"},
		"a rollback to what this member never had":     {upgraded, to(1, "c", "c"), "pre-upgrade 3"},
		"another namespace":                            {upgraded, elsewhere, "pre-install 1"},
		"a chart that returns before it has gone":      {upgraded.Begin(Delete), to(4, "b", "b"), "pre-upgrade 4"},
		"a chart that returns after it has gone":       {upgraded.Begin(Delete).At(Done), to(4, "b", "b"), "pre-install 1"},
	} {
		next := c.from.Advance(c.move)
		if got := fmt.Sprint(next.HookEvent(), " ", next.Number); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		if next.Stage == Before && next.Begun != c.from.Begun+1 {
			t.Errorf("%s: event %d follows %d, so their hooks could be taken for each other", name, next.Begun, c.from.Begun)
		}
		if again := next.Advance(c.move); fmt.Sprint(again) != fmt.Sprint(next) {
			t.Errorf("%s: the same move again leads to %+v", name, again)
		}
	}
}

func TestDrawsInUseStayAndOthersMakeRoom(t *testing.T) {
	c := Chart{}
	for i := range 100 {
		key := fmt.Sprint(i)
		draws := chart.Draws{"password": {}, key: {Value: make([]byte, 10<<10)}}
		maps.Copy(draws, c.Draws)
		c = c.Drew(draws, []string{"password", key})
	}
	_, password := c.Draws["password"]
	if _, recent := c.Draws["90"]; !password || !recent || len(c.Draws) != 14 || len(c.DrawOrder) != 14 {
		t.Errorf("it keeps %v", c.DrawOrder)
	}
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// The packed files are records as releases write them to members, and must never be edited.
func TestAStoredRecordKeepsItsMeaning(t *testing.T) {
	want := bytes.TrimSpace(readFile(t, "format-2.json"))
	for _, name := range []string{"format-1.json.gz", "format-2.json.gz"} {
		r, err := Unpack(readFile(t, name))
		if err != nil {
			t.Fatal(err)
		}
		if got := r.Changed(func(*Record) {}).JSON(); !bytes.Equal(got, want) {
			t.Errorf("%s would be written as\n%s", name, got)
		}
		_, ran := r.Ledger.Find(OnceKey("shop", "hash"))
		_, ranElsewhere := r.Ledger.Find(OnceKey("other", "hash"))
		released, _ := r.Ledger.Find(ReleasedKey("u"))
		if !ran || ranElsewhere || released.Hash != "h2" {
			t.Errorf("the Jobs of %s are %+v", name, r.Ledger)
		}
		failure, _ := r.Ledger.Find(FailedHookKey("app", r.Charts["app"]))
		if r.Ledger.HooksPassed("app", r.Charts["app"]) != 1 || failure.Hash != "h" {
			t.Errorf("the hooks of %s are %+v", name, r.Ledger)
		}
		signature := r.Sign([]byte("data"))
		if signature != "45b7636fb8d44730467a3028" || New().Sign([]byte("data")) == signature {
			t.Errorf("%s signs with %s", name, signature)
		}
	}
	if name := Name(manifest.Marks{Hub: "hub", Owner: manifest.Owner{Namespace: "shop", Name: "web"}}); name != "bundle.shop.web.08d33503" {
		t.Errorf("its Secret is called %s", name)
	}
}

func TestARecordThatCannotBeReadIsNotTakenForEmpty(t *testing.T) {
	for text, want := range map[string]string{
		`{}`: "damaged", `{"format":1`: "damaged", `{"format":3,"salt":"YQ=="}`: "a later release",
		`{"format":1,"salt":"YQ==","charts":{"a":{"deleteHooks":[{}]}}}`: "damaged",
	} {
		packed, _ := Pack([]byte(text))
		if _, err := Unpack(packed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	if _, err := Pack(noise); !budget.IsLimit(err) {
		t.Errorf("a record too large for its Secret gives %v", err)
	}
}
