package ui

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestTheSearchAndTheFilterShowTheCauseOfTheMemberThatMatches(t *testing.T) {
	s := serverWith(t, nil, decode[v1alpha1.Bundle](t, `
metadata: {namespace: shop, name: web}
status:
  conditions: [{type: Stalled, status: "True", reason: Refused, message: "eu-1: no quota", lastTransitionTime: null}]
  clusters:
  - {name: eu-1, state: Failed, placement: Placed, reason: Refused, message: no quota}
  - {name: eu-2, state: Ready, placement: Held}
  - name: us-1
    state: Progressing
    placement: Placed
    reason: NotReady
    message: the image is missing
    objects: [{kind: Job, name: migrate, state: Failed, reason: Unhealthy, message: the schema is locked}]
`))
	expect(t, s, "", "Refused: eu-1: no quota", "not image")
	expect(t, s, "?search=image", "shop/web", "us-1: NotReady: the image is missing", "not quota")
	expect(t, s, "?search=web+locked", "us-1: Unhealthy: Job migrate: the schema is locked")
	expect(t, s, "?members=us", "us-1: NotReady: the image is missing", "not quota")
	expect(t, s, "?members=eu-2", "The cause is in other members", "not quota")
	expect(t, s, "?members=us&search=quota", "No Bundle matches")
	expect(t, s, "?members=region%3Deu", "You may not read the labels of members", "shop/web")
	if !strings.Contains(s.html(""), `aria-label="eu-2: Ready, held"`) {
		t.Error("the member whose withdrawal is held is not marked")
	}
}

const stagedBundle = `
metadata: {namespace: shop, name: web}
spec:
  placement: {}
  rollout: {stages: [{name: canary}, {name: europe, approval: true}, {name: america}, {name: asia, approval: true}]}
status:
  revision: 2
  lastGoodRevision: 1
  clusters:
  - {name: ap-1, stage: asia, state: Ready, revision: 1, placement: Placed, reason: WaitingForRollout}
  - {name: eu-1, stage: canary, state: Ready, revision: 1, placement: Placed, reason: WaitingForRollout}
  - {name: eu-2, stage: europe, state: Ready, revision: 1, placement: Placed, reason: WaitingForRollout}
  - {name: us-1, stage: america, state: Ready, revision: 1, placement: Placed, reason: WaitingForRollout}
`

func TestAnApprovalOfAStageIsForAllMembersUpToTheNextApproval(t *testing.T) {
	b := decode[v1alpha1.Bundle](t, stagedBundle)
	b.Status.Rollout = &v1alpha1.RolloutStatus{Revision: 2, Stage: "europe", Phase: v1alpha1.RolloutAwaitingApproval}
	approvals := stageApprovals(b)
	if len(approvals) != 1 || !slices.Equal(approvals[0].members, []string{"eu-2", "us-1"}) {
		t.Errorf("the approvals are %+v", approvals)
	}
}

func TestASuspendedBundleThatIsEditedShowsNoEarlierRollout(t *testing.T) {
	b := decode[v1alpha1.Bundle](t, stagedBundle)
	b.Spec.Suspend = true
	b.Status.Rollout = decode[v1alpha1.RolloutStatus](t,
		`{revision: 1, stage: asia, phase: AwaitingApproval, approvals: [{stage: europe, user: ben, time: null}]}`)
	expect(t, serverWith(t, nil, b), webScreen, "canary Not begun", "not Passed", "not ben", "not approve")
	if approvals := stageApprovals(b); len(approvals) > 0 {
		t.Errorf("it offers %+v", approvals)
	}
}

func TestAfterAnAutomaticRollbackNoMemberSeemsToWait(t *testing.T) {
	b := decode[v1alpha1.Bundle](t, stagedBundle)
	b.Status.Rollout = decode[v1alpha1.RolloutStatus](t, `{revision: 2, stage: europe, phase: RolledBack, cluster: eu-2}`)
	const why = "RolledBack: it has the last good revision, because revision 2 failed in eu-2"
	expect(t, serverWith(t, nil, b), webScreen,
		"canary Rolled back", "europe Failed", "america Not reached", "eu-1 Ready rolled back", why, "not Waiting")
	if status := (view.Style{}).Bundle(b); !strings.Contains(status, why) {
		t.Errorf("status says %s", status)
	}
	if detail := rollbackDetail(b, 1); !strings.Contains(detail, "Every member has it already, so no stage waits") {
		t.Errorf("the question says %q", detail)
	}
	b.Status.Clusters[1].Revision = 2
	if detail := rollbackDetail(b, 1); !strings.Contains(detail, "It has to reach eu-1, through") {
		t.Errorf("with a member left behind, the question says %q", detail)
	}
}

func TestTheDifferenceIsBetweenTheRevisionsThatItNames(t *testing.T) {
	revisions := []*v1alpha1.BundleRevision{{Revision: 2}, {Revision: 4}, {Revision: 5}}
	for _, test := range []struct {
		from, to, lastGood int64
		want               comparison
	}{
		{lastGood: 2, want: comparison{From: 2, To: 5}},
		{lastGood: 5, want: comparison{From: 4, To: 5}},
		{lastGood: 5, to: 4, want: comparison{From: 2, To: 4}},
		{to: 2, want: comparison{To: 2}},
		{from: 3, want: comparison{From: 3, To: 5, Note: "The hub does not keep revision 3."}},
		{from: 4, to: 6, want: comparison{From: 4, To: 6, Note: "The hub does not keep revision 6."}},
	} {
		got := compareContent(revisions, test.from, test.to, test.lastGood)
		if got.From != test.want.From || got.To != test.want.To || got.Note != test.want.Note {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestADifferenceThatIsCutStillNamesEachObject(t *testing.T) {
	long := view.Difference{Name: "long", Lines: make([]string, maxDifferenceLines+1)}
	kept := shorten([]view.Difference{long, {Name: "next", Lines: []string{"+ a"}}})
	if !kept.Cut || len(kept.Differences) != 2 || len(kept.Differences[1].Lines) != 0 {
		t.Errorf("cut is %t, with %d differences", kept.Cut, len(kept.Differences))
	}
}

func TestWarningsAreNotPushedOutByOtherEvents(t *testing.T) {
	var pod branch
	pod.Events = []v1alpha1.TreeEvent{{Type: "Warning", Reason: "BackOff"}}
	for range maxEvents {
		pod.Events = append(pod.Events, v1alpha1.TreeEvent{Type: "Normal", Time: metav1.Now()})
	}
	if events := eventsOf([]branch{pod}); len(events) != maxEvents || events[0].Reason != "BackOff" {
		t.Errorf("the Events are %v", events)
	}
}

func TestAMemberSaysThatAChangeMayBeginOnlyIfOneCan(t *testing.T) {
	const ready = `status: {conditions: [{type: Ready, status: "True"}]}`
	noon := time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)
	for member, want := range map[string]string{
		`{` + ready + `}`: "A change may begin.",
		`{}`:              "No change may begin: it is not Ready.",
		`{spec: {changes: {approval: true}}, ` + ready + `}`:       "A change may begin only with its owner's approval.",
		`{spec: {paused: true, maintenance: true}, ` + ready + `}`: "No change may begin: it is paused, and it is in",
		`{spec: {changes: {windows: [{schedule: "0 2 * * *", duration: 1h, timeZone: UTC}]}}, ` + ready + `}`: "No " +
			"change may begin: no window is open. Its windows and freezes next allow one at 2026-03-03 02:00:00 UTC.",
	} {
		if got := opennessOf(decode[v1alpha1.MemberCluster](t, member), noon); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", member, got, want)
		}
	}
}

func TestDurationsAreShownExactly(t *testing.T) {
	for _, want := range []string{"8h30m", "4h", "10m", "1h0m10s", "30s", "1m30s", "72h"} {
		parsed, _ := time.ParseDuration(want)
		if got := span(metav1.Duration{Duration: parsed}); got != want {
			t.Errorf("%s is shown as %s", want, got)
		}
	}
}

func TestVersionsAreThoseOfTheCLI(t *testing.T) {
	b := decode[v1alpha1.Bundle](t, `
metadata: {namespace: shop, name: web}
spec:
  placement: {}
  images: [{name: example.com/web, version: ^2}]
  charts: [{name: db, repository: "https://charts.example.com", chart: db, version: 1.0.0, values: {a: b}}]
status:
  revision: 2
  clusters: [{name: eu-1, state: Ready, revision: 2}, {name: us-1, state: Ready, revision: 1}]
  chartPins:
  - {repository: "https://charts.example.com", chart: db, version: 1.0.0, digest: c, firstRevision: 1, lastRevision: 2}
  versionPins:
  - {kind: Image, name: example.com/web, version: 2.0.0, digest: a, firstRevision: 1, lastRevision: 1}
  - {kind: Image, name: example.com/web, version: 2.1.0, digest: b, firstRevision: 2, lastRevision: 2}
  versions: [{kind: Image, name: example.com/web, newer: [{version: 2.2.0}], reason: TooYoung, message: <b>wait</b>}]
`)
	want := view.VersionsOf(b)
	trim(b)
	if diff := cmp.Diff(want, view.VersionsOf(b)); diff != "" {
		t.Errorf("the store has dropped what versions need: %s", diff)
	}
	s := serverWith(t, nil, b)
	const image = "Image example.com/web ^2 2.1.0 in eu-1 2.0.0 in us-1 2.2.0 TooYoung: <b>wait</b>"
	const chart = "Chart db 1.0.0 1.0.0 in eu-1, us-1"
	expect(t, s, "versions", "shop/web "+image, "shop/web "+chart)
	expect(t, s, "versions?search=2.0.0+us-1", image, "not "+chart)
	expect(t, s, webScreen, image, chart)
}

func TestABundleThatWasEditedSinceTheQuestionIsNotResumed(t *testing.T) {
	shown := decode[v1alpha1.Bundle](t, `{metadata: {namespace: shop, name: web, generation: 1}, spec: {suspend: true}}`)
	s := serverWith(t, nil, shown)
	link := "http://" + s.listener.Addr().String() + s.suspendOrResume(shown).Link
	answer := s.answer(httptest.NewRequest(http.MethodPost, link, nil))
	if !strings.Contains(answer.Body.String(), "it has been edited since") {
		t.Errorf("got %d: %s", answer.Code, answer.Body)
	}
}

func TestAQuestionNamesWhatItsReviewDoesNotShow(t *testing.T) {
	shown := review{Pager: pager{Total: 13}, Effects: []effect{
		{Members: []string{"eu-1"}},
		{Members: []string{"eu-2"}, outcome: outcome{Failure: "it is down"}},
		{Members: []string{"us-1"}, outcome: outcome{changes: changes{Cut: true}}},
	}}
	const want = " What eu-2 would get is not known. What us-1 would get is shown only in part." +
		" It is for all 13 members, of which the page shows 12 at a time."
	if got := shown.gaps(); got != want {
		t.Errorf("got %q", got)
	}
}
