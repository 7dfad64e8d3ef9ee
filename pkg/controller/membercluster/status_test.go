package membercluster

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestStatusFollowsAMemberFromJoiningThroughRestarts(t *testing.T) {
	down := func(text string) *member.Failure {
		failure, _ := errors.AsType[*member.Failure](member.Fail(v1alpha1.ReasonUnreachable, "%s", text))
		return failure
	}
	probed := &assignment.Probed{ID: "id"}
	lost := []manifest.Owner{{Name: "lost"}}
	cluster := &v1alpha1.MemberCluster{}
	for _, step := range []struct {
		name string
		seen observation
		want string
	}{
		{"no answer", observation{failure: down("timeout")}, "Unreachable timeout, Progressing, []"},
		{"other words for the same", observation{failure: down("refused")}, "Unreachable timeout, Progressing, []"},
		{"an answer", observation{probed: probed, strays: lost}, "Connected , Progressing, []"},
		{
			"a failed search", observation{probed: probed, searched: assignment.Searched{Failure: "no"}},
			"Connected , SearchFailed, []",
		},
		{"a restart", observation{probed: probed}, "Connected , SearchFailed, []"},
		{
			"a whole search", observation{probed: probed, searched: assignment.Searched{Complete: true}, strays: lost},
			"Connected , Succeeded, [ClusterBundle/lost]",
		},
		{"another restart", observation{probed: probed}, "Connected , Succeeded, [ClusterBundle/lost]"},
		{
			"its search", observation{probed: probed, searched: assignment.Searched{Complete: true}},
			"Connected , Succeeded, []",
		},
	} {
		cluster.Status = *statusOf(cluster, step.seen)
		ready := cluster.Status.Conditions[0]
		searched := cluster.Status.Conditions[1]
		got := fmt.Sprintf("%s %s, %s, %v", ready.Reason, ready.Message, searched.Reason, cluster.Status.UnknownOwners)
		if got != step.want {
			t.Fatalf("after %s: got %q, want %q", step.name, got, step.want)
		}
	}

	// A member that joined under a release without the condition costs no write.
	meta.RemoveStatusCondition(&cluster.Status.Conditions, v1alpha1.ConditionSearched)
	seen := observation{probed: probed, searched: assignment.Searched{Complete: true}}
	if conditions := statusOf(cluster, seen).Conditions; len(conditions) != 1 {
		t.Errorf("the conditions are %+v", conditions)
	}
}
