package bundle

import (
	"context"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/readers"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestNotesAreOnlyForThoseWhoSeeTheSpecUnmasked(t *testing.T) {
	for right, want := range map[string]int{"get bundles": 0, "patch bundles": 1, "get secrets": 1} {
		allow := func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
			if a.GetVerb()+" "+a.GetResource() == right {
				return authorizer.DecisionAllow, "", nil
			}
			return authorizer.DecisionNoOpinion, "", nil
		}
		p := &preview{mask: readers.Mask{Authorizer: authorizer.AuthorizerFunc(allow), Resource: "bundles"}}
		result := &v1alpha1.Preview{Clusters: []v1alpha1.ClusterPreview{{Notes: []v1alpha1.ChartNotes{{Text: "hunter2"}}}}}
		p.maskNotes(request.WithUser(t.Context(), &user.DefaultInfo{Name: "reader"}), result)
		if got := result.Clusters[0].Notes; len(got) != want {
			t.Errorf("the right to %s gives %v", right, got)
		}
	}
}
