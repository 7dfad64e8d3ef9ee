// Package build turns a path of a repository into what a Bundle takes from it: the objects of a folder, the archive
// of a chart, or a file of values. Run is a pure function, for the confined child process. Complete calls it until it
// has all that it asks for.
package build

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

// maxMessages bounds the faults of a result, and its warnings.
const maxMessages = 20

// Kind is what a build makes.
type Kind string

const (
	// Folder gives objects: canonical JSON, one to a line, in the order of their identities.
	Folder Kind = "folder"
	// Chart gives the archive of a chart with its dependencies.
	Chart Kind = "chart"
	// Values gives a JSON object.
	Values Kind = "values"
)

// Target says what to build.
type Target struct {
	Kind Kind
	// Path is within the repository. CleanPath says which are valid.
	Path string
	// Exclude has patterns for what is left out of a Folder. CheckPattern says which are valid.
	Exclude []string
}

// Dependency is an exact version of a chart in a repository.
type Dependency struct{ Repository, Name, Version string }

// Job is all that a build depends on. It can be encoded with gob.
type Job struct {
	Target Target
	// Files is the top folder of an excerpt, and Tree the ID of the tree that it is cut from.
	Files *tree.Part
	Tree  tree.ID
	// Charts has the archives of dependencies.
	Charts map[Dependency][]byte
}

// Result is what came of a job. It can be encoded with gob.
type Result struct {
	// NeedsPaths and NeedsCharts are what the job lacked. If either has an entry, no other field is set.
	NeedsPaths  []string
	NeedsCharts []Dependency

	// Reads are all that the rest depends on in the repository, also if the build failed.
	Reads []tree.Read
	// Faults, if there are any, are why there is no Data.
	Faults Faults
	// Data has the same bytes for the same content. For a Folder, that is whichever files the objects stand in.
	Data []byte
	// Positions says where each object of a Folder stands.
	Positions []files.Position
	// Warnings name what was left out.
	Warnings []string
}

// Fault is something wrong with the files. It lasts until they change.
type Fault struct {
	Position files.Position
	// Message is one line that is safe to show.
	Message string
}

// Faults are those of one build.
type Faults []Fault

// Error returns "file:line: message" for each fault, on one line.
func (f Faults) Error() string {
	var texts []string
	for _, fault := range f {
		texts = append(texts, message.Clean(fault.Position.String())+": "+fault.Message)
	}
	return strings.Join(texts, "; ")
}

// CleanPath returns the one spelling of a path within a repository. That of the top folder is ".".
func CleanPath(text string) (string, error) {
	cleaned := path.Clean(strings.TrimLeft(text, "/"))
	if !fs.ValidPath(cleaned) {
		return "", errors.New("must be a path within the repository")
	}
	return cleaned, nil
}

// Run builds a target. It needs no file, socket or clock, and must be called where it can have none: see the package
// kustomize. That process must limit its time and memory too, and do one job at a time.
func Run(job Job) Result {
	v := newView(job.Files)
	var result Result
	err := runTarget(job, v, &result)
	if len(v.needs)+len(result.NeedsCharts) > 0 {
		return Result{NeedsPaths: v.neededPaths(), NeedsCharts: result.NeedsCharts}
	}
	if err != nil {
		faults := faultsOf(err, job.Target.Path)
		result = Result{Faults: faults[:min(len(faults), maxMessages)]}
	}
	result.Reads = v.allReads()
	return result
}

func runTarget(job Job, v *view, result *Result) error {
	at, err := CleanPath(job.Target.Path)
	if err != nil {
		return err
	}
	switch job.Target.Kind {
	case Folder:
		return buildFolder(v, at, job.Target.Exclude, result)
	case Chart:
		return buildChart(v, at, job.Charts, result)
	case Values:
		return buildValues(v, at, result)
	}
	return errors.New("nothing of that kind can be built")
}

// faultsOf takes apart an error that joins several. One that has no position is given the target's path.
func faultsOf(err error, target string) Faults {
	if joined, isJoined := err.(interface{ Unwrap() []error }); isJoined {
		var faults Faults
		for _, each := range joined.Unwrap() {
			faults = append(faults, faultsOf(each, target)...)
		}
		return faults
	}
	at := files.Position{File: target}
	if positioned, ok := errors.AsType[*files.Error](err); ok {
		at = positioned.Position
		err = positioned.Err
	}
	return Faults{{Position: at, Message: message.Shorten(err.Error())}}
}
