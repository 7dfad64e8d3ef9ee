package plan

import (
	"fmt"
	"slices"
	"testing"
)

func TestTwoWorkloadsOfABundleAreNotPlacedInTheSameRoom(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 8, "own:10", "cloud:20")
	w.addWorkload()
	var claims []string
	for _, claim := range w.decide().Claims {
		claims = append(claims, fmt.Sprint(claim.Answer.Question.Member, " ", claim.Workload.Name, " ", claim.Replicas))
	}
	if want := []string{"m0 a 8", "m0 b 2", "m1 b 6"}; !slices.Equal(claims, want) {
		t.Errorf("the claims are %q, want %q", claims, want)
	}
	if again := w.decide().Claims; len(again) > 0 {
		t.Errorf("a decision that moves nothing has the claims %v", again)
	}
}
