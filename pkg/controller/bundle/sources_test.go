package bundle

import (
	"errors"
	"fmt"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAPromoterCannotApproveHoweverManyAuthorsCameBefore(t *testing.T) {
	b := &v1alpha1.Bundle{}
	for range history.MaxAuthors {
		b.Generation++
		author := v1alpha1.Author{User: fmt.Sprint("user", b.Generation), Revision: 1, Generation: b.Generation}
		b.Status.Authors = history.WithAuthors(b.Status.Authors, author)
	}
	step := artifact.Step{Taken: []int{0}, Promoted: &v1alpha1.PromotionRecord{User: "pat"}}
	step.Status.Revision = 2
	b.Status.Authors = authorsAfter(b, step)
	err := plan.CheckNotAuthor(&b.Status, &v1alpha1.ClusterStatus{Revision: 1}, "pat", 2)
	if !errors.Is(err, plan.ErrOwnChange) {
		t.Errorf("the answer is %v", err)
	}
}
