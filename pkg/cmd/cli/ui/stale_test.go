package ui

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

const (
	webScreen  = "bundles/shop/web"
	treeScreen = webScreen + "/members/eu-1"
	lastKnown  = "This is what was last known. "
	// The page's frame always has the warning about the CLI, hidden. These texts are those of the others.
	hubHangs = "The hub does not answer. " + lastKnown
)

// following runs a test on a simulated clock, with a server that follows a fake host.
func following(t *testing.T, host *fakeHost, test func(*testing.T, *Server)) {
	synctest.Test(t, func(t *testing.T) {
		s := serverOn(t, host)
		ctx, stop := context.WithCancel(t.Context())
		s.followFleet(ctx)
		test(t, s)
		stop()
		// Reads that hang end by their timeout.
		time.Sleep(2 * readTimeout)
	})
}

// keepOpen renders a screen for a while, as an open page has it rendered.
func keepOpen(s *Server, path string, while time.Duration) {
	for end := time.Now().Add(while); time.Until(end) >= slowest; time.Sleep(slowest) {
		s.html(path)
	}
}

func TestAHubThatHangsIsNoticedWithinTenSeconds(t *testing.T) {
	host := &fakeHost{revision: 1}
	following(t, host, func(t *testing.T, s *Server) {
		time.Sleep(time.Minute + time.Millisecond)
		expect(t, s, webScreen, "revision 1", "not "+hubHangs)

		host.change(func() { host.hangs = []string{bundles, "selfsubjectaccessreviews", "bundlerevisions"} })
		began := time.Now()
		time.Sleep(8 * time.Second)
		expect(t, s, webScreen, "revision 1", hubHangs)
		if took := time.Since(began); took > 10*time.Second {
			t.Errorf("that took %s", took)
		}

		// The watch has missed a change meanwhile. The warning stays until the list has been read again.
		host.change(func() {
			host.hangs = nil
			host.revision = 2
		})
		time.Sleep(2 * time.Minute)
		expect(t, s, webScreen, "revision 2", "not "+hubHangs)
	})
}

func TestAMemberThatHangsIsNoticedWithinTenSeconds(t *testing.T) {
	host := &fakeHost{treeIsAllowed: true}
	following(t, host, func(t *testing.T, s *Server) {
		const isSlow = "eu-1 is slow to answer. " + lastKnown
		expect(t, s, treeScreen, "Service front", "not "+isSlow)
		host.change(func() { host.hangs = []string{"tree"} })
		keepOpen(s, treeScreen, 10*time.Second)
		expect(t, s, treeScreen, "Service front", isSlow)
	})
}

func TestWhoLosesARightNoLongerSeesTheData(t *testing.T) {
	host := &fakeHost{treeIsAllowed: true}
	following(t, host, func(t *testing.T, s *Server) {
		expect(t, s, treeScreen, "Service front")
		host.change(func() { host.treeIsAllowed = false })
		keepOpen(s, treeScreen, 6*time.Second)
		expect(t, s, treeScreen, "Its objects cannot be read", "not Service front")

		host.change(func() { host.forbidden = []string{"list"} })
		time.Sleep(rightsInterval)
		expect(t, s, "", "You may not list Bundles here", "not shop/web")

		host.change(func() { host.forbidden = nil })
		time.Sleep(rightsInterval)
		expect(t, s, "", "shop/web")

		host.change(func() { host.isRevoked = true })
		time.Sleep(5 * time.Second)
		expect(t, s, "", "The host does not accept your credentials", "not shop/web")
	})
}

func TestAReaderWhoMayNotWatchSeesChanges(t *testing.T) {
	host := &fakeHost{revision: 1, forbidden: []string{"watch"}}
	following(t, host, func(t *testing.T, s *Server) {
		time.Sleep(time.Second)
		expect(t, s, webScreen, "revision 1", "not You may not list")
		host.change(func() { host.revision = 2 })
		time.Sleep(pollInterval)
		expect(t, s, webScreen, "revision 2")
	})
}
