package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const repositoryURL = "https://git.example.com/shop/web.git"

// expect runs a command line, and checks its exit code and a part of what it prints.
func (h *fakeHub) expect(t *testing.T, stdin, commandLine string, wantCode int, want string) {
	t.Helper()
	output, code := h.run(t, stdin, commandLine)
	if code != wantCode || !strings.Contains(output, want) {
		t.Errorf("%s: exit %d, want %d and %q in:\n%s", commandLine, code, wantCode, want, output)
	}
}

func TestAnAuthorCannotDirectThePreviewOfAnother(t *testing.T) {
	for _, key := range []string{v1alpha1.AnnotationPreviewMember, v1alpha1.AnnotationPreviewRevision} {
		stored := storedBundle("web")
		stored.Annotations = map[string]string{key: "1"}
		h := &fakeHub{bundles: []v1alpha1.Bundle{stored}}
		h.preview = func(posted *v1alpha1.Bundle) v1alpha1.Preview {
			if posted.Annotations[key] == "1" {
				return previewIn("1")
			}
			return previewIn("eu-1", v1alpha1.ObjectPreview{Action: v1alpha1.ActionPrune})
		}
		file := bundleText("web", fmt.Sprintf("annotations: {%s: '1'}", key), "")

		h.expect(t, file, "diff -f -", 1, "prune")
		h.expect(t, file+bundleText("api", "", ""), "diff -f -", 1, "2 of 2 Bundles would change")
		h.expect(t, settings, "diff web -f -", 1, "prune")
		h.expect(t, "", "delete web --dry-run", 0, "1 object will go")
	}
}

func TestAPlanSaysThatNothingChangesOnlyIfItKnows(t *testing.T) {
	h := &fakeHub{bundles: []v1alpha1.Bundle{storedBundle("web")}, preview: noChange}
	h.expect(t, "", "diff -l team=shop --member eu-1", 0, "0 of 1 Bundle would change")
	h.expect(t, "", "diff -l team=shop --member eu1", 2, "none of these Bundles is placed on eu1")

	h.preview = func(*v1alpha1.Bundle) v1alpha1.Preview {
		preview := previewIn("eu-1")
		preview.Truncated = true
		return preview
	}
	h.expect(t, "", "diff -l team=shop", 2, "there may be differences")
	h.expect(t, "", "diff web -o markdown", 2, "there may be differences")
}

func TestAPlanForOneMemberHasTheBundlesThatTheRefDeletes(t *testing.T) {
	fleet, old := storedBundle("fleet"), storedBundle("old")
	fleet.Spec.Sources = []v1alpha1.BundleSource{{Name: "app", URL: repositoryURL}}
	old.Annotations = map[string]string{v1alpha1.AnnotationOwner: "Bundle/shop/fleet"}
	h := &fakeHub{bundles: []v1alpha1.Bundle{fleet, old}}
	h.preview = func(posted *v1alpha1.Bundle) v1alpha1.Preview {
		pruned := v1alpha1.ObjectPreview{Action: v1alpha1.ActionPrune}
		if posted.Name == "old" {
			return previewIn("eu-1", pruned)
		}
		pruned.ObjectReference = v1alpha1.ObjectReference{
			Group: v1alpha1.GroupName, Kind: v1alpha1.KindBundle, Namespace: "shop", Name: "old",
		}
		return previewIn("host", pruned)
	}
	h.expect(t, "", "diff --ref next --member eu-1 --repository "+repositoryURL, 1, "shop/old (deleted)")
}

func TestSettingsThatWaitAtAGateAreADifference(t *testing.T) {
	b := storedBundle("web")
	b.Spec.Adoption = v1alpha1.AdoptionAlways
	b.Status.Terms = []v1alpha1.Terms{{Settings: &v1alpha1.Settings{Adoption: v1alpha1.AdoptionNever}}}
	b.Status.Clusters[0].Terms = 1
	b.Status.Clusters[0].Gate = &v1alpha1.GateStatus{Reason: v1alpha1.ReasonAwaitingMemberApproval}
	h := &fakeHub{bundles: []v1alpha1.Bundle{b}, preview: noChange}

	h.expect(t, "", "diff web", 1, "+ adoption: Always")
	h.expect(t, "", "diff web -o json", 1, "eu-1")
	h.expect(t, "", "diff -l team=shop", 1, "settings waits at the gate of eu-1")
}

func TestRefreshAsksEachBundleThatNoOtherStandsFor(t *testing.T) {
	h := &fakeHub{bundles: []v1alpha1.Bundle{storedBundle("first"), storedBundle("images"), storedBundle("second")}}
	for i := range h.bundles {
		h.bundles[i].Spec.Sources = []v1alpha1.BundleSource{{Name: "app", URL: repositoryURL}}
	}
	h.bundles[1].Spec.Images = []v1alpha1.Image{{Name: "registry.example.com/web", Version: "^1"}}

	h.expect(t, "", "refresh -l team=shop", 0, "serves 1 more Bundle")
	file := bundleText("images", "", "images: [{name: registry.example.com/web, version: ^1}]")
	h.expect(t, file, "refresh -f -", 0, "registry.example.com/web")
	if want := []string{"first", "images", "images"}; !slices.Equal(h.refreshed, want) {
		t.Errorf("refreshed %v, want %v", h.refreshed, want)
	}
}

func TestAWaitForACommitEndsIfOnlyAPersonCanBringIt(t *testing.T) {
	const wait = "wait web --commit bbbbbbb --timeout "
	b := storedBundle("web")
	b.Spec.Sources = []v1alpha1.BundleSource{{Name: "app", URL: repositoryURL}}
	b.Status.Sources = []v1alpha1.SourceStatus{{Name: "app", Commit: "aaaaaaaa", Waiting: "bbbbbbbb"}}
	h := &fakeHub{bundles: []v1alpha1.Bundle{b}}
	h.expect(t, "", wait+"10s", exitNo, "does not take commit")

	h.bundles[0].Status.Sources[0].Waiting = ""
	h.bundles[0].Spec.PromoteFrom = &v1alpha1.PromoteFrom{Name: "web", Namespace: "staging"}
	h.expect(t, "", wait+"10s", exitGate, "flotilla promote web -n shop")
	h.expect(t, "", wait+"500ms --through-gates", exitTimeout, "has not come to commit")

	h.bundles[0].Spec.PromoteFrom.Automatic = true
	h.expect(t, "", wait+"500ms", exitTimeout, "has not come to commit")
}

func TestSeveralBundlesAreAppliedAsOneIs(t *testing.T) {
	h := &fakeHub{bundles: []v1alpha1.Bundle{storedBundle("api"), storedBundle("web")}}
	files := bundleText("api", "", "") + bundleText("web", "", "")
	h.expect(t, files, "apply -f - --wait -o yaml", 0, "state: Ready")

	h.bundles[1].Spec.Suspend = true
	h.expect(t, files, "apply -f -", 0, "flotilla resume web -n shop")
}

func TestChangingADeliveredBundleWarnsThatItCanBeUndone(t *testing.T) {
	b := storedBundle("web")
	b.Labels[v1alpha1.LabelHub] = "hub"
	b.Annotations = map[string]string{v1alpha1.AnnotationOwner: "ClusterBundle/fleet"}
	h := &fakeHub{bundles: []v1alpha1.Bundle{b}, preview: noChange}
	for _, commandLine := range []string{"rollback web", "delete web --dry-run"} {
		h.expect(t, "", commandLine, 0, "is delivered by ClusterBundle fleet")
	}
}

func TestMembersThatHangDelayNoneThatIsReady(t *testing.T) {
	h := &fakeHub{}
	for _, name := range []string{"down", "up"} {
		member := v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		member.Spec.Proxy = &v1alpha1.Proxy{}
		h.members = append(h.members, member)
	}
	h.members[1].Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	// kubeconfig shows the order in which get asks them.
	h.expect(t, "", "kubeconfig --output "+t.TempDir()+"/fleet.yaml", 0, "has contexts for up, down")
}
