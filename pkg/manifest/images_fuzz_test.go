package manifest_test

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func FuzzAnImageKeepsItsRepositoryWhateverItsTag(f *testing.F) {
	f.Add("nginx:1.27", "2")
	f.Add("Registry.example.com:5000/shop/web:1@sha256:0", "v1.0")
	f.Add("index.docker.io/nginx", "latest")
	f.Fuzz(func(t *testing.T, reference, tag string) {
		name := manifest.ImageName(reference)
		if !manifest.IsImageTag(tag) || manifest.ImageName(name) != name {
			// No runtime takes a reference with two tags.
			t.Skip()
		}
		repository := manifest.ImageRepository(reference)
		pinned := name + ":" + tag + "@sha256:0"
		if manifest.ImageName(pinned) != name || manifest.ImageRepository(pinned) != repository {
			t.Fatalf("%q is of %q, and %q of %q", reference, repository, pinned, manifest.ImageRepository(pinned))
		}
		if again := manifest.ImageRepository(repository); again != repository {
			t.Fatalf("%q is also spelt %q", repository, again)
		}
	})
}
