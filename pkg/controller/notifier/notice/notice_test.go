package notice_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/controller/notifier/notice"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func TestEachThingThatHappensToABundleIsToldOnce(t *testing.T) {
	const (
		ready    = `conditions: [{type: Ready, status: "True"}]`
		stalled  = `conditions: [{type: Stalled, status: "True", reason: RolledBack}]`
		awaiting = `{name: %s, placement: Placed, revision: 1, gate: {reason: AwaitingMemberApproval, revision: 3}}`
	)
	before := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	var told notice.Stall
	for _, step := range [][2]string{
		{`revision: 1, lastGoodRevision: 1, clusters: [{name: a, revision: 1}], ` + ready, "Complete 1 [a]"},
		{
			`revision: 2, lastGoodRevision: 1, rollout: {revision: 2, phase: AwaitingApproval, stage: s}, clusters: [{name: a, stage: s}]`, "AwaitingApproval 2 [a]",
		},
		{
			`revision: 2, lastGoodRevision: 1, rollout: {revision: 2, phase: RolledBack, cluster: a}, ` + stalled,
			"RolledBack 2 [a], Stalled 2 [a]",
		},
		// An edit of anything resets the conditions for a moment.
		{`revision: 2, lastGoodRevision: 1, rollout: {revision: 2, phase: RolledBack, cluster: a}`, ""},
		{`revision: 2, lastGoodRevision: 1, rollout: {revision: 2, phase: RolledBack, cluster: a}, ` + stalled, ""},
		{fmt.Sprintf(`revision: 3, lastGoodRevision: 1, clusters: [`+awaiting+`]`, "a"), "AwaitingApproval 3 [a]"},
		{
			fmt.Sprintf(`revision: 3, lastGoodRevision: 1, clusters: [`+awaiting+`, `+awaiting+`]`, "a", "b"),
			"AwaitingApproval 3 [b]",
		},
		{
			`revision: 3, lastGoodRevision: 1, emergency: {revision: 3}, clusters: [{name: a, placement: Placed}]`,
			"Emergency 3 [a]",
		},
		{`revision: 3, lastGoodRevision: 3, emergency: {revision: 3}, ` + ready, "Complete 3 [], Recovered 3 []"},
		{`revision: 3, lastGoodRevision: 3, conditions: [{type: Stalled, status: "True", reason: Suspended}]`, ""},
	} {
		after := &v1alpha1.Bundle{ObjectMeta: before.ObjectMeta}
		if err := yaml.UnmarshalStrict([]byte("{"+step[0]+"}"), &after.Status); err != nil {
			t.Fatal(err)
		}
		// The second round is a write that changes nothing.
		for _, want := range []string{step[1], ""} {
			var notices []*notice.Notice
			notices, told = notice.OfBundle(before, after, told, now)
			var got []string
			for _, n := range notices {
				got = append(got, fmt.Sprint(n.Event, " ", n.Revision, " ", n.Members))
			}
			before = after
			if strings.Join(got, ", ") != want {
				t.Errorf("%s: got %q, want %q", step[0], got, want)
			}
		}
	}
}

func about(event v1alpha1.NotificationEvent, member string) *notice.Notice {
	return &notice.Notice{Event: event, Time: now, Members: []string{member}, Reason: "Why", Message: "because"}
}

func TestAStormIsMergedAndKeepsTheOrderOfEachSubject(t *testing.T) {
	down := v1alpha1.NotifyMemberDown
	up := v1alpha1.NotifyMemberUp
	waiting := []*notice.Notice{
		about(down, "a"), about(up, "a"), about(down, "a"), about(down, "b"), about(down, "c"), about(down, "d"),
	}
	var got []string
	for len(waiting) > 0 {
		var taken []*notice.Notice
		taken, waiting = notice.Take(waiting)
		letter := string(taken[0].Event)
		for _, n := range taken {
			letter += " " + n.Members[0]
		}
		got = append(got, letter)
	}
	if want := "MemberDown a b c d, MemberUp a, MemberDown a"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Receivers are written against this form, so it may only grow.
func TestTheFormOfACloudEvent(t *testing.T) {
	first := about(v1alpha1.NotifyStalled, "a")
	first.Bundle = &notice.Bundle{Kind: "Bundle", Namespace: "shop", Name: "web"}
	first.Revision = 2
	got := notice.Letter{ID: "1", Notices: []*notice.Notice{first, about(v1alpha1.NotifyStalled, "b")}}.CloudEvent("hub")
	want := `{"specversion":"1.0","id":"1","source":"/flotilla/hub","type":"dev.flotilla.Stalled","subject":"Bundle/shop/web","time":"2030-01-01T00:00:00Z",` +
		`"datacontenttype":"application/json","data":{"time":"2030-01-01T00:00:00Z","bundle":{"kind":"Bundle","namespace":"shop","name":"web"},"members":["a"],` +
		`"revision":2,"reason":"Why","message":"because","count":2,"others":[{"time":"2030-01-01T00:00:00Z","members":["b"],"reason":"Why","message":"because"}]}}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTextStaysTextInSlack(t *testing.T) {
	hostile := about(v1alpha1.NotifyMemberDown, "a")
	hostile.Message = `<!channel> <https://example.com|click> "}`
	letter := notice.Letter{}
	for range 25 {
		letter.Notices = append(letter.Notices, hostile)
	}
	var got struct {
		Text   string
		Mrkdwn *bool
	}
	err := json.Unmarshal(letter.Slack(), &got)
	if err != nil || strings.ContainsAny(got.Text, "<>") || got.Mrkdwn == nil || *got.Mrkdwn ||
		!strings.HasSuffix(got.Text, "\nand 5 more") {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestAFloodCrowdsOutOnlyItsOwnNoticesAndEmergenciesLast(t *testing.T) {
	// Each word is the namespace of a notice, and ! marks an emergency.
	for line, want := range map[string]int{
		"bank shop shop": 1, "bank shop! shop shop": 2, "bank shop! shop!": 1, "bank! shop": 1,
	} {
		var waiting []*notice.Notice
		for word := range strings.FieldsSeq(line) {
			namespace, emergency := strings.CutSuffix(word, "!")
			one := &notice.Notice{Event: v1alpha1.NotifyComplete, Bundle: &notice.Bundle{Namespace: namespace}}
			if emergency {
				one.Event = v1alpha1.NotifyEmergency
			}
			waiting = append(waiting, one)
		}
		if got := notice.LeastMissed(waiting); got != want {
			t.Errorf("of %s, number %d is dropped, want %d", line, got, want)
		}
	}
}
