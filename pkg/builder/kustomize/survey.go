package kustomize

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

// maxNesting bounds how many kustomizations may lie within one another.
const maxNesting = 24

// survey goes through all that a kustomization names, before kustomize does. It finds the faults for which kustomize
// gives no line, and what kustomize must not be allowed to do. It goes on after a problem, so that one survey asks
// the system for as many files as it can.
type survey struct {
	system   files.System
	problems []error
	// visited has real paths, and within has the folders of the kustomizations that are being visited.
	visited map[visit]bool
	within  []string

	// texts has the files that are YAML, decoded.
	texts map[string][]byte
	// kustomizations has the position of the kustomization in a folder.
	kustomizations map[string]files.Position
	// definitions has the position of an object, by its kind and name with a space between them.
	definitions map[string]files.Position
	objects     int
	// hasSchema is true if a kustomization chooses its own OpenAPI schema.
	hasSchema bool
	// secrets are values that no message may quote.
	secrets []any
}

type visit struct {
	path string
	role role
}

func newSurvey(system files.System) *survey {
	return &survey{
		system:         system,
		visited:        map[visit]bool{},
		texts:          map[string][]byte{},
		kustomizations: map[string]files.Position{},
		definitions:    map[string]files.Position{},
	}
}

// failed notes an error, and reports whether there is one.
func (s *survey) failed(err error) bool {
	if err != nil {
		s.problems = append(s.problems, err)
	}
	return err != nil
}

func (s *survey) refuse(at files.Position, format string, args ...any) {
	s.problems = append(s.problems, at.Errorf(format, args...))
}

// visitFolder surveys the kustomization in a folder, and returns its position. from is where the folder is named.
func (s *survey) visitFolder(from files.Position, folder string, members role) files.Position {
	file, err := s.findKustomization(from, folder)
	if s.failed(err) {
		return from
	}
	documents, err := s.readYAML(file)
	if s.failed(err) {
		return from
	}
	if len(documents) != 1 {
		s.refuse(files.Position{File: file}, "a kustomization must be one document, and this has %d", len(documents))
		return from
	}
	at := files.Position{File: file, Line: documents[0].Line}
	s.kustomizations[folder] = at
	lines := linesOf(documents[0].Node, map[string]int{})

	var k types.Kustomization
	if err := k.Unmarshal(s.texts[s.system.RealPath(file)]); err != nil {
		// The library names an unknown field in quotes.
		_, field, _ := strings.Cut(strings.TrimSuffix(err.Error(), `"`), `unknown field "`)
		s.refuse(near(at, lines, field), "%w", err)
		return at
	}
	k.FixKustomization()
	s.hasSchema = s.hasSchema || len(k.OpenAPI) > 0
	if len(k.HelmCharts) > 0 {
		s.refuse(near(at, lines, "helmCharts"), "kustomize may not run Helm here; use the Bundle's charts")
	}
	for _, generator := range k.SecretGenerator {
		s.noteAssignments(generator.LiteralSources)
		s.checkLiterals(at, lines, generator.LiteralSources)
	}
	for _, generator := range k.ConfigMapGenerator {
		s.checkLiterals(at, lines, generator.LiteralSources)
	}
	s.within = append(s.within, folder)
	for _, named := range referencesOf(&k, members) {
		s.visit(near(at, lines, named.entry), named)
	}
	s.within = s.within[:len(s.within)-1]
	return at
}

// checkLiterals refuses one that has no key. Kustomize would quote all of them.
func (s *survey) checkLiterals(document files.Position, lines map[string]int, literals []string) {
	for _, literal := range literals {
		if strings.Index(literal, "=") < 1 {
			s.refuse(near(document, lines, literal), "a literal must have the form KEY=VALUE")
		}
	}
}

func (s *survey) findKustomization(from files.Position, folder string) (string, error) {
	var found []string
	for _, name := range FileNames() {
		file := path.Join(folder, name)
		_, err := s.system.Mode(file)
		if err == nil {
			found = append(found, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if len(found) == 0 {
		return "", from.Errorf("the folder %s has no kustomization.yaml", folder)
	}
	if len(found) > 1 {
		return "", files.Position{File: found[1]}.Errorf("its folder also has %s; remove one", path.Base(found[0]))
	}
	return found[0], nil
}

// linesOf adds the first line on which each key and value stands.
func linesOf(node *yaml.Node, lines map[string]int) map[string]int {
	if node.Kind == yaml.ScalarNode && lines[node.Value] == 0 {
		lines[node.Value] = node.Line
	}
	for _, child := range node.Content {
		linesOf(child, lines)
	}
	return lines
}

// near returns the position of a text within a document, or else that of the document.
func near(document files.Position, lines map[string]int, text string) files.Position {
	if text != "" && lines[text] > 0 {
		document.Line = lines[text]
	}
	return document
}

// visit surveys what the innermost kustomization names at a position.
func (s *survey) visit(at files.Position, named reference) {
	folder := s.within[len(s.within)-1]
	target := path.Join(folder, named.path)
	switch {
	case named.isRemote():
		// The address is not quoted, because it may hold a token.
		s.refuse(at, "a kustomization may name nothing remote; copy that into the repository, or make it a source")
		return
	case named.isInline():
		s.visitInline(at, named)
		return
	case path.IsAbs(named.path) || !fs.ValidPath(target):
		s.refuse(at, "%s is outside the repository", named.path)
		return
	}
	mode, err := s.system.Mode(target)
	if errors.Is(err, fs.ErrNotExist) {
		s.refuse(at, "%s is not in the repository", target)
		return
	}
	if s.failed(err) {
		return
	}
	target = s.system.RealPath(target)
	isBelow := folder == "." || strings.HasPrefix(target, folder+"/")
	switch {
	case mode.IsDir() && !named.mayBeFolder():
		s.refuse(at, "%s is a folder, and must be a file", target)
	case mode.IsDir() && slices.Contains(s.within, target):
		s.refuse(at, "the kustomization in %s includes itself", target)
	case mode.IsDir() && len(s.within) >= maxNesting:
		s.refuse(at, "more than %d kustomizations lie within one another", maxNesting)
	case !mode.IsDir() && !isBelow:
		s.refuse(at, "kustomize reads no file outside the folder of its kustomization, and %s is", target)
	case s.visited[visit{target, named.role}]:
	case mode.IsDir():
		s.visited[visit{target, named.role}] = true
		s.visitFolder(at, target, named.role)
	default:
		s.visited[visit{target, named.role}] = true
		s.visitFile(target, named.role)
	}
}
