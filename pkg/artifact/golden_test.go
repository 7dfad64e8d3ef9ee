package artifact

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const everySortOfReading = `
sources:
- {name: default, url: "https://git.example.com/a.git", folders: [{name: b, path: b, exclude: [x]}, {name: a, path: a}]}
- {name: branch, url: "ssh://git@git.example.com/a.git", ref: {branch: main}}
- {name: tag, url: "https://git.example.com/a.git", ref: {tag: v1}}
- {name: commit, url: "https://git.example.com/a.git", ref: {commit: c0}}
- {name: name, url: "https://git.example.com/a.git", ref: {name: refs/pull/7/head}}
- {name: digest, url: "oci://registry.example.com/a", ref: {digest: "sha256:d0"}}
- {name: version, url: "oci://registry.example.com/a", ref: {version: ">=1 <2"}}
charts:
- {name: web, source: branch, path: charts/web, valuesFiles: [{source: tag, path: prod.yaml}]}
- {name: exact, repository: "oci://registry.example.com/charts", chart: db, version: 1.0.0,
   memberValues: [{name: old, version: 0.9.0, valuesFiles: [{source: tag, path: old.yaml}]}]}
- {name: followed, repository: "oci://registry.example.com/charts", chart: cache, version: 1.x}
images: [{name: nginx, version: "^1.27"}, {name: registry.example.com/api, tag: main}]
`

// Pins, holds and promotions in status have these. With others, an upgrade would make new revisions.
func TestTheNamesAndDigestsInPinsStayAsTheyAre(t *testing.T) {
	content := &v1alpha1.Content{}
	if err := yaml.UnmarshalStrict([]byte(everySortOfReading), content); err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	for _, reading := range Readings(content) {
		fmt.Fprintln(&got, "reading:", reading.Name, reading.Digest())
		for _, item := range reading.Items {
			fmt.Fprintln(&got, "  artifact:", item.Kind, item.Name)
		}
	}
	for _, reference := range References(content) {
		fmt.Fprintln(&got, "exact chart:", reference.Entry, reference.Source)
	}
	offer := &v1alpha1.Offer{Commits: []v1alpha1.SourceCommit{{Source: "branch", Commit: "c0"}}}
	var artifacts []v1alpha1.Artifact
	for _, entry := range Entries(content) {
		version := entry.Resolved("1.2.3", Blob{Digest: "sha256:d1", Bytes: 7})
		fmt.Fprintln(&got, "version:", version.Kind, version.Name, version.Repository)
		offer.Versions = append(offer.Versions, version)
		artifacts = append(artifacts, entry.ArtifactOf(version))
	}
	fmt.Fprintln(&got, "yield:", Yield(artifacts))
	fmt.Fprintln(&got, "offer:", idOf(offer))
	golden.Expect(t, "release-3-digests.txt", got.String())
}
