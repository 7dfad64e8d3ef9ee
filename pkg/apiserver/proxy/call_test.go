package proxy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const pod = "/api/v1/namespaces/shop/pods/web"

// callOf reads a request such as "GET /version" of a user to a member.
func callOf(name, member, line, upgrade, body string) (*call, error) {
	method, path, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, v1alpha1.ProxyPath(member)+path, strings.NewReader(body))
	r.Header.Set("Upgrade", upgrade)
	r = r.WithContext(request.WithUser(r.Context(), &user.DefaultInfo{Name: name}))
	c, err := readCall(r, member)
	if err != nil {
		return nil, err
	}
	return c, c.readDeleteOptions(r)
}

func TestOnlyWhatChangesNothingCountsAsARead(t *testing.T) {
	for _, test := range []struct {
		line, upgrade, body string
		reads, isStream     bool
	}{
		{line: "GET ", reads: true},
		{line: "GET " + pod, reads: true},
		{line: "GET /api/v1/namespaces/proxy/pods/exec", reads: true},
		{line: "GET " + pod + "/log", reads: true, isStream: true},
		{line: "GET /api/v1/pods?watch=1", reads: true, isStream: true},
		{line: "GET /api/v1/watch/pods", reads: true, isStream: true},
		{line: "POST /apis/authorization.k8s.io/v1/selfsubjectrulesreviews", reads: true},
		{line: "PATCH " + pod + "?dryRun=All", reads: true},
		{line: "PUT " + pod + "/status?dryRun=All", reads: true},
		{line: "DELETE " + pod + "?dryRun=All", reads: true},
		{line: "DELETE " + pod, body: `{"dryRun":["All"]}`, reads: true},

		{line: "DELETE " + pod + "?dryRun=All", body: "{}"},
		{line: "DELETE " + pod, body: `{"dryrun":["All"]}`},
		{line: "DELETE " + pod + "?dryRun=All", body: `{"apiVersion":"v1","kind":"Pod","dryRun":["All"]}`},
		{line: "PATCH " + pod + "?dryRun="},
		{line: "PUT /debug/flags/v?dryRun=All"},
		{line: "PUT /apis/example.com/v1/machines/one/restart?dryRun=All"},
		{line: "POST /apis/example.com/v1/selfsubjectreviews"},
		{line: "GET /api/v1/pods?watch=1", upgrade: "websocket", isStream: true},
		{line: "GET " + pod + "/exec", isStream: true},
		{line: "GET /api/v1/nodes/one/proxy/run", isStream: true},
		{line: "GET /api/v1/proxy/nodes/one", isStream: true},
		{line: "POST " + pod + "/proxy/form?dryRun=All", isStream: true},
	} {
		c, err := callOf("dana", "edge", test.line, test.upgrade, test.body)
		if err != nil {
			t.Errorf("%s: %v", test.line, err)
		} else if c.onlyReads() != test.reads || c.isStream() != test.isStream {
			t.Errorf("%+v: it reads: %t; it is a stream: %t", test, c.onlyReads(), c.isStream())
		}
	}
}

func TestRequestsThatCouldBeTakenForOthersAreRefused(t *testing.T) {
	for _, test := range []struct{ user, line, upgrade, want string }{
		{"dana", "GET /api/../../other", "", `".."`},
		{"dana", "GET /api/%2e%2e/other", "", `".."`},
		{"dana", "GET " + pod + "//exec", "", `"//"`},
		{"dana", "GET " + pod + "/./exec", "", `"/./"`},
		{"dana", "GET /flotilla-tunnel/verdict", "", "not the member's"},
		{"dana", "PATCH " + pod + "?a=b;dryRun=All", "", "the query"},
		{"dana", "OPTIONS /api", "", "the method"},
		{"dana", "GET /api", "h2c", "WebSocket and SPDY"},
		{user.Anonymous, "GET /api", "", "logged in"},
	} {
		_, err := callOf(test.user, "edge", test.line, test.upgrade, "")
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestAMemberGetsNoHeaderThatNamesOrProvesAUser(t *testing.T) {
	got := headersForMember(http.Header{
		"Accept":            {"*/*"},
		"Authorization":     {"Bearer secret"},
		"Connection":        {"Upgrade, Impersonate-User"},
		"Cookie":            {"session=secret"},
		"Flotilla-Member":   {"other"},
		"Impersonate-Group": {"system:masters"},
		"Impersonate-Uid":   {"0"},
		"X-Remote-User":     {"admin"},
		headerProtocols:     {"v5.channel.k8s.io, " + tokenProtocol + "c2VjcmV0", "v4.channel.k8s.io"},
	}, "websocket")
	want := http.Header{
		"Accept": {"*/*"}, "Connection": {"Upgrade"}, "Upgrade": {"websocket"},
		headerProtocols: {"v5.channel.k8s.io, v4.channel.k8s.io"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhatClosesTheGateOfTheProxy(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	anHourFrom := func(schedule string) *v1alpha1.ChangePolicy {
		window := v1alpha1.Window{Schedule: schedule, Duration: metav1.Duration{Duration: time.Hour}, TimeZone: "UTC"}
		return &v1alpha1.ChangePolicy{Windows: []v1alpha1.Window{window}}
	}
	freeze := v1alpha1.Freeze{From: metav1.NewTime(now), Until: metav1.NewTime(now.Add(time.Hour))}
	everyBundle := &v1alpha1.GateExceptions{Namespaces: []string{"*"}, ClusterBundles: []string{"*"}}
	for want, spec := range map[string]v1alpha1.MemberClusterSpec{
		"is paused": {Paused: true},
		"takes no change without its owner's approval": {
			Changes: &v1alpha1.ChangePolicy{Approval: true, Except: everyBundle},
		},
		"is frozen, and takes no change until 2030-01-01T13:00:00Z": {
			Changes: &v1alpha1.ChangePolicy{Freezes: []v1alpha1.Freeze{freeze}},
		},
		"has no window open until 2030-01-01T22:00:00Z": {Changes: anHourFrom("0 22 * * *")},
		"": {Maintenance: true, Changes: anHourFrom("0 12 * * *")},
	} {
		if got := closureOf(&spec, now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOneUserCannotTakeAllOfTheProxy(t *testing.T) {
	l := newLimits()
	fill := func(name, member, line string) (count int, last func()) {
		for ; ; count++ {
			c, err := callOf(name, member, line, "", "")
			if err != nil {
				t.Fatal(err)
			}
			leave, err := l.enter(c)
			if err != nil {
				return count, last
			}
			last = leave
		}
	}
	const robot = "system:serviceaccount:shop:one"
	sessions, leave := fill(robot, "edge", "POST "+pod+"/exec")
	leave()
	freed, _ := fill(robot, "edge", "POST "+pod+"/exec")
	watches, _ := fill("system:serviceaccount:shop:two", "other", "GET /api/v1/pods?watch=1")
	requests, _ := fill(robot, "edge", "GET "+pod)
	ofAnother, _ := fill("dana", "edge", "POST "+pod+"/exec")
	got := []int{sessions, freed, watches, requests, ofAnother}
	want := []int{maxSessions, 1, maxStreamsPerUser - maxSessions, maxRequestsPerUser - maxStreamsPerUser, maxSessions}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
