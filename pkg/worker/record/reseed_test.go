package record

import (
	"strings"
	"testing"
)

func TestReseedOnlyGoesForward(t *testing.T) {
	// Each case gives the texts that a member is sent. "-" is none, and "<" marks a rollback or a restore.
	for texts, want := range map[string]string{
		"- a":      "a",
		"a b":      "b",
		"- a -":    "a",
		"a b a":    "b",
		"a b <a":   "b",
		"a b <a b": "b",
		"a b <a c": "c",
		"b <a":     "b",
		"b <a a":   "b",
		"- <a":     "a",
		"<a":       "a",
	} {
		var c Chart
		for _, sent := range strings.Fields(texts) {
			text, goingBack := strings.CutPrefix(sent, "<")
			c = c.WithReseed(strings.TrimPrefix(text, "-"), goingBack)
			c = c.Advance(Move{Namespace: "shop", Input: sent})
		}
		if c.Reseed != want {
			t.Errorf("after %s, it draws under %q, want %q", texts, c.Reseed, want)
		}
	}
}
