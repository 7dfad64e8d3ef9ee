package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/flotilla-dev/flotilla/hack/test/browser"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// markup would run, or turn its line around, if it were not kept as text.
const markup = `<img src=x onerror="document.title='owned'"><script>document.title='owned'</script>` + "\u202e"

func TestThePageInARealBrowser(t *testing.T) {
	t.Parallel()
	options := fleet.Options{Borrow: shared.Members, NoJoin: true, Values: map[string]any{"hubName": uniqueName(t)}}
	v := &visitor{hub: newHub(t, options)}
	var err error
	v.Browser, err = browser.Start(t.Context(), deskWidth, windowHeight)
	must(t, err)
	defer v.Close()
	defer v.stop()
	v.namespace = v.hub.namespace(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"an empty fleet fills", v.fill},
		{"a failing rollout leads to the log and is rolled back", v.failAndReturn},
		{"a stage is approved", v.approve},
		{"keys, filters and members", v.lookAround},
		{"another site gets nothing", v.fromElsewhere},
		{"three windows follow logs", v.severalLogs},
		{"a tenant and a viewer see what they may", v.asTenantAndViewer},
		{"an approver sees a first revision and a change in a template", v.asApprover},
		{"an owner approves for the one member that a role names", v.asOwner},
		{"a promoter sees what waits, and promotes it", v.asPromoter},
		{"commits are shown, with long names", v.sourcesAndLongNames},
		{"whatever hangs, the page says so", v.hang},
		{"the hub goes down and comes back", v.outage},
	} {
		if !t.Run(step.name, step.run) {
			break
		}
	}
	if problems := v.Problems(); len(problems) > 0 {
		t.Errorf("the browser's console has %q", problems)
	}
}

func (v *visitor) ship(t *testing.T, image string) {
	t.Helper()
	must(t, v.tryBundle(t.Context(), v.namespace, "web", `rollout: {stages: [{name: canary, clusters: [eu-1], soak: 1s}, {name: production, clusterSelector: {}, approval: true}]}`+"\n"+
		specOf(everywhere, aTalker("web", image, "starting "+image+"\n"+markup), aConfigMap("settings", image))))
}

func (v *visitor) isSuspended(t *testing.T) bool {
	return kubectl(t, v.Host, "get", "fb/web", "-n", v.namespace, "-o=jsonpath={.spec.suspend}") != ""
}

func (v *visitor) fill(t *testing.T) {
	v.serve(t, v.Kubeconfig)
	v.sees(t, "main", "The fleet is empty", "flotilla join")
	v.picture(t, "empty")
	for _, member := range v.Members {
		must(t, v.Join(t.Context(), member))
	}
	v.sees(t, "main", "No Bundles yet")
	v.applyBundle(t, v.namespace, "a-quiet-one", configMapSpec("quiet", "1"))
	v.ship(t, "web:1")
	v.sees(t, "tbody", "web Waiting", "a-quiet-one Ready")
	newShell(t, v.Kubeconfig).run(t, "flotilla approve web --wait -n "+v.namespace)
}

func (v *visitor) failAndReturn(t *testing.T) {
	kubectl(t, v.Host, "annotate", "fb/web", "-n", v.namespace, "kubernetes.io/change-cause="+markup)
	v.ship(t, fleet.CrashingImage)
	v.sees(t, "tbody", "web Progressing", "exits with code 1", "a-quiet-one")
	v.picture(t, "fleet")
	v.press(t, ".cause a")
	v.sees(t, "#objects", "Deployment web", "Pod web-", "container app exits with code 1")
	v.sees(t, ".log", "starting "+fleet.CrashingImage, "<img src=x", `\u202e`, "The log ends here.")
	v.sees(t, "#events", "BackOff")
	must(t, v.Do(chromedp.Reload()))
	v.sees(t, ".log", "starting "+fleet.CrashingImage)
	v.picture(t, "tree")

	v.press(t, ".crumbs a:last-child")
	v.sees(t, ".pipeline", "canary Progressing 0/1", "production Not begun")
	v.sees(t, "#history", "<img src=x", "last good")
	v.sees(t, "del, ins", "value: web:1", "value: "+fleet.CrashingImage)
	v.picture(t, "bundle")
	v.confirm(t, "rollback", "Return web to the content of revision 1?", "It has to reach eu-1")
	v.sees(t, "main .title", "web Ready revision 3")
}

func (v *visitor) approve(t *testing.T) {
	v.ship(t, "web:2")
	v.sees(t, ".pipeline", "canary Passed 1/1", "production Awaiting approval 0/2")
	v.sees(t, ".review", "Revision 4 waits", "Approve stage production", "eu-2 us-1", "- value: web:1", "+ value: web:2")
	must(t, v.Do(chromedp.Click(chromedp.CSS("#theme"))))
	v.picture(t, "bundle-dark")

	// What was asked about is what is approved, or nothing.
	v.press(t, "button.primary[data-action]")
	v.ship(t, "web:3")
	v.sees(t, "main .title", "web Waiting revision 5")
	v.sees(t, ".review", "Revision 5 waits", "+ value: web:3")
	v.sees(t, "#difference h2", "From revision 3 to 5")
	v.press(t, "#proceed")
	v.sees(t, "dialog", "Let revision 4", "it has gone on to revision 5")
	must(t, v.Do(chromedp.KeyEvent(kb.Escape)))
	v.confirm(t, "approve", "Let revision 5 of web into the stage production?")
	v.sees(t, ".pipeline", "production Passed 2/2", "by admin")
	v.sees(t, "#history", "5 latest last good Succeeded", "4 Superseded", "2 RolledBack")
	v.press(t, "#story-5 summary")
	v.sees(t, "#story-5", "StagePassed canary", "Approved production by admin", "Succeeded")
	v.picture(t, "story")

	v.confirm(t, "suspend", "Suspend web?")
	v.sees(t, "main .title", "web Suspended")
	v.confirm(t, "resume", "Resume web?")
	v.sees(t, "main .title", "web Ready")
}

func (v *visitor) lookAround(t *testing.T) {
	v.gateMember(t, "us-1", fmt.Sprintf(`{approval: true, windows: [{schedule: "0 2 * * 1-4", duration: 8h30m, timeZone: Europe/Berlin}], freezes: [{from: "2020-01-01T00:00:00Z", until: "2100-01-01T00:00:00Z", reason: %q}]}`, strings.TrimSuffix(markup, "\u202e")))
	byHand(t, v.Host, "", `{apiVersion: federation.flotilla.dev/v1alpha1, kind: MemberCluster, metadata: {name: edge}, spec: {agent: {}}}`)
	// RBAC takes such a name. The member refuses the rule, and repeats the name.
	v.applyBundle(t, v.namespace, "odd", specOf(onOne, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "<img src=x onerror=alert(1)>"}, rules: [{verbs: [get]}]}`))
	v.open(t, "")
	v.sees(t, "main", "The member edge is not Ready", "odd Stalled", "<img src=x onerror=alert(1)>")
	v.picture(t, "fleet-dark")
	must(t, v.Do(chromedp.Click(chromedp.CSS("#theme")), chromedp.KeyEvent("/")))
	// Unlike a keyboard, the library types a key even if the page has taken it for a shortcut.
	must(t, v.Do(chromedp.KeyEvent(kb.Backspace+"quiet")))
	v.sees(t, ".tiles", "0 Stalled", "1 Ready")
	must(t, v.Do(chromedp.Reload()))
	v.sees(t, ".tiles", "0 Stalled", "1 Ready")
	must(t, v.Do(chromedp.Focus(chromedp.CSS("main")), chromedp.KeyEvent("j"+kb.ArrowRight+kb.ArrowRight+kb.Enter)))
	v.sees(t, "h1", "a-quiet-one in eu-2")

	v.open(t, "members")
	v.sees(t, "tbody", "edge NotReady", "AgentNotConnected", "eu-1 Ready")
	v.picture(t, "members")
	v.press(t, `a[href$="/members/us-1"]`)
	v.sees(t, "main", "region=us", "it is frozen", "0 2 * * 1-4 for 8h30m", "<img src=x", "web Ready")
	v.picture(t, "member")
}

func (v *visitor) fromElsewhere(t *testing.T) {
	uid := kubectl(t, v.Host, "get", "fb/web", "-n", v.namespace, "-o=jsonpath={.metadata.uid}")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<html><form method="post" action="%sbundles/%s/web/suspend?uid=%s"><button>Win</button></form>`, v.page.Address, v.namespace, uid)
	}))
	defer site.Close()
	must(t, v.Do(chromedp.Navigate(site.URL)))
	v.press(t, "button")
	v.sees(t, "body", "takes no request from another site")
	if v.isSuspended(t) {
		t.Error("another site has suspended the Bundle")
	}
	must(t, v.Do(chromedp.Navigate(v.page.Address[:strings.LastIndex(strings.TrimSuffix(v.page.Address, "/"), "/")])))
	v.sees(t, "body", "lacks the secret")

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, v.page.Address, nil)
	must(t, err)
	request.Host = "rebound.example:" + request.URL.Port()
	answer, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	if must(t, answer.Body.Close()); answer.StatusCode != http.StatusForbidden {
		t.Errorf("another Host gets %s", answer.Status)
	}
}

// A browser has six plain connections to one address, and each window has two streams.
func (v *visitor) severalLogs(t *testing.T) {
	for _, member := range []string{"eu-1", "eu-2", "us-1"} {
		window := v.inNewWindow(t)
		window.open(t, "bundles/"+v.namespace+"/web/members/"+member)
		window.sees(t, ".log", "starting web:3", "up for")
	}
	v.open(t, "bundles/"+v.namespace+"/a-quiet-one")
	v.confirm(t, "suspend", "Suspend a-quiet-one?")
	v.confirm(t, "resume", "Resume a-quiet-one?")
	v.sees(t, "main .title", "a-quiet-one Ready")
}

// long returns a name with as many characters as most names may have, and no place to break it.
func long(beginning string) string { return beginning + strings.Repeat("w", 63-len(beginning)) }

func (v *visitor) sourcesAndLongNames(t *testing.T) {
	member, name := long("edge"), long("followed")
	byHand(t, v.Host, "", fmt.Sprintf(`{apiVersion: federation.flotilla.dev/v1alpha1, kind: MemberCluster,
  metadata: {name: %s, labels: {example.com/%s: %s}}, spec: {agent: {}, tenants: [{namespaceSelector: {}}]}}`,
		member, long("key"), long("value")))
	g := v.newGitTenant(t, "")
	first := g.commit("Begin", sources.Files{"app/a.yaml": valueFile(long("settings"), "1")})
	v.applyBundle(t, g.namespace, name, followSpec(g.URL, "app"))
	v.waitReady(t, g.namespace, name)
	second := g.commit(markup, sources.Files{"app/a.yaml": valueFile(long("settings"), long("two")+long("two"))})
	g.refresh(name, v1alpha1.Refresh{})
	staged := fmt.Sprintf("placement: {clusters: [eu-1, %s]}\nrollout: {stages: [{name: %s, clusters: [eu-1]}]}",
		member, long("stage"))
	v.applyBundle(t, g.namespace, long("staged"), specOf(staged, aTalker(long("talker")[:45], "web:1", long("line"))))

	v.serve(t, v.Kubeconfig)
	v.sees(t, "tbody", long("staged"), name)
	v.picture(t, "long-fleet")
	v.open(t, "bundles/"+g.namespace+"/"+name)
	v.sees(t, "#sources", "app", g.URL, second[:8], "<img src=x", " by ")
	v.sees(t, "#history", second[:8], "<img src=x", first[:8], "Begin")
	v.choose(t, "for", "r")
	v.sees(t, "#compared", long("settings"), `- value: "1"`, "+ value: two")
	v.picture(t, "long-sources")
	for picture, screen := range map[string]struct{ path, text string }{
		"long-bundle":   {"bundles/" + g.namespace + "/" + long("staged"), "All of revision 1"},
		"long-tree":     {"bundles/" + g.namespace + "/" + long("staged") + "/members/eu-1", long("line")},
		"long-versions": {"versions", name},
		"long-members":  {"members", long("value")},
		"long-member":   {"members/" + member, "No change may begin: it is not Ready"},
	} {
		v.open(t, screen.path)
		v.sees(t, "main", screen.text)
		v.picture(t, picture)
	}
}

// hang freezes the hub below one window, and the CLI below another. In each, a request is cancelled on its way.
func (v *visitor) hang(t *testing.T) {
	other := v.inNewWindow(t)
	other.serve(t, v.Kubeconfig)
	defer other.stop()
	windows := []*visitor{v, other}
	for _, window := range windows {
		window.open(t, "bundles/"+v.namespace+"/web")
		window.sees(t, "#history", "Roll back")
		window.press(t, `[data-action*="/suspend?"]`)
	}
	must(t, syscall.Kill(v.Server.PID(), syscall.SIGSTOP))
	wakeHub := sync.OnceFunc(func() { must(t, syscall.Kill(v.Server.PID(), syscall.SIGCONT)) })
	defer wakeHub()
	must(t, other.page.Process.Signal(syscall.SIGSTOP))
	began := time.Now()
	for _, window := range windows {
		window.press(t, "#proceed")
		window.press(t, "#cancel")
		window.sees(t, "#cancelled", "Cancelled")
		window.press(t, `#history [data-action*="/rollback?"]`)
	}
	v.sees(t, "#stale", "The hub", "what was last known")
	other.sees(t, "#lost", "ui does not answer", "what was last known")
	if took := time.Since(began); took > 10*time.Second {
		t.Errorf("the warnings came after %s", took)
	}
	for _, window := range windows {
		const inView = `scrollTo(0, document.body.scrollHeight), scrollY > 0 && [...document.querySelectorAll(".alarm")]
  .some((alarm) => alarm.innerText && alarm.checkVisibility() && alarm.getBoundingClientRect().top === 0)`
		window.holds(t, inView, "the warning has scrolled away")
	}
	other.screenshot(t, "cli-hangs")

	wakeHub()
	must(t, other.page.Process.Signal(syscall.SIGCONT))
	for _, window := range windows {
		window.lacks(t, ".alarm")
		window.sees(t, "dialog", "Return web to the content")
	}
	if v.isSuspended(t) {
		t.Error("a request that was cancelled has suspended the Bundle")
	}
}

func (v *visitor) outage(t *testing.T) {
	v.open(t, "")
	v.sees(t, "tbody", "odd")
	v.Server.Kill()
	v.sees(t, "body", "The hub is down", "what was last known", "odd")
	v.picture(t, "stale")
	v.serve(t, v.Kubeconfig)
	v.sees(t, "main", "The hub is down", "kubectl describe apiservice")
	v.picture(t, "down")
	must(t, v.Server.Start(t.Context()))
	v.sees(t, "tbody", "odd")
	v.stop()
	v.sees(t, "#lost", "ui does not answer")
}
