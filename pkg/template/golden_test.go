package template_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func storedArtifact(kind v1alpha1.ArtifactKind, name, version string, data []byte) template.Artifact {
	digest := fmt.Sprintf("sha256:%x", name)
	return template.Artifact{
		Artifact: v1alpha1.Artifact{Kind: kind, Name: name, Version: version, Digest: digest}, Data: data,
	}
}

// Members' records have these. With others, an upgrade would run every chart's hooks.
func TestTheDigestsOfAChartsInputStayAsTheyAre(t *testing.T) {
	in := input(t, `images: [{name: app, version: "^2"}], charts: [{name: app, chart: web, version: 1.x,
		repository: "oci://registry.example.com/charts", namespace: other, reseed: one, rerender: two, skipCRDs: true,
		integers: [/count], values: {count: 3}, valuesFiles: [{source: git, path: prod.yaml}], clusterSelector: {},
		memberValues: [{name: old, clusters: [eu-1], version: 0.9.0, values: {legacy: true}}]}]`)
	file := v1alpha1.ValuesFile{Source: "git", Path: "prod.yaml"}
	in.Artifacts = []template.Artifact{
		storedArtifact(v1alpha1.ArtifactChart, "app", "1.2.0", nil),
		storedArtifact(v1alpha1.ArtifactChart, "app/old", "", nil),
		storedArtifact(v1alpha1.ArtifactValues, manifest.ValuesName(file), "", []byte(`{"count":1,"tier":"prod"}`)),
		storedArtifact(v1alpha1.ArtifactImage, "app", "2.1.0", nil),
	}
	compiled, err := template.Compile(in)
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	for _, member := range []template.Member{eu, us} {
		given := chartInput(t, compiled, member)
		fmt.Fprintf(&got, "%s: %s %s %s\n", member.Name, given.Digest(), given.Declared, given.Values)
	}
	golden.Expect(t, "release-3-charts.txt", got.String())
}

// Objects in members have these hashes. With others, an upgrade would write each of them.
func TestWhatAMemberGetsOfFoldersAndImagesStaysAsItIs(t *testing.T) {
	in := input(t, `images: [{name: app, version: "^2"}], sources: [{name: git, folders: [{name: all, path: .}]}],
		overrides: [{name: lean, clusters: [eu-1], type: Omit, target: {kind: HorizontalPodAutoscaler}}]`)
	folder := fmt.Appendf(nil, "%s\n%s\n", toJSON(t, deployment), toJSON(t, autoscaler))
	in.Artifacts = []template.Artifact{
		storedArtifact(v1alpha1.ArtifactFolder, manifest.FolderName("git", "all"), "", folder),
		storedArtifact(v1alpha1.ArtifactImage, "app", "2.1.0", nil),
	}
	compiled, err := template.Compile(in)
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	for _, member := range []template.Member{eu, us} {
		for _, object := range mustRender(t, compiled, member) {
			fmt.Fprintf(&got, "%s: %s\n  %s\n", member.Name, object.Hash, object.Body)
		}
	}
	golden.Expect(t, "release-3-objects.txt", got.String())
}
