package cli

import (
	"strings"
	"testing"
)

func TestARefIsTakenAsPeopleWriteIt(t *testing.T) {
	const artifact = "oci://registry.example.com:5000/shop/web"
	digest := "sha256:" + strings.Repeat("ab", 32)
	for flags, want := range map[string]string{
		artifact:                       "path: . name: repository url: " + artifact,
		artifact + ":1.2.0":            "ref: name: 1.2.0 url: " + artifact,
		artifact + "@" + digest:        "ref: name: " + digest + " url: " + artifact,
		artifact + ":1.2.0@" + digest:  "ref: name: " + digest + " url: " + artifact,
		artifact + " --ref ^1.2":       "ref: version: ^1.2 url: " + artifact,
		artifact + " --ref 1.*":        "ref: version: 1.* url: " + artifact,
		artifact + ":1.2.0 --ref main": "so leave out --ref",

		"ssh://git@example.com:22/web.git --ref release/1.x": "name: release/1.x url: ssh://git@example.com:22/web.git",
	} {
		out, errOut, _ := offline(t, "", "flotilla apply web --path . --all-clusters --dry-run -o yaml --git "+flags)
		if got := strings.Join(strings.Fields(out+errOut), " "); !strings.HasSuffix(got, want) {
			t.Errorf("%s: %q does not end in %q", flags, got, want)
		}
	}
}
