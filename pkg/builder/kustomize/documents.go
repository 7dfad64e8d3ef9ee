package kustomize

import (
	"errors"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func (s *survey) visitInline(at files.Position, named reference) {
	if err := files.CheckAliases(at.File, []byte(named.entry)); err != nil {
		s.refuse(at, "%w", errors.Unwrap(err))
		return
	}
	// Kustomize itself refuses what does not parse.
	documents, _ := files.Parse(at.File, []byte(named.entry))
	s.secrets = append(s.secrets, named.entry)
	for _, document := range documents {
		s.visitDocument(at, document, named.role)
	}
}

func (s *survey) visitFile(file string, as role) {
	if as == asData || as == asSecret {
		data, err := files.ReadFile(s.system, file)
		if !s.failed(err) && as == asSecret {
			s.noteAssignments(strings.Split(string(data), "\n"))
		}
		return
	}
	documents, err := s.readYAML(file)
	if s.failed(err) {
		return
	}
	for _, document := range documents {
		s.visitDocument(files.Position{File: file, Line: document.Line}, document, as)
	}
}

// readYAML returns the documents of a file that is sound, and keeps its text for kustomize.
func (s *survey) readYAML(file string) ([]files.Document, error) {
	data, err := files.ReadFile(s.system, file)
	if err != nil {
		return nil, err
	}
	documents, err := files.Parse(file, data)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		if err := files.CheckForKustomize(file, document); err != nil {
			return nil, err
		}
	}
	s.texts[s.system.RealPath(file)], err = files.DecodeText(file, data)
	return documents, err
}

func (s *survey) visitDocument(at files.Position, document files.Document, as role) {
	// Kustomize reads some documents that kubectl does not, so one that gives no map here is left to it.
	value, err := document.Value()
	content, _ := value.(map[string]any)
	kind := manifest.Text(content, "kind")
	if kind == manifest.Secret.Kind {
		s.secrets = append(s.secrets, content["data"], content["stringData"])
	}
	isEmpty := len(document.Content) == 0 && document.Kind != yaml.ScalarNode
	if err != nil || as == asYAML || isEmpty || strings.HasSuffix(kind, "List") {
		return
	}
	name := manifest.Map(content, "metadata")["name"]
	switch {
	case kind == "" || name == nil:
		s.refuse(at, "expected a Kubernetes object, with apiVersion, kind and metadata.name")
	case as == asResource:
		s.objects++
		s.definitions[kind+" "+manifest.Text(content, "metadata", "name")] = at
	case manifest.Text(content, "apiVersion") != konfig.BuiltinPluginApiVersion:
		s.refuse(at, "%s is a plugin, and only those that are built into kustomize can run", kind)
	default:
		s.noteAssignments(textsOf(content["literals"]))
		for _, named := range referencesOfPlugin(content) {
			s.visitFromPlugin(at, named)
		}
	}
}

// visitFromPlugin surveys a path in a plugin's configuration. It counts from the kustomization that runs the plugin,
// which need not be the one that lists it. So each is tried, and faults are left for the mount to report.
func (s *survey) visitFromPlugin(at files.Position, named reference) {
	if named.isRemote() || named.isInline() {
		s.visit(at, named)
		return
	}
	for _, folder := range s.within {
		data, err := files.ReadFile(s.system, path.Join(folder, named.path))
		if err == nil && named.role == asSecret {
			s.noteAssignments(strings.Split(string(data), "\n"))
		}
	}
}

// noteAssignments notes the lines of a secret as secrets, and the value in each that has the form KEY=VALUE.
func (s *survey) noteAssignments(lines []string) {
	for _, line := range lines {
		_, value, _ := strings.Cut(line, "=")
		s.secrets = append(s.secrets, line, value)
	}
}
