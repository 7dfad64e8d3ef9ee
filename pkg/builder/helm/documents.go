package helm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// documentsOf returns the objects in the rendered files, and after them the hooks in the order in which they run.
func documentsOf(files map[string]string, name string) (documents []chart.Document, _ error) {
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, err
	}
	for _, m := range manifests {
		documents, err = appendDocument(documents, m.Name, m.Content, manifest.Origin{Chart: name})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(hooks, func(a, b *release.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	for _, h := range hooks {
		hook := hookOf(h)
		if len(hook.Events) == 0 {
			continue
		}
		documents, err = appendDocument(documents, h.Path, h.Manifest, manifest.Origin{Chart: name, Hook: hook})
		if err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// hookOf converts one of Helm's hooks. It leaves out the event "test", which only `helm test` brings about.
func hookOf(h *release.Hook) *manifest.Hook {
	hook := &manifest.Hook{
		Weight:         h.Weight,
		DeleteBefore:   len(h.DeletePolicies) == 0 || slices.Contains(h.DeletePolicies, release.HookBeforeHookCreation),
		DeleteIfFailed: slices.Contains(h.DeletePolicies, release.HookFailed),
	}
	for _, event := range h.Events {
		if event != release.HookTest {
			hook.Events = append(hook.Events, event.String())
		}
	}
	return hook
}

// definitionsOf returns the objects in the folders crds of a chart and of the subcharts that it uses.
func definitionsOf(c *helm.Chart, name string) (documents []chart.Document, err error) {
	for _, file := range c.CRDObjects() {
		for _, text := range splitDocuments(string(file.File.Data)) {
			origin := manifest.Origin{Chart: name, Early: true, Shared: true, Version: c.Name() + "@" + c.Metadata.Version}
			documents, err = appendDocument(documents, file.Filename, text, origin)
			if err != nil {
				return nil, err
			}
		}
	}
	// A subchart that is used under two aliases brings its CRDs twice.
	seen := map[string]bool{}
	return slices.DeleteFunc(documents, func(d chart.Document) bool {
		repeated := seen[string(d.JSON)]
		seen[string(d.JSON)] = true
		return repeated
	}), nil
}

// splitDocuments returns the YAML documents of a file, in their order.
func splitDocuments(file string) []string {
	parts := releaseutil.SplitManifests(file)
	keys := slices.Collect(maps.Keys(parts))
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = parts[key]
	}
	return texts
}

// appendDocument converts a YAML text to JSON and appends it. It adds nothing for a text that has only comments.
func appendDocument(documents []chart.Document, source, text string, origin manifest.Origin) ([]chart.Document, error) {
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("YAML parse error on %s: %w", source, err)
	}
	if string(encoded) == "null" {
		return documents, nil
	}
	if len(documents) == manifest.MaxObjects {
		return nil, fmt.Errorf("it renders more than %d objects", manifest.MaxObjects)
	}
	return append(documents, chart.Document{Source: source, JSON: encoded, Origin: origin}), nil
}

// definedAPIs returns what the CRDs among some documents add to .Capabilities.APIVersions.
func definedAPIs(documents []chart.Document) (apis []string) {
	for _, document := range documents {
		spec := gjson.GetBytes(document.JSON, "spec")
		for _, version := range spec.Get("versions.#(served==true)#.name").Array() {
			api := spec.Get("group").Str + "/" + version.Str
			apis = append(apis, api, api+"/"+spec.Get("names.kind").Str)
		}
	}
	return apis
}
