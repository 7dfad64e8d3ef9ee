package kustomize

import (
	"regexp"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// role is what a kustomization uses a file or folder for.
type role int

const (
	// asResource is for objects, or a kustomization that gives some.
	asResource role = iota
	// asPlugin is the same for objects that configure a generator, transformer or validator.
	asPlugin
	// asYAML is for any other YAML, such as a patch.
	asYAML
	// asData and asSecret are for the input of a generator, which is taken byte for byte.
	asData
	asSecret
)

// reference is an entry of a kustomization that names a path.
type reference struct {
	// entry is the text as it stands in the file, and path the part of it that is a path.
	entry, path string
	role        role
}

type references []reference

func (r *references) add(as role, paths ...string) {
	for _, path := range paths {
		if path != "" {
			*r = append(*r, reference{entry: path, path: path, role: as})
		}
	}
}

// addSources adds the files of a generator, each of which may have a key before it.
func (r *references) addSources(as role, sources types.KvPairSources) {
	for _, entry := range sources.FileSources {
		path := entry
		if _, afterKey, hasKey := strings.Cut(entry, "="); hasKey {
			path = afterKey
		}
		*r = append(*r, reference{entry: entry, path: path, role: as})
	}
	r.add(as, sources.EnvSources...)
}

// referencesOf lists all paths in a kustomization. members is the role of its own resources.
func referencesOf(k *types.Kustomization, members role) references {
	var all references
	all.add(members, k.Resources...)
	all.add(members, k.Components...)
	all.add(asPlugin, k.Generators...)
	all.add(asPlugin, k.Transformers...)
	all.add(asPlugin, k.Validators...)
	all.add(asYAML, k.Configurations...)
	all.add(asYAML, k.Crds...)
	all.add(asYAML, k.OpenAPI["path"])
	for _, patch := range k.Patches {
		all.add(asYAML, patch.Path)
	}
	//nolint:staticcheck // Repositories still use the older fields.
	for _, patch := range k.PatchesJson6902 {
		all.add(asYAML, patch.Path)
	}
	//nolint:staticcheck // Repositories still use the older fields.
	for _, patch := range k.PatchesStrategicMerge {
		all.add(asYAML, string(patch))
	}
	for _, replacement := range k.Replacements {
		all.add(asYAML, replacement.Path)
	}
	for _, generator := range k.ConfigMapGenerator {
		all.addSources(asData, generator.KvPairSources)
	}
	for _, generator := range k.SecretGenerator {
		all.addSources(asSecret, generator.KvPairSources)
	}
	return all
}

// referencesOfPlugin lists the paths in the configuration of a plugin that is built in.
func referencesOfPlugin(configuration map[string]any) references {
	var all references
	sources := types.KvPairSources{
		FileSources: textsOf(configuration["files"]),
		EnvSources:  textsOf(configuration["envs"]),
	}
	switch manifest.Text(configuration, "kind") {
	case "ConfigMapGenerator":
		all.addSources(asData, sources)
	case "SecretGenerator":
		all.addSources(asSecret, sources)
	}
	all.add(asYAML, manifest.Text(configuration, "path"), manifest.Text(configuration, "targetFilePath"))
	all.add(asYAML, textsOf(configuration["paths"])...)
	for _, replacement := range manifest.Maps(configuration, "replacements") {
		all.add(asYAML, manifest.Text(replacement, "path"))
	}
	return all
}

func textsOf(list any) []string {
	var texts []string
	items, _ := list.([]any)
	for _, item := range items {
		if text, isText := item.(string); isText {
			texts = append(texts, text)
		}
	}
	return texts
}

var (
	// address is what kustomize would download or clone, wherever it stands.
	address = regexp.MustCompile(`(?i)^(https?:|git::|[a-z][a-z0-9+.-]*://)`)
	// shortAddress is what it would clone where a folder may stand, even if there is a folder of that name.
	shortAddress = regexp.MustCompile(`(?i)^([a-z][a-z0-9-]*@.*[/:]|github\.com[/:])`)
)

func (r reference) mayBeFolder() bool { return r.role == asResource || r.role == asPlugin }

func (r reference) isRemote() bool {
	return address.MatchString(r.path) || (r.mayBeFolder() && shortAddress.MatchString(r.path))
}

// isInline reports whether the entry is itself a patch or a configuration, which some fields allow in place of a path.
func (r reference) isInline() bool {
	mayBeInline := r.role == asPlugin || r.role == asYAML
	return mayBeInline && (strings.ContainsAny(r.path, "\n{") || strings.Contains(r.path, ": "))
}
