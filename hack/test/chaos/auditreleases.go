package chaos

import "strings"

// This file has the rules for what the environments run. Their value is a release: what a commit gave,
// the version of the chart, and the tag and digest of the image.

func releaseOf(commit, chart, image string) string { return commit + " " + chart + " " + image }

type releaseAudit struct {
	stagingMembers []string
	// images has the tag and digest of each image that may be taken.
	images map[string]bool
	// promoted has, for each release that a person has promoted, the serial of the first request.
	promoted map[string]int
	// drainedUntil has the serial at which each member's last maintenance ended.
	drainedUntil map[string]int
}

func newReleaseAudit(stagingMembers []string) releaseAudit {
	return releaseAudit{
		stagingMembers: stagingMembers,
		images:         map[string]bool{}, promoted: map[string]int{}, drainedUntil: map[string]int{},
	}
}

// promote takes note that a person is about to promote a release.
func (a *audit) promote(release string, serial int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.promoted[release] == 0 {
		a.promoted[release] = serial
	}
}

func (a *audit) checkRelease(w write) {
	if !isEnvironment(w.key) || w.value == a.now[w.place].value {
		return
	}
	a.tally["releases in "+w.name]++
	if image := w.value[strings.LastIndex(w.value, " ")+1:]; !a.images[image] {
		a.report("%s: %s has an image that was not to be followed", w.place, w.value)
	}
	if w.key != staging && !a.ranInStaging(w.value) {
		a.report("%s: %s had not run in all members of staging", w.place, w.value)
	}
	if w.key == production && a.promoted[w.value] == 0 {
		a.report("%s: %s was promoted by nobody", w.place, w.value)
	}
}

// ranInStaging does without a member that may have been in maintenance, but not without all.
func (a *audit) ranInStaging(release string) bool {
	anywhere := false
	for _, member := range a.stagingMembers {
		ran := a.ran[version{place{member, staging}, release}]
		excused := a.gates[member].kind == maintenance || serialOf(release) <= a.drainedUntil[member]
		if !ran && !excused {
			return false
		}
		anywhere = anywhere || ran
	}
	return anywhere
}
