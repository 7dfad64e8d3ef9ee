package kustomize

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

// FileNames returns the names that the file of a kustomization may have.
func FileNames() []string { return konfig.RecognizedKustomizationFileNames() }

// Build gives a reader the objects of a kustomization in a repository, with no plugin and nothing from outside it.
// Paths are those within the repository, and the system must say fs.ErrNotExist of one that is not there.
func Build(system files.System, folder string, reader *files.Reader) error {
	s := newSurvey(system)
	top := s.visitFolder(files.Position{File: folder}, system.RealPath(folder), asResource)
	if len(s.problems) > 0 {
		return errors.Join(s.problems...)
	}
	if s.objects > manifest.MaxObjects {
		return top.Errorf("has more than %d objects, which is the most that a Bundle holds", manifest.MaxObjects)
	}
	if s.hasSchema {
		// The library keeps a schema for the life of the process, and mixes it with those that it has seen before.
		openapi.ResetOpenAPI()
		defer openapi.ResetOpenAPI()
	}
	mounted := &mount{system: system, texts: s.texts}
	built, err := runSafely(mounted, path.Join(mountPoint, folder))
	if mounted.refusal != nil {
		return mounted.refusal
	}
	if err != nil {
		return s.explain(err, top)
	}
	for _, resource := range built.Resources() {
		description := resource.GetKind() + " " + resource.GetName()
		at, isKnown := s.definitions[description]
		if !isKnown {
			at = top
		}
		var content map[string]any
		text, err := resource.MarshalJSON()
		if err == nil {
			err = kubejson.Unmarshal(text, &content)
		}
		if err != nil {
			return s.explain(fmt.Errorf("%s: %w", description, err), at)
		}
		reader.AddBuilt(at, description+", as kustomize builds it", content)
	}
	return nil
}

// runSafely turns a panic into an error. The library has some for malformed input, which is no fault of the server.
func runSafely(mounted *mount, folder string) (built resmap.ResMap, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it cannot handle this input: %v", cause)
		}
	}()
	// By default the library does not sort, which saves much time. The caller sorts the objects itself.
	return krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(mounted, folder)
}

var (
	// detour is what kustomize says of its attempts to read a folder as a file, and a file as a folder.
	detour = regexp.MustCompile(`accumulating resources: |accumulation err='(.*?must resolve to a file': )?` +
		`|': must build at directory: .*file is not directory`)
	// innerFolder is how kustomize names the base or component in which it failed.
	innerFolder = regexp.MustCompile(`(?:recursed accumulation of|couldn't make target for) path '([^']*)': `)
	// quotation is how kustomize quotes a whole configuration, patch, object or list of literals.
	// Each may hold a secret.
	quotation = regexp.MustCompile("(?s)`\n.*`" + `|\[patch: ".*"\]|map\[.*\]|\{".*\}|literal sources \[.*`)
)

// explain gives an error of kustomize the position of the innermost kustomization that it names, and takes out of it
// what may be secret.
func (s *survey) explain(err error, at files.Position) error {
	text := strings.ReplaceAll(err.Error(), mountPoint+"/", "")
	text = detour.ReplaceAllString(text, "")
	for _, match := range innerFolder.FindAllStringSubmatch(text, -1) {
		if inner, isKnown := s.kustomizations[match[1]]; isKnown {
			at = inner
		}
	}
	text = innerFolder.ReplaceAllString(text, "")
	text = quotation.ReplaceAllString(text, message.Hidden)
	return at.Errorf("kustomize: %s", message.Conceal(text, s.secrets...))
}
