package integration

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func FuzzASourceHasOneMeaningAndStaysUnderItsIntegration(f *testing.F) {
	for _, seed := range []string{
		"https://Git.example.com:443/team/web.git/", "ssh://git@git.example.com:22/team/web.git",
		"oci://git.example.com/team/web", "git@git.example.com:team/web.git", "https://git.example.com/team/../other",
		"ssh://git.example.com/team/a@b", "http://[::1]:80/team",
	} {
		f.Add(seed)
	}
	var offered []v1alpha1.Integration
	for _, prefix := range []string{"https://git.example.com/team", "ssh://git@git.example.com/team"} {
		spec := v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationGitRepository, URL: prefix}
		offered = append(offered, v1alpha1.Integration{Spec: spec})
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseSource(text)
		if err != nil {
			return
		}
		// The path goes into a request, and into a command over SSH.
		if u.Path != "" && (path.Clean(u.Path) != u.Path || strings.ContainsAny(u.Path, "'\"\\ \n$`;%")) {
			t.Fatalf("the path is %q", u.Path)
		}
		judge, err := url.Parse(text)
		if err != nil || !strings.EqualFold(judge.Host, u.Host) || judge.User.String() != u.User.String() {
			t.Fatalf("it is read as %s, and by others as %s, %v", u, judge, err)
		}
		if _, hasPassword := u.User.Password(); hasPassword || !SameRepository(text, text) {
			t.Fatalf("it is read as %s", u)
		}
		through, _ := ForSource(offered, u, User{})
		isInside := strings.EqualFold(u.Hostname(), "git.example.com") && strings.HasPrefix(u.Path+"/", "/team/")
		if through != nil && (!isInside || !strings.HasPrefix(through.Spec.URL, u.Scheme+":")) {
			t.Fatalf("%s gets the credentials of %s", u, through.Spec.URL)
		}
	})
}
