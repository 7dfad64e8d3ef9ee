package template

import (
	"context"
	"errors"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A generator is a part of a revision that yields objects for a member. The controller cannot know those objects,
// so the member's worker runs the generators, and gives the template their outputs. A chart is one generator.
type generator interface {
	// name is that of its entry in the content.
	name() string
	// chooser says which members get its objects.
	chooser() Chooser
	// task does the computing for a member, and returns the rest of the work, which may have to wait.
	// v is nil for no member in particular, and own is nil if the template is the same for all members.
	task(meter *budget.Meter, v *variables, own *Own) (Task, error)
	// size estimates the memory that the generator takes, beyond the content that it points into.
	size() int
}

// Task is what one generator has to do for one member.
type Task interface {
	Run(ctx context.Context, render ChartRenderer) (Output, error)
}

// idleTask is that of a generator which does not choose the member. Its empty output says that it has been asked.
type idleTask struct{ from string }

// Run yields nothing.
func (t idleTask) Run(context.Context, ChartRenderer) (Output, error) {
	return Output{From: t.from}, nil
}

// ChartRenderer renders a chart for the member that a task is run for. Its results are as in Output.
type ChartRenderer func(ctx context.Context, in *ChartInput) (documents, shown []chart.Document, err error)

// Output is what one generator has yielded.
type Output struct {
	// From names the generator in messages.
	From string
	// Namespace is that of the objects which name none.
	Namespace string
	Documents []chart.Document
	// Shown are the documents with stand-ins for all that is secret. It is nil if they cannot be had.
	Shown []chart.Document
}

// Artifact is one that a revision lists, with the way to its bytes.
type Artifact struct {
	v1alpha1.Artifact
	// Read is for a chart, and Data for any other kind.
	Read func(context.Context) ([]byte, error)
	Data []byte
	// Places has the file and line of each object of a folder, if those are known.
	Places []string
}

func (in *Input) artifact(kind v1alpha1.ArtifactKind, name string) (Artifact, error) {
	for _, a := range in.Artifacts {
		if a.Kind == kind && a.Name == name {
			return a, nil
		}
	}
	return Artifact{}, errors.New("the revision has no artifact for it")
}

// Generates reports whether some content has generators, and so more objects than it lists.
func Generates(content *v1alpha1.Content) bool { return len(content.Charts) > 0 }

// generators is the part of a template that makes the generators' tasks, and takes in their outputs.
type generators struct {
	all []generator
	keptInput
	bound boundTemplates
	// generic is the template with what is generated for no member in particular, if that was asked for.
	generic *Template
}

// compileGenerators returns nil if there are none. It must be called before the host objects are consumed.
func compileGenerators(in Input) (*generators, error) {
	if !Generates(in.Content) {
		return nil, nil
	}
	kept, err := keepInput(in)
	if err != nil {
		return nil, err
	}
	g := &generators{keptInput: kept}
	expressions := expressionSet{meter: in.Meter}
	for i := range in.Content.Charts {
		compiled, err := compileChart(&in, i, &expressions)
		if err != nil {
			return nil, fmt.Errorf("chart %s: %w", in.Content.Charts[i].Name, err)
		}
		g.all = append(g.all, compiled)
	}
	return g, nil
}

// HasGenerators reports whether the template has some. It can then be rendered only after With.
func (t *Template) HasGenerators() bool { return t.generators != nil }

// Tasks returns that of each generator, for a member or, with nil, for none in particular.
func (t *Template) Tasks(meter *budget.Meter, member *Member) ([]Task, error) {
	if t.generators == nil {
		return nil, nil
	}
	var v *variables
	if member != nil {
		v = &variables{member: *member, work: &work{meter: meter}}
	}
	var tasks []Task
	for _, g := range t.generators.all {
		task, err := t.taskOf(meter, g, v)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

func (t *Template) taskOf(meter *budget.Meter, g generator, v *variables) (Task, error) {
	if v == nil {
		return g.task(meter, nil, nil)
	}
	chosen, err := g.chooser().Chooses(meter, v.member)
	if err != nil {
		return nil, err
	}
	if !chosen {
		return idleTask{from: g.name()}, nil
	}
	return g.task(meter, v, t.own)
}

// RunTasks runs tasks in order, until one fails.
func RunTasks(ctx context.Context, tasks []Task, render ChartRenderer) ([]Output, error) {
	var outputs []Output
	for _, task := range tasks {
		output, err := task.Run(ctx, render)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, output)
	}
	return outputs, nil
}

// size estimates the memory that the generators take. g may be nil.
func (g *generators) size() (bytes int) {
	if g == nil {
		return 0
	}
	bytes = g.keptSize()
	for _, one := range g.all {
		bytes += one.size()
	}
	if g.generic != nil {
		bytes += g.generic.Size()
	}
	return bytes
}
