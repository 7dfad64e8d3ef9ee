package main

import (
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/memory"
)

func TestEachPlatformFindsItsOwnImageAndADigestRepeats(t *testing.T) {
	store := memory.New()
	platforms := []platform{{"amd64", []file{{server, 0o555, []byte("one")}}}, {"arm64", []file{{server, 0o555, []byte("other")}}}}
	first, err := assemble(t.Context(), store, "v1", platforms)
	if second, again := assemble(t.Context(), store, "v1", platforms); err != nil || again != nil || first.Digest != second.Digest {
		t.Fatalf("got %s and %v, then %s and %v", first.Digest, err, second.Digest, again)
	}
	found := map[string]bool{}
	for _, p := range platforms {
		manifest, err := oras.Resolve(t.Context(), store, "v1", oras.ResolveOptions{TargetPlatform: &ocispec.Platform{OS: "linux", Architecture: p.architecture}})
		if err != nil || found[manifest.Digest.String()] {
			t.Errorf("%s gets %s and %v", p.architecture, manifest.Digest, err)
		}
		found[manifest.Digest.String()] = true
	}
}
