package assignment

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
)

// Question asks for something that a decision needs and only a member knows.
type Question struct {
	Member string
	// ScaleOf asks where objects of this kind keep their replicas. If it is
	// empty, the question is what the member's nodes offer and its pods request.
	ScaleOf schema.GroupKind
}

// Answer reports what a member replied to a Question.
type Answer struct {
	Question Question
	// ScalePath is nil for a kind that does not scale.
	ScalePath manifest.Pointer
	Usage     *placement.Usage
	// Failure, if set, is why there is no reply.
	Failure string
}
