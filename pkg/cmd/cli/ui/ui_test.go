package ui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// largeFleet has 5,000 members, and 100 Bundles on 500 each. One of those deliveries has failed.
func largeFleet(t *testing.T) *Server {
	isReady := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
	members := make([]v1alpha1.MemberCluster, 5000)
	for i := range members {
		members[i].Name = fmt.Sprintf("m%04d", i)
		members[i].Labels = map[string]string{"ring": fmt.Sprint(i / 10)}
		members[i].Status.Conditions = []metav1.Condition{isReady}
	}
	var all []*v1alpha1.Bundle
	for i := range 100 {
		b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprintf("b%02d", i)}}
		b.Status.Conditions = []metav1.Condition{isReady}
		for j := range 500 {
			b.Status.Clusters = append(b.Status.Clusters, v1alpha1.ClusterStatus{
				Name: fmt.Sprintf("m%04d", i%10*500+j), State: v1alpha1.StateReady, Placement: v1alpha1.PlacementPlaced,
			})
		}
		all = append(all, b)
	}
	failing := &all[77].Status
	failing.Conditions[0].Type = v1alpha1.ConditionStalled
	failing.Conditions[0].Message = "no quota"
	failing.Clusters[432].State = v1alpha1.StateFailed
	return serverWith(t, members, all...)
}

func TestALargeFleetComesInPagesWithTheWorstFirst(t *testing.T) {
	s := largeFleet(t)
	for query, wanted := range map[string][]string{
		"":                          {"m3932", "b77", "1–40 of 100 Bundles"},
		"?page=999&columns=-3":      {"m3932", "b80", "81–100 of 100 Bundles"},
		"?search=QUOTA+shop/":       {"m3932", "b77", "1–20 of 500 members"},
		"?state=ready":              {"m0000", "b00", "of 99 Bundles"},
		"?members=ring%3D60":        {"m0600", "b01", "m0609"},
		"?members=m4999":            {"m4999", "b09", "b99"},
		"?members=ring+in+%28":      {"m3932", "b77", "aria-invalid"},
		"?search=%3Cscript%3Ealert": {"", "", "No Bundle matches"},
	} {
		body := s.html(query)
		member, bundle := regexp.MustCompile(`/members/m\d{4}`).FindString(body), regexp.MustCompile(`/shop/b\d\d`).FindString(body)
		if !strings.HasSuffix(member, wanted[0]) || !strings.HasSuffix(bundle, wanted[1]) || !strings.Contains(body, wanted[2]) || len(body) > 300<<10 || strings.Contains(body, "<script>") {
			t.Errorf("%q begins with %q and %q, and has %d bytes; want %q", query, member, bundle, len(body), wanted)
		}
	}
}

func TestOnlyThePageItselfIsAnswered(t *testing.T) {
	s := largeFleet(t)
	for name, test := range map[string]struct {
		edit func(*http.Request)
		code int
	}{
		"the page":         {func(r *http.Request) { r.Header.Set("Origin", "http://"+r.Host) }, http.StatusOK},
		"another host":     {func(r *http.Request) { r.Host = strings.Replace(r.Host, "127.0.0.1", "rebound.example", 1) }, http.StatusForbidden},
		"another port":     {func(r *http.Request) { r.Header.Set("Origin", "http://127.0.0.1:1") }, http.StatusForbidden},
		"no origin":        {func(r *http.Request) { r.Header.Set("Origin", "null") }, http.StatusForbidden},
		"an embedded file": {func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "same-site") }, http.StatusForbidden},
		"no secret":        {func(r *http.Request) { r.URL.Path = "/static/style.css" }, http.StatusForbidden},
		"half the secret":  {func(r *http.Request) { r.URL.Path = s.root[:10] }, http.StatusForbidden},
		"the host's API":   {func(r *http.Request) { r.URL.Path = s.root + "/api/v1/secrets" }, http.StatusNotFound},
		"an action by GET": {func(r *http.Request) { r.URL.Path = s.root + "/bundles/shop/b00/suspend" }, http.StatusNotFound},
	} {
		request := httptest.NewRequest(http.MethodGet, s.URL()+"members", nil)
		test.edit(request)
		if answer := s.answer(request); answer.Code != test.code || !strings.HasPrefix(answer.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: got %d with %v, want %d", name, answer.Code, answer.Header(), test.code)
		}
	}
}
