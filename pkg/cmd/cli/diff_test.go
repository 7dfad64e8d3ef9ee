package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestDiffAsksForTheMembersThatOnePreviewLeavesOut(t *testing.T) {
	const members, examined = 130, 100
	for name, test := range map[string]struct {
		last v1alpha1.ClusterPreview
		want error
	}{
		"alike":     {want: nil},
		"different": {v1alpha1.ClusterPreview{Objects: []v1alpha1.ObjectPreview{{Action: v1alpha1.ActionPrune}}}, errDifferent},
		"down":      {v1alpha1.ClusterPreview{Error: "down"}, errors.New("1 member could not be examined:\n" + listed([]string{"m130: down"}))},
		"truncated": {want: errors.New("the answer is incomplete, so there may be differences")},
	} {
		var requests atomic.Int32
		preview, err := wholePreview(t.Context(), "", func(_ context.Context, member string) (*v1alpha1.Preview, error) {
			requests.Add(1)
			answer := &v1alpha1.Preview{Truncated: name == "truncated" && member == "m130"}
			for i := 1; i <= members; i++ {
				var cluster v1alpha1.ClusterPreview
				if member == "" && i > examined {
					cluster.Error = "not examined"
				} else if i == members {
					cluster = test.last
				}
				if cluster.Name, cluster.Change = fmt.Sprint("m", i), v1alpha1.PlacementKeep; member == "" || member == cluster.Name {
					answer.Clusters = append(answer.Clusters, cluster)
				}
			}
			return answer, nil
		})
		if err == nil {
			err = newEnv(programName, genericiooptions.NewTestIOStreamsDiscard()).showDiff(preview, "")
		}
		if fmt.Sprint(err) != fmt.Sprint(test.want) || requests.Load() != 1+members-examined {
			t.Errorf("%s: got %v after %d requests, want %v", name, err, requests.Load(), test.want)
		}
	}
}
