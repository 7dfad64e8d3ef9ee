package artifact

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestTheHighestTagIsChosenAmongThoseThatAnEntryAdmits(t *testing.T) {
	listing := NewListing(strings.Fields(`latest 1.9.0 v1.10.0 1.11.0-rc.1 2.0.0 main-9 main-010 main-x 1-9 2-1
		at-99999999999999999999 at-100000000000000000000`))
	for entry, want := range map[Entry]string{
		{Range: "^1"}:              "v1.10.0",
		{Range: "~1.9"}:            "1.9.0",
		{Range: "^1.11.0-0"}:       "1.11.0-rc.1",
		{Range: "^3"}:              "",
		{Pattern: `^main-(\w+)$`}:  "main-010",
		{Pattern: `^(\d+)-(\d+)$`}: "2-1",
		{Pattern: `^at-(\d+)$`}:    "at-100000000000000000000",
	} {
		if got := listing.Highest(entry); got != want {
			t.Errorf("%s: got %q, want %q", entry.Wanted(), got, want)
		}
	}
	for _, pattern := range []string{`main`, `(`, `(\d{900})`} {
		if _, err := NewOrder(Entry{Pattern: pattern}); err == nil {
			t.Errorf("the pattern %s is accepted", pattern)
		}
	}
}

// imageFollower is a follower with one image.
type imageFollower struct {
	*follower
	// moved has the digests of the tags that do not have their first.
	moved map[string]string
}

func newImageFollower(t *testing.T, policy v1alpha1.FollowPolicy) *imageFollower {
	f := &imageFollower{follower: newFollower(t), moved: map[string]string{}}
	f.b.Namespace = "shop"
	f.b.Spec.Images = []v1alpha1.Image{{Name: "registry.example.com/web", Version: "^1"}}
	f.b.Spec.Follow = &policy
	return f
}

// lists lets some time pass, and then finds some tags.
func (f *imageFollower) lists(after time.Duration, tags string) {
	f.now = f.now.Add(after)
	found := VersionFinding{
		Listing: NewListing(strings.Fields(tags)),
		LookUp:  func(tag string) (Blob, error) { return Blob{Digest: tag + f.moved[tag]}, nil },
	}
	f.b.Status = Follow(f.b, News{Versions: []VersionFinding{found}}, f.now).Status
}

// runs checks the latest revision, the digest that it has, and why a newer version waits.
func (f *imageFollower) runs(revision int64, digest, reason string) {
	f.Helper()
	status, entry := &f.b.Status, Entries(&f.b.Spec.Content)[0]
	pin, why := entry.PinFor(status.VersionPins, status.Revision), entry.StatusIn(status).Reason
	if status.Revision != revision || pin == nil || pin.Digest != digest || why != reason {
		f.Fatalf("revision %d has %+v and waits for %q, want %d, %s and %q", status.Revision, pin, why, revision, digest, reason)
	}
}

func (f *imageFollower) rolloutIs(phase v1alpha1.RolloutPhase) {
	status := &f.b.Status
	f.b.Spec.Rollout = &v1alpha1.Rollout{}
	status.Rollout = &v1alpha1.RolloutStatus{Revision: status.Revision, Phase: phase}
	if phase == v1alpha1.RolloutComplete {
		status.LastGoodRevision = status.Revision
	}
}

func TestATagThatIsDeletedOrMovedChangesNothing(t *testing.T) {
	f := newImageFollower(t, v1alpha1.FollowPolicy{})
	f.lists(0, "1.0.0 1.1.0")
	f.moved["1.1.0"] = " moved"
	for _, tags := range []string{"1.0.0 1.1.0", "1.0.0", ""} {
		f.lists(time.Minute, tags)
		f.runs(1, "1.1.0", "")
	}
}

func TestEachVersionComesOfAgeByItself(t *testing.T) {
	f := newImageFollower(t, v1alpha1.FollowPolicy{MinAge: &metav1.Duration{Duration: time.Hour}})
	f.lists(0, "1.0.0")
	f.lists(0, "1.1.0")
	f.lists(59*time.Minute, "1.1.0 1.2.0")
	f.runs(1, "1.0.0", v1alpha1.ReasonMinAge)
	f.lists(time.Minute, "1.1.0 1.2.0")
	f.runs(2, "1.1.0", v1alpha1.ReasonMinAge)

	f.moved["1.2.0"] = " moved"
	f.lists(time.Hour, "1.2.0")
	f.runs(2, "1.1.0", v1alpha1.ReasonMinAge)
	f.lists(time.Hour, "1.2.0")
	f.runs(3, "1.2.0 moved", "")
}

func TestAVersionWaitsForAPauseAndForARollout(t *testing.T) {
	f := newImageFollower(t, v1alpha1.FollowPolicy{Paused: true})
	f.lists(0, "1.0.0")
	f.lists(0, "1.1.0")
	f.runs(1, "1.0.0", v1alpha1.ReasonFollowPaused)
	f.b.Spec.Follow = nil
	f.rolloutIs(v1alpha1.RolloutProgressing)
	f.lists(0, "1.1.0 1.2.0")
	f.runs(1, "1.0.0", v1alpha1.ReasonRolloutRunning)
	f.rolloutIs(v1alpha1.RolloutComplete)
	f.lists(0, "1.1.0 1.2.0")
	f.runs(2, "1.2.0", "")
}

func TestAnEditAfterAFailedVersionHasTheLastGoodOne(t *testing.T) {
	f := afterAFailure(t)
	f.edit(func(c *v1alpha1.Content) { c.Substitute = true })
	f.rolloutIs(v1alpha1.RolloutComplete)
	f.lists(0, "1.1.0 1.2.0")
	f.runs(3, "1.0.0", v1alpha1.ReasonVersionFailed)
	f.lists(0, "1.2.0 1.2.1")
	f.runs(4, "1.2.1", "")
}

// afterAFailure returns a follower for which 1.0.0 was good, and 1.2.0 has failed.
func afterAFailure(t *testing.T) *imageFollower {
	f := newImageFollower(t, v1alpha1.FollowPolicy{})
	f.lists(0, "1.0.0")
	f.rolloutIs(v1alpha1.RolloutComplete)
	f.lists(0, "1.2.0")
	f.rolloutIs(v1alpha1.RolloutRolledBack)
	return f
}

func TestAFailedVersionIsStillHeldAfterAHotfix(t *testing.T) {
	const tags = "0.9.0 1.0.0 1.0.1 1.2.0"
	// The second is outside the range, which then has to choose anew.
	for _, hotfix := range []string{"1.0.1", "0.9.0"} {
		f := afterAFailure(t)
		f.edit(func(c *v1alpha1.Content) { c.Images[0] = v1alpha1.Image{Name: c.Images[0].Name, Tag: hotfix} })
		f.lists(0, tags)
		f.rolloutIs(v1alpha1.RolloutComplete)
		f.edit(func(c *v1alpha1.Content) { c.Images[0] = v1alpha1.Image{Name: c.Images[0].Name, Version: "^1"} })
		f.lists(0, tags)
		f.rolloutIs(v1alpha1.RolloutComplete)
		f.lists(0, tags)
		f.runs(4, "1.0.1", v1alpha1.ReasonVersionFailed)
	}
}

func TestAChartKeepsItsDigestAndItsHoldWhileItsVersionIsExact(t *testing.T) {
	f := newImageFollower(t, v1alpha1.FollowPolicy{})
	f.b.Spec.Images = nil
	f.b.Spec.Charts = []v1alpha1.Chart{{Name: "web", Repository: "oci://r.example.com", Chart: "web", Version: "^1"}}
	f.lists(0, "1.0.0")
	f.rolloutIs(v1alpha1.RolloutComplete)
	f.lists(0, "1.2.0")
	f.rolloutIs(v1alpha1.RolloutRolledBack)
	f.edit(func(c *v1alpha1.Content) { c.Substitute = true })
	f.rolloutIs(v1alpha1.RolloutComplete)

	f.edit(func(c *v1alpha1.Content) { c.Charts[0].Version = "1.0.0" })
	artifacts, isPinned := Pinned(f.b.Status.ChartPins, f.b.Status.Revision, &f.b.Spec.Content)
	if !isPinned || artifacts[0].Digest != "1.0.0" {
		t.Fatalf("the frozen chart has %v", artifacts)
	}
	f.edit(func(c *v1alpha1.Content) { c.Charts[0].Version = "^1" })
	f.rolloutIs(v1alpha1.RolloutComplete)
	f.lists(0, "1.0.0 1.2.0")
	f.runs(5, "1.0.0", v1alpha1.ReasonVersionFailed)
}

// promotion is a Bundle that promotes automatically, after an hour, from one that follows an image.
type promotion struct {
	staging, live *imageFollower
}

func newPromotion(t *testing.T) promotion {
	p := promotion{newImageFollower(t, v1alpha1.FollowPolicy{}), newImageFollower(t, v1alpha1.FollowPolicy{})}
	p.live.b.Spec.PromoteFrom = &v1alpha1.PromoteFrom{
		Name: "staging", Automatic: true, Soak: &metav1.Duration{Duration: time.Hour},
	}
	return p
}

// stagingIsGood has staging's latest revision run well from now on.
func (p promotion) stagingIsGood() {
	status := &p.staging.b.Status
	good := v1alpha1.GoodRevision{Revision: status.Revision, Since: &metav1.Time{Time: p.live.now}}
	status.GoodRevisions = append(status.GoodRevisions, good)
}

// survey lets some time pass, and checks why a promotion waits after that.
func (p promotion) survey(after time.Duration, reason string) {
	p.live.Helper()
	p.live.now = p.live.now.Add(after)
	upstream := Upstream{Bundle: p.staging.b, Supply: func(number int64) (*Supply, error) {
		return SupplyOf(p.staging.b, &v1alpha1.BundleRevision{Revision: number, Content: p.staging.b.Spec.Content})
	}}
	news := News{Versions: []VersionFinding{{}}, Prospect: Survey(p.live.b, upstream, p.live.now)}
	p.live.b.Status = Follow(p.live.b, news, p.live.now).Status
	if got := p.live.b.Status.Promotion; got.Reason != reason {
		p.live.Fatalf("the promotion is %+v, want the reason %q", got, reason)
	}
}

func TestOnlyWhatHasSoakedIsPromoted(t *testing.T) {
	p := newPromotion(t)
	p.staging.lists(0, "1.0.0")
	p.survey(time.Hour, v1alpha1.ReasonSoaking)
	p.stagingIsGood()
	p.survey(59*time.Minute, v1alpha1.ReasonSoaking)
	p.survey(time.Minute, "")
	p.live.runs(1, "1.0.0", "")

	p.staging.lists(0, "1.1.0")
	p.stagingIsGood()
	p.staging.b.Status.GoodRevisions[1].RolledBack = true
	p.survey(time.Hour, "")
	p.live.runs(1, "1.0.0", "")
}

func TestOnlyAPersonPromotesALowerVersionOrOneThatHasFailed(t *testing.T) {
	p := newPromotion(t)
	p.staging.lists(0, "1.1.0")
	p.stagingIsGood()
	p.survey(time.Hour, "")
	p.live.rolloutIs(v1alpha1.RolloutComplete)

	p.staging.edit(func(c *v1alpha1.Content) { c.Images[0].Version = "~1.0" })
	p.staging.lists(0, "1.0.0")
	p.stagingIsGood()
	p.survey(time.Hour, v1alpha1.ReasonAwaitingPromotion)
	p.live.runs(1, "1.1.0", "")

	p.staging.edit(func(c *v1alpha1.Content) { c.Images[0].Version = "^1.2" })
	p.staging.lists(0, "1.2.0")
	p.stagingIsGood()
	p.survey(time.Hour, "")
	p.live.rolloutIs(v1alpha1.RolloutRolledBack)
	p.live.edit(func(c *v1alpha1.Content) { c.Substitute = true })
	p.live.rolloutIs(v1alpha1.RolloutComplete)
	p.survey(time.Hour, "")
	if p.live.b.Status.Revision != 3 {
		t.Errorf("what has failed is tried again, in revision %d", p.live.b.Status.Revision)
	}
}

func TestOnlyAPersonPromotesAnOfferOfWhichAnyPartIsHeld(t *testing.T) {
	b := newPromotion(t).live.b
	b.Spec.Images = append(b.Spec.Images, v1alpha1.Image{Name: "registry.example.com/api", Version: "^1"})
	due := &v1alpha1.PromotionRecord{}
	for i, e := range Entries(&b.Spec.Content) {
		held := &v1alpha1.VersionHold{Version: "1.2.0"}
		b.Status.Versions = append(b.Status.Versions, v1alpha1.VersionStatus{Kind: e.Kind, Name: e.Name, Held: held})
		due.Offer.Versions = append(due.Offer.Versions, e.Resolved([]string{"1.2.0", "1.3.0"}[i], Blob{}))
	}
	for user, isRefused := range map[string]bool{"": true, "dana": false} {
		due.User = user
		if err := obstacleTo(b, News{Prospect: Prospect{Due: due}}); (err != nil) != isRefused {
			t.Errorf("for the user %q: %v", user, err)
		}
	}
}

func TestAChartThatMayHaveRunNowhereIsNotPromoted(t *testing.T) {
	revision := &v1alpha1.BundleRevision{}
	revision.Content.Charts = []v1alpha1.Chart{{Name: "web", MemberValues: []v1alpha1.MemberValues{{Version: "1.0.0"}}}}
	if _, err := SupplyOf(&v1alpha1.Bundle{}, revision); err == nil || !strings.Contains(err.Error(), "memberValues") {
		t.Errorf("got %v", err)
	}
}

func TestAnotherRepositoryIsNotPromoted(t *testing.T) {
	p := newPromotion(t)
	p.staging.b.Spec.Images[0].Name = "elsewhere.example.com/web"
	p.staging.lists(0, "1.0.0")
	p.stagingIsGood()
	p.survey(time.Hour, v1alpha1.ReasonPromotionRefused)
}

func TestAnOfferNeedsAFullCommitOrDigest(t *testing.T) {
	commit, digest := strings.Repeat("a", 40), "sha256:"+strings.Repeat("a", 64)
	for address, whole := range map[string]string{"https://git.example.com/app": commit, "oci://r.example.com/app": digest} {
		b := newFollower(t, "app").b
		b.Spec.Sources[0].URL = address
		b.Spec.PromoteFrom = &v1alpha1.PromoteFrom{Name: "staging"}
		from, _ := UpstreamOf(b)
		for _, id := range []string{commit, digest, commit[:7], digest[:20], "main"} {
			offer := &v1alpha1.Offer{From: from.String(), Commits: []v1alpha1.SourceCommit{{Source: "app", Commit: id}}}
			if err := CheckOffer(b, offer); (err == nil) != (id == whole) {
				t.Errorf("%s at %s: %v", address, id, err)
			}
		}
	}
}
