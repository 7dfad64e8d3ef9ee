package plan

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// This file finds out where objects of a custom kind keep their replicas.

// maxAsked is how many members are asked about a kind before it counts as unknown.
const maxAsked = 5

// scalePaths asks members about the kinds whose scale subresource the template cannot know.
func (d *decision) scalePaths(template *template.Template) (map[schema.GroupKind]manifest.Pointer, error) {
	var kinds []schema.GroupKind
	if len(d.spec.Replicas) > 0 {
		kinds = template.Targets(d.spec.Replicas)
	}
	// A member with a gate may keep shares for which there is no rule any more.
	for _, m := range d.members {
		for i := 0; m.gate != nil && i < len(m.was.Replicas); i++ {
			kind := manifest.ID(m.was.Replicas[i].ObjectReference).GroupKind()
			if !template.KnowsScale(kind) && !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	if len(kinds) == 0 {
		return nil, nil
	}
	scale := map[schema.GroupKind]manifest.Pointer{}
	for _, kind := range kinds {
		path, err := d.scalePath(kind)
		if err != nil {
			return nil, fmt.Errorf("finding the scale subresource of %s: %w", kind, err)
		}
		if path != nil {
			scale[kind] = path
		}
	}
	return scale, nil
}

// scalePath takes the word of the first Ready member that can tell.
func (d *decision) scalePath(kind schema.GroupKind) (manifest.Pointer, error) {
	asked, failure := 0, "no member is Ready to ask"
	for _, m := range d.members {
		if !m.Member.Ready || asked == maxAsked {
			continue
		}
		asked++
		question := assignment.Question{Member: m.Member.Name, ScaleOf: kind}
		answer, ok := d.answer(question)
		if !ok {
			return nil, &Wait{For: m.Member.Name + " to answer", Questions: []assignment.Question{question}}
		}
		if answer.Failure == "" {
			return answer.ScalePath, nil
		}
		failure = answer.Failure
	}
	return nil, errors.New(failure)
}

// answer looks up what a member has replied, and notes that the decision rests on it.
func (d *decision) answer(question assignment.Question) (assignment.Answer, bool) {
	answer, ok := d.Answers[question]
	if ok {
		d.plan.Questions = append(d.plan.Questions, question)
	}
	return answer, ok
}
