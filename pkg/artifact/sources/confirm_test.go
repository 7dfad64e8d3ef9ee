package sources

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	gittest "github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// tagged is a repository in which each tag has a commit of the same name.
type tagged struct {
	checkout.Remote
	tags []string
}

func (r tagged) Resolve(_ context.Context, ref checkout.Ref) (checkout.Target, error) {
	highest, err := checkout.NewHighest(ref.Version)
	if err != nil {
		return checkout.Target{}, err
	}
	for _, tag := range r.tags {
		highest.Offer(tag)
	}
	tag, err := highest.Tag()
	return checkout.Target{ID: tag, Name: tag}, err
}

func TestAPromotedCommitHasATagInTheRangeAndNotBelowTheFloor(t *testing.T) {
	remote := tagged{tags: []string{"1.1.0", "1.2.0", "1.3.0", "2.0.0"}}
	for _, c := range []struct {
		commit, floor string
		passes        bool
	}{
		{commit: "1.1.0", passes: true},
		{commit: "2.0.0"},
		{commit: "untagged"},
		{commit: "1.3.0", floor: "1.2.0", passes: true},
		{commit: "1.1.0", floor: "1.2.0"},
	} {
		if err := findInRange(t.Context(), remote, "^1", c.commit, c.floor); (err == nil) != c.passes {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// oneIntegration is a Directory that offers one Git server.
type oneIntegration struct {
	Directory
	server *gittest.Server
}

func (d oneIntegration) integrations(context.Context) ([]v1alpha1.Integration, error) {
	spec := v1alpha1.IntegrationSpec{
		Type: v1alpha1.IntegrationGitRepository, URL: d.server.URL, SecretRef: &v1alpha1.SecretReference{Name: "git"},
	}
	return []v1alpha1.Integration{{Spec: spec}}, nil
}

func (d oneIntegration) secret(context.Context, string) (*corev1.Secret, error) {
	return &corev1.Secret{Data: d.server.Secret()}, nil
}

func TestAnAutomaticPromotionGoesOnOnceTheRepositoryHasLostTheBundlesCommit(t *testing.T) {
	server, err := gittest.StartServer(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	repository, err := server.NewRepository("web")
	if err != nil {
		t.Fatal(err)
	}
	must := func(output string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return output
	}
	onDemand := NewOnDemand(NewReader(nil, nil), oneIntegration{server: server}, clock.RealClock{})
	confirm := func(commit, current string) error {
		reading := artifact.Reading{BundleSource: &v1alpha1.BundleSource{URL: repository.URL}}
		return onDemand.confirmForward(t.Context(), manifest.Owner{Name: "web"}, reading, commit, current)
	}
	first := must(repository.Commit("first", nil))
	current := must(repository.Commit("second", nil))
	if err := confirm(first, current); err == nil || !strings.Contains(err.Error(), "only a person") {
		t.Errorf("going back gives %v", err)
	}

	must(repository.Git("reset", "--hard", first))
	rewritten := must(repository.Commit("second, rewritten", nil))
	must(repository.Git("reflog", "expire", "--expire=all", "--all"))
	must(repository.Git("prune"))
	if err := confirm(rewritten, current); err != nil {
		t.Errorf("after a forced push: %v", err)
	}
}
