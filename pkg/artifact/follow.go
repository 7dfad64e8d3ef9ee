package artifact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// News is all that a Bundle could take now.
type News struct {
	// Sources has a finding for each of Readings, and Versions one for each of Entries.
	Sources  []Finding
	Versions []VersionFinding
	// Prospect has a due promotion only if its repositories have confirmed it. Sources is then of its commits.
	Prospect Prospect
}

func (n News) isPending() bool {
	return slices.ContainsFunc(n.Sources, func(f Finding) bool { return f.Pending }) ||
		slices.ContainsFunc(n.Versions, func(f VersionFinding) bool { return f.Pending })
}

// Step is what comes of a Bundle's news.
type Step struct {
	// Status has the new revision, sources, versions, pins, promotion and refresh. The rest is as it was.
	Status v1alpha1.BundleStatus
	// Taken has the indexes of the sources' findings that the latest revision now has, and did not have before.
	Taken []int
	// Versions are those that it now has, and did not have before.
	Versions []v1alpha1.ResolvedVersion
	// Promoted is the promotion that was carried out, if one was. It may have had nothing new to take.
	Promoted *v1alpha1.PromotionRecord
	// Recheck is when a version will be old enough, or zero.
	Recheck time.Time
}

// Takes reports whether the Bundle has something else to deliver.
func (s Step) Takes() bool { return len(s.Taken)+len(s.Versions) > 0 }

// Follow decides what a Bundle takes from its sources, its repositories and its upstream Bundle.
// It changes none of its input.
//
// All move together, because one commit to each source may move an object between them. So nothing is taken while
// anything is pending, or a source has a commit that cannot be used. One that is merely unavailable stays as it is.
func Follow(b *v1alpha1.Bundle, news News, now time.Time) Step {
	if news.isPending() {
		return Step{Status: b.Status}
	}
	if err := obstacleTo(b, news); err != nil {
		news = news.Refusing(b, err)
	}
	f := &following{Step: Step{Status: b.Status}, b: b, news: news, now: metav1.NewTime(now).Rfc3339Copy()}
	f.judgeSources()
	if pending := f.chooseVersions(); pending {
		return Step{Status: b.Status}
	}
	status := &f.Status
	if status.Refresh != nil {
		requested := status.Refresh.Requested
		status.Refresh = &v1alpha1.RefreshStatus{Requested: requested, Observed: requested}
	}
	status.Promotion = news.Prospect.Status
	if due := news.Prospect.Due; due != nil {
		f.Promoted = due
		status.Promotion = &v1alpha1.PromotionStatus{Last: due}
	}
	if !f.Takes() {
		return f.Step
	}
	// The revision of an edit has its number already, and is only now completed.
	if IsResolved(b) {
		status.Revision++
	}
	f.pinSources()
	f.pinVersions()
	return f.Step
}

// following is one call of Follow.
type following struct {
	Step
	b    *v1alpha1.Bundle
	news News
	now  metav1.Time
	// blocker names a source that keeps the Bundle from taking anything from the others, if one does.
	blocker string
}

// blocks reports whether a source that fails for a reason keeps the others from moving.
func blocks(reason string, isPinned bool) bool {
	return !isPinned || reason != v1alpha1.ReasonSourceUnavailable
}

func (f *following) judgeSources() {
	f.Status.Sources = nil
	for i, reading := range Readings(&f.b.Spec.Content) {
		pin := reading.PinFor(f.b.Status.SourcePins, f.b.Status.Revision)
		entry := EntryOf(&f.b.Status, reading.Name)
		if f.judgeSource(&entry, reading, pin, f.news.Sources[i]) {
			f.Taken = append(f.Taken, i)
		}
		lacksCommit := pin == nil && f.news.Sources[i].Idle
		if lacksCommit || entry.Failure != nil && blocks(entry.Failure.Reason, pin != nil) {
			f.blocker = reading.Name
		}
		f.Status.Sources = append(f.Status.Sources, entry)
	}
	if f.blocker != "" {
		f.Taken = nil
	}
}

// judgeSource is judge, as promoteFrom and follow.paused modify it.
func (f *following) judgeSource(
	entry *v1alpha1.SourceStatus, reading Reading, pin *v1alpha1.SourcePin, found Finding,
) bool {
	entry.Waiting = ""
	if found.Idle {
		entry.Failure = nil
		return false
	}
	if f.news.Prospect.Due != nil && reading.IsPromoted(f.b) {
		entry.Held = nil
	}
	isPaused := PolicyOf(f.b).Paused && pin != nil
	if isPaused && found.Failure != nil && found.Failure.Commit != "" {
		// A commit that would not be taken anyway stalls nothing.
		entry.Failure = nil
		entry.Waiting = found.Failure.Commit
		return false
	}
	isNew := judge(entry, pin, found, f.now)
	if isNew && isPaused {
		entry.Waiting = found.Commit.Commit
		return false
	}
	return isNew
}

// chooseVersions reports whether some digest is still being looked up.
func (f *following) chooseVersions() (pending bool) {
	stored := &f.b.Status
	delay := waitOf(f.b)
	if f.blocker != "" {
		delay = wait{v1alpha1.ReasonSourceInvalid, "the source " + f.blocker + " has no commit that can be used"}
	}
	f.Status.Versions = nil
	for i, e := range Entries(&f.b.Spec.Content) {
		c := choice{
			Entry: e, found: f.news.Versions[i], minAge: minAgeOf(f.b), delay: delay, now: f.now,
			status: e.StatusIn(stored),
		}
		c.status.Held = e.holdIn(stored)
		has := e.PinFor(stored.VersionPins, stored.Revision)
		taken := c.choose(has)
		if due := f.news.Prospect.Due; due != nil && e.IsPromoted(f.b) {
			taken = e.OfferedIn(&due.Offer)
		}
		if taken != nil && (has == nil || *has != *taken) {
			f.Versions = append(f.Versions, *taken)
			c.status.Held = e.holdAfterTaking(taken.Version, c.status.Held)
		}
		c.explain()
		if f.Recheck.IsZero() || !c.recheck.IsZero() && c.recheck.Before(f.Recheck) {
			f.Recheck = c.recheck
		}
		pending = pending || c.pending
		f.Status.Versions = append(f.Status.Versions, c.status)
	}
	f.Status.Versions = append(f.Status.Versions, holdsOfExactCharts(&f.b.Spec.Content, f.b)...)
	return pending
}

// pinSources gives the latest revision the commits that were taken, and those that the Bundle had of other sources.
func (f *following) pinSources() {
	status := &f.Status
	for i, reading := range Readings(&f.b.Spec.Content) {
		pin := reading.PinFor(f.b.Status.SourcePins, f.b.Status.Revision)
		if slices.Contains(f.Taken, i) {
			found := f.news.Sources[i]
			pin = &v1alpha1.SourcePin{SourceCommit: found.Commit, SpecDigest: reading.Digest(), Artifacts: found.Artifacts}
			status.Sources[i] = v1alpha1.SourceStatus{Name: reading.Name, Commit: found.Commit.Commit, ChangedAt: &f.now}
		}
		if pin != nil {
			status.SourcePins = withPin(status.SourcePins, *pin, status.Revision)
		}
	}
}

// pinVersions is pinSources for images and charts.
func (f *following) pinVersions() {
	status := &f.Status
	for i, e := range Entries(&f.b.Spec.Content) {
		entry := &status.Versions[i]
		version := e.PinFor(f.b.Status.VersionPins, f.b.Status.Revision)
		if n := slices.IndexFunc(f.Versions, e.Has); n >= 0 {
			version = &f.Versions[n]
		} else if version != nil {
			version = new(e.carried(f.b, *version, entry.Held))
		}
		if version != nil {
			entry.Version = version.Version
			status.VersionPins = withVersion(status.VersionPins, e, *version, status.Revision)
		}
	}
}

// Event returns what a step adds to the story of the latest revision, or nil. b is the Bundle before the step.
func (s Step) Event(b *v1alpha1.Bundle, now time.Time) *v1alpha1.RevisionEvent {
	var taken []string
	for _, i := range s.Taken {
		source := s.Status.Sources[i]
		taken = append(taken, source.Name+" at "+Abbreviate(source.Commit))
	}
	for _, version := range s.Versions {
		taken = append(taken, version.Name+" "+version.Version)
	}
	event := &v1alpha1.RevisionEvent{
		Revision: s.Status.Revision, Type: v1alpha1.EventFollowed, Time: metav1.NewTime(now).Rfc3339Copy(),
		Message: strings.Join(taken, ", "),
	}
	switch promoted := s.Promoted; {
	case promoted != nil && (s.Takes() || promoted.User != ""):
		event.Type = v1alpha1.EventPromoted
		event.User = promoted.User
		what := cmp.Or(event.Message, "nothing new")
		event.Message = fmt.Sprintf("revision %d of %s: %s", promoted.Offer.Revision, promoted.Offer.From, what)
	case s.Status.Revision == b.Status.Revision:
		return nil
	}
	return event
}

// Blaming returns the news without the first thing that a step has taken from them, which fails for a cause instead.
func (n News) Blaming(b *v1alpha1.Bundle, step Step, reason string, cause error) News {
	switch {
	case step.Promoted != nil:
		return n.Refusing(b, cause)
	case len(step.Taken) > 0:
		n.Sources = slices.Clone(n.Sources)
		blamed := &n.Sources[step.Taken[0]]
		blamed.Failure = NewFailure(reason, blamed.Commit.Source, blamed.Commit.Commit, cause)
		return n
	}
	n.Versions = slices.Clone(n.Versions)
	for i, e := range Entries(&b.Spec.Content) {
		if e.Has(step.Versions[0]) {
			n.Versions[i] = VersionFinding{Failure: e.Failure(reason, cause)}
		}
	}
	return n
}
