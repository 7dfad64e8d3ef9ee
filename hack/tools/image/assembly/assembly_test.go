package assembly

import (
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/memory"
)

func TestEachPlatformFindsItsOwnImageAndADigestRepeats(t *testing.T) {
	store := memory.New()
	platforms := []Platform{
		{"amd64", []File{{Path: "program", Mode: 0o555, Data: []byte("one")}}},
		{"arm64", []File{{Path: "program", Mode: 0o555, Data: []byte("other")}}},
	}
	var config ocispec.ImageConfig
	first, err := Assemble(t.Context(), store, "v1", config, platforms)
	if second, again := Assemble(t.Context(), store, "v1", config, platforms); err != nil || again != nil || first.Digest != second.Digest {
		t.Fatalf("got %s and %v, then %s and %v", first.Digest, err, second.Digest, again)
	}
	found := map[string]bool{}
	for _, p := range platforms {
		manifest, err := oras.Resolve(t.Context(), store, "v1", oras.ResolveOptions{TargetPlatform: &ocispec.Platform{OS: "linux", Architecture: p.Architecture}})
		if err != nil || found[manifest.Digest.String()] {
			t.Errorf("%s gets %s and %v", p.Architecture, manifest.Digest, err)
		}
		found[manifest.Digest.String()] = true
	}
}
