package message

import "testing"

func TestAMessageLosesTheStringsOfValues(t *testing.T) {
	values := map[string]any{
		"name": "postgresql", "port": 5432.0, "pin": "a1", "list": []any{"long password"}, "key": "first line\nsecond line",
	}
	for message, want := range map[string]string{
		"at postgresql/templates/a.yaml:3: postgresql": "at postgresql/templates/a.yaml:3: (hidden)",
		`'a1' does not match, in a1b and on port 5432`: `'(hidden)' does not match, in a1b and on port 5432`,
		"it fails: a1":                  "it fails: (hidden)",
		"db://me:long password@db":      "db://me:(hidden)@db",
		"got bG9uZyBwYXNzd29yZA==":      "got (hidden)",
		`got "first line\nsecond line"`: `got "(hidden)"`,
		"near second line":              "near (hidden)",
	} {
		if got := Conceal(message, values); got != want {
			t.Errorf("%s: got %s", message, got)
		}
	}
}
