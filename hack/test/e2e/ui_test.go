package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/flotilla-dev/flotilla/hack/test/browser"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

var screenshots = flag.String("ui.screenshots", "", "a folder for a picture of each screen of the web page")

// markup would run, or turn its line around, if it were not kept as text.
const markup = `<img src=x onerror="document.title='owned'"><script>document.title='owned'</script>` + "\u202e"

// visitor is somebody at the page of a hub of their own.
type visitor struct {
	*hub
	*browser.Browser
	namespace, address string
	stop               func()
}

func TestThePageInARealBrowser(t *testing.T) {
	t.Parallel()
	v := &visitor{hub: newHub(t, fleet.Options{Borrow: shared.Members, NoJoin: true, Values: map[string]any{"hubName": uniqueName(t)}}), stop: func() {}}
	var err error
	v.Browser, err = browser.Start(t.Context(), 1360, 1000)
	must(t, err)
	defer v.Close()
	defer func() { v.stop() }()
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
		{"each user sees what they may", v.asOthers},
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

// serve starts the page anew, as the user of a kubeconfig, and opens it.
func (v *visitor) serve(t *testing.T, kubeconfig string, flags ...string) {
	t.Helper()
	v.stop()
	var err error
	v.address, v.stop, err = browser.Serve(kubeconfig, flags...)
	must(t, err)
	v.open(t, "")
}

func (v *visitor) open(t *testing.T, path string) {
	t.Helper()
	must(t, v.Do(chromedp.Navigate(v.address+path)))
}

func (v *visitor) sees(t *testing.T, selector string, texts ...string) {
	t.Helper()
	must(t, v.Await(selector, texts...))
}

func (v *visitor) lacks(t *testing.T, selector string) {
	t.Helper()
	eventually(t, func() error {
		if shown, err := v.Text(selector); err != nil || shown != "" {
			return fmt.Errorf("%s shows %q, %w", selector, shown, err)
		}
		return nil
	})
}

// press gives an element the focus and presses Enter, so each step also shows that it needs no mouse.
func (v *visitor) press(t *testing.T, selector string) {
	t.Helper()
	must(t, v.Do(chromedp.Focus(chromedp.CSS(selector), chromedp.NodeVisible), chromedp.KeyEvent(kb.Enter)))
}

// confirm presses a button, and says yes to its question.
func (v *visitor) confirm(t *testing.T, action, question string) {
	t.Helper()
	v.press(t, `.title [data-action*="/`+action+`?"]`)
	v.sees(t, "dialog", question)
	v.picture(t, "confirm-"+action)
	must(t, v.Do(chromedp.Click(chromedp.CSS("#proceed"))))
	v.lacks(t, "dialog")
}

func (v *visitor) picture(t *testing.T, name string) {
	t.Helper()
	if planted, err := browser.Run(v.Browser, chromedp.Evaluate[bool](`!!document.querySelector("main img, main script") || document.title === "owned" || document.body.innerText.includes("\u202e")`)); planted || err != nil {
		t.Errorf("a text has become markup on the screen %s: %v", name, err)
	}
	if *screenshots != "" {
		must(t, v.Screenshot(filepath.Join(*screenshots, name+".png")))
	}
}

func (v *visitor) ship(t *testing.T, image string) {
	t.Helper()
	must(t, v.tryBundle(t.Context(), v.namespace, "web", `rollout: {stages: [{name: canary, clusters: [eu-1], soak: 1s}, {name: production, clusterSelector: {}, approval: true}]}`+"\n"+
		specOf(everywhere, aTalker("web", image, "starting "+image+"\n"+markup), aConfigMap("settings", image))))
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
	v.confirm(t, "rollback", "Return web to the content of revision 1?")
	v.sees(t, "main .title", "web Ready revision 3")
}

func (v *visitor) approve(t *testing.T) {
	v.ship(t, "web:2")
	v.sees(t, ".pipeline", "canary Passed 1/1", "production Awaiting approval 0/2")
	must(t, v.Do(chromedp.Click(chromedp.CSS("#theme"))))
	v.picture(t, "bundle-dark")

	// What was asked about is what is approved, or nothing.
	v.press(t, "button.primary[data-action]")
	v.ship(t, "web:3")
	v.sees(t, "main .title", "web Waiting revision 5")
	v.press(t, "#proceed")
	v.sees(t, "dialog", "Let revision 4", "revision 4 is not the latest")
	must(t, v.Do(chromedp.KeyEvent(kb.Escape)))
	v.confirm(t, "approve", "Let revision 5 of web into the stage production?")
	v.sees(t, ".pipeline", "production Passed 2/2", "by admin")

	v.confirm(t, "suspend", "Suspend web?")
	v.sees(t, "main .title", "web Suspended")
	v.confirm(t, "resume", "Resume web?")
	v.sees(t, "main .title", "web Ready")
}

func (v *visitor) lookAround(t *testing.T) {
	v.gateMember(t, "us-1", fmt.Sprintf(`{approval: true, windows: [{schedule: "0 2 * * 1-4", duration: 4h, timeZone: Europe/Berlin}], freezes: [{from: "2020-01-01T00:00:00Z", until: "2100-01-01T00:00:00Z", reason: %q}]}`, strings.TrimSuffix(markup, "\u202e")))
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
	v.sees(t, "main", "region=us", "Frozen until", "0 2 * * 1-4", "<img src=x", "web Ready")
	v.picture(t, "member")
}

func (v *visitor) fromElsewhere(t *testing.T) {
	uid := kubectl(t, v.Host, "get", "fb/web", "-n", v.namespace, "-o=jsonpath={.metadata.uid}")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<html><form method="post" action="%sbundles/%s/web/suspend?uid=%s"><button>Win</button></form>`, v.address, v.namespace, uid)
	}))
	defer site.Close()
	must(t, v.Do(chromedp.Navigate(site.URL)))
	v.press(t, "button")
	v.sees(t, "body", "takes no request from another site")
	if suspended := kubectl(t, v.Host, "get", "fb/web", "-n", v.namespace, "-o=jsonpath={.spec.suspend}"); suspended != "" {
		t.Error("another site has suspended the Bundle")
	}
	must(t, v.Do(chromedp.Navigate(v.address[:strings.LastIndex(strings.TrimSuffix(v.address, "/"), "/")])))
	v.sees(t, "body", "lacks the secret")

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, v.address, nil)
	must(t, err)
	request.Host = "rebound.example:" + request.URL.Port()
	answer, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	if must(t, answer.Body.Close()); answer.StatusCode != http.StatusForbidden {
		t.Errorf("another Host gets %s", answer.Status)
	}
}

func (v *visitor) asOthers(t *testing.T) {
	as := func(user string, roles ...string) {
		if len(roles) > 0 {
			v.shellOf(t, user, v.namespace, roles, nil)
		}
		_, kubeconfig, err := v.Host.User(user)
		must(t, err)
		v.serve(t, kubeconfig, "--also", v.namespace)
	}
	as("nobody")
	v.sees(t, "main", "You may not list Bundles here")
	v.picture(t, "no-right")

	v.applyBundle(t, v.hub.namespace(t), "somebody-elses", configMapSpec("theirs", "1"))
	v.ship(t, "web:4")
	as("tina", "flotilla:tenant")
	v.sees(t, ".tiles", "1 Stalled 0 Progressing 1 Waiting 0 Suspended 1 Ready")
	v.lacks(t, ".banner")
	v.open(t, "bundles/"+v.namespace+"/web")
	v.sees(t, "main .buttons", "Roll back to 5 Suspend")
	v.lacks(t, "main .primary")
	v.press(t, "#members a[href$=eu-1]")
	v.sees(t, ".log", "starting web:4", "up for")
	v.press(t, "h1 a")
	v.sees(t, "main", "take the right to list MemberClusters", "odd")
	awaitOpenLogs(t, v.Member("eu-1"), v.namespace, 0)

	as("vera", "flotilla:viewer")
	v.open(t, "bundles/"+v.namespace+"/web")
	v.sees(t, "#history", "latest")
	v.lacks(t, "main button")
	v.open(t, "bundles/"+v.namespace+"/web/members/eu-1")
	v.sees(t, "main", "Pod web-", "Reading logs takes the right")
}

func (v *visitor) outage(t *testing.T) {
	v.serve(t, v.Kubeconfig)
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
	v.sees(t, "#lost", "ui has stopped")
}
