package repository

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"oras.land/oras-go/v2/content"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

func wantFault(t *testing.T, err error, text string) {
	t.Helper()
	if _, isFault := errors.AsType[*checkout.Fault](err); !isFault || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a fault with %q", err, text)
	}
}

func TestAnArtifactIsFoundByTagDigestOrRange(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// A fleet with no clusters only gives the registry its folder and port.
	empty := &fleet.Fleet{Dir: t.TempDir()}
	defer empty.Close()
	server, err := empty.StartRegistry(t.Context())
	check(err)
	digests := map[string]string{}
	for _, tag := range []string{"latest", "1.9.0", "1.10.0_build.1", "1.11.0-rc.1"} {
		digests[tag], err = sources.PushArtifact(t.Context(), server, "shop/web", tag, sources.Files{"./deploy/a": tag})
		check(err)
	}
	secret, err := sources.RegistrySecret(server)
	check(err)
	access := sources.Access(t, "oci://"+server.Address+"/shop/web", secret)
	registry, err := OpenRegistry(access, checkout.DefaultOptions())
	check(err)

	for ref, tag := range map[checkout.Ref]string{
		{}:                         "latest",
		{Tag: "1.10.0+build.1"}:    "1.10.0_build.1",
		{Version: "1.x"}:           "1.10.0_build.1",
		{Version: ">=1.0.0-0"}:     "1.11.0-rc.1",
		{Digest: digests["1.9.0"]}: "1.9.0",
	} {
		target, err := registry.Resolve(t.Context(), ref)
		check(err)
		fetched, err := registry.Fetch(t.Context(), target, nil)
		check(err)
		text, err := fetched.Tree.Find("deploy/a").Content.Bytes()
		if err != nil || string(text) != tag || fetched.ID != digests[tag] || fetched.Subject != tag {
			t.Errorf("%+v: got %+v with %q, %v", ref, fetched, text, err)
		}
	}
	for ref, want := range map[checkout.Ref]string{
		{Tag: "gone"}:    "does not have the tag gone",
		{Tag: "a b"}:     "a name that a registry does not allow",
		{Version: "^2"}:  "no tag is a version in the range",
		{Branch: "main"}: "no branches",
	} {
		_, err := registry.Resolve(t.Context(), ref)
		wantFault(t, err, want)
	}

	access.Secret["password"] = []byte("wrong")
	registry, err = OpenRegistry(access, checkout.DefaultOptions())
	check(err)
	_, err = registry.Resolve(t.Context(), checkout.Ref{})
	if err == nil || !strings.Contains(err.Error(), "401 Unauthorized to the credentials of Integration source") {
		t.Errorf("with a wrong password: %v", err)
	}
}

func TestABadLayerGivesNoTree(t *testing.T) {
	limits := checkout.Limits{Unpacked: 1 << 20, Memory: 1 << 20, File: 10, Entries: 4, Depth: 3}
	unpack := func(served, named []byte) (*tree.Node, error) {
		return unpackLayer(bytes.NewReader(served), content.NewDescriptorFromBytes(fluxLayer, named), limits)
	}
	for want, files := range map[string]charttest.Files{
		"leads outside it":         {"../a": ""},
		"both a file and a folder": {"a": "", "a/b": ""},
		"is there twice":           {"a": "", "./a": ""},
		"more than 3 deep":         {"a/b/c/d": ""},
		"more than 4 files":        {"a/b/c": "", "d/e": ""},
		"unpacks to more than 1":   {"a": strings.Repeat("a", 2<<20)},
	} {
		archive := charttest.Pack(files)
		_, err := unpack(archive, archive)
		wantFault(t, err, want)
	}

	sound := charttest.Pack(charttest.Files{"large": "more than ten bytes", "small": "a"})
	top, err := unpack(sound, sound)
	if err != nil || top.Find("large").Kind != tree.Oversized || top.Find("small").Kind != tree.File {
		t.Errorf("got %+v, %v", top, err)
	}
	for i := range sound {
		_, err := unpack(sound[:i], sound)
		wantFault(t, err, "cut short")
	}
	_, err = unpack(sound, make([]byte, len(sound)))
	wantFault(t, err, "another layer than its manifest names")
}
