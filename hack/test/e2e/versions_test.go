package e2e

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	gittest "github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// publisher is a tenant that also has a registry, with the image shop/web and the chart shop/app.
type publisher struct {
	*gitTenant
	registry *fleet.Registry
	image    string
	sh       *shell
}

func (h *hub) newPublisher(t *testing.T) *publisher {
	t.Helper()
	registry, err := h.StartRegistry(t.Context())
	must(t, err)
	t.Cleanup(registry.Stop)
	p := &publisher{gitTenant: h.newGitTenant(t, ""), registry: registry, image: registry.Address + "/shop/web"}
	secret, err := gittest.RegistrySecret(registry)
	must(t, err)
	for _, sort := range []v1alpha1.IntegrationType{v1alpha1.IntegrationRegistry, v1alpha1.IntegrationChartRepository} {
		h.offerSource(t, p.namespace, v1alpha1.IntegrationSpec{Type: sort, URL: p.charts()}, secret)
	}
	p.sh = newShell(t, h.Host.Kubeconfig).with("NS", p.namespace)
	return p
}

func (p *publisher) charts() string { return "oci://" + p.registry.Address + "/shop" }

// pushImage returns what a container has once it runs that build.
func (p *publisher) pushImage(tag, build string) string {
	p.t.Helper()
	digest, err := gittest.PushImage(p.t.Context(), p.registry, "shop/web", tag, build)
	must(p.t, err)
	return p.image + ":" + tag + "@" + digest
}

func (p *publisher) pushChart(version, template string) {
	p.t.Helper()
	archive := charttest.With(charttest.Files{
		"Chart.yaml": "{apiVersion: v2, name: app, version: " + version + "}", "templates/all.yaml": template,
	})
	must(p.t, gittest.PushChart(p.t.Context(), p.registry, "shop/app", version, archive))
}

// imageSpec is that of a Bundle with the Deployment web. wanted is the field that says which tag it takes.
func (p *publisher) imageSpec(member, wanted, fields string) string {
	const spec = "placement: {clusters: [%s]}\nimages: [{name: %q, %s}]\n%s"
	return specOf(fmt.Sprintf(spec, member, p.image, wanted, fields), aDeployment("web", p.image, ""))
}

func (p *publisher) expectImage(member, want string) {
	p.t.Helper()
	web := inOne(p.t, deployments, p.namespace, "web").in(p.hub.Member(member))
	if got := web.jsonpath("{.spec.template.spec.containers[0].image}"); got != want {
		p.t.Fatalf("%s runs %s, want %s", member, got, want)
	}
}

// awaitVersions waits until `flotilla versions` prints some texts of a Bundle.
func (p *publisher) awaitVersions(name string, texts ...string) {
	p.t.Helper()
	p.sh.until(p.t, "flotilla versions -n $NS -o json "+name, texts...)
}

func TestAnImageFollowsItsRangeAndNothingElse(t *testing.T) {
	t.Parallel()
	p := shared.newPublisher(t)
	first := p.pushImage("1.1.0", "a")
	shared.applyBundle(t, p.namespace, "web", p.imageSpec("eu-1", "version: ^1", ""))
	p.expectRevision("web", 1)
	p.expectImage("eu-1", first)

	for _, tag := range []string{"1.0.9", "1.1.0", "1.2.0-rc.1", "2.0.0", "latest"} {
		p.pushImage(tag, "other")
	}
	p.refresh("web", v1alpha1.Refresh{})
	p.expectRevision("web", 1)
	p.expectImage("eu-1", first)

	second := p.pushImage("1.2.0", "b")
	p.sh.run(t, "flotilla refresh web -n $NS")
	p.expectRevision("web", 2)
	p.expectImage("eu-1", second)

	p.rollBack("web", 1)
	p.refresh("web", v1alpha1.Refresh{})
	p.expectRevision("web", 3)
	p.expectImage("eu-1", first)
	p.awaitVersions("web", v1alpha1.ReasonRolledBack)
	p.sh.run(t, "flotilla refresh web -n $NS --retry")
	p.expectRevision("web", 4)
	p.expectImage("eu-1", second)

	p.registry.Stop()
	p.refresh("web", v1alpha1.Refresh{})
	p.awaitCondition("web", v1alpha1.ConditionSourcesReady, v1alpha1.ReasonSourceUnavailable, "shop/web")
	p.expectRevision("web", 4)
}

func TestANewTagGoesThroughStagesAndTheStorySaysWhoApproved(t *testing.T) {
	t.Parallel()
	p := shared.newPublisher(t)
	first := p.pushImage("main-9", "a")
	shared.applyBundle(t, p.namespace, "web", specOf(fmt.Sprintf(`
placement: {clusters: [eu-1, us-1]}
rollout: {stages: [{name: canary, clusters: [eu-1]}, {name: live, clusters: [us-1], approval: true}]}
images: [{name: %q, tagPattern: '^main-(\d+)$', paths: [/data/value]}]`, p.image), aConfigMap("web", p.image)))
	const approve = "flotilla approve web -n $NS --wait"
	p.sh.exits(t, 3, "flotilla wait web -n $NS")
	p.sh.run(t, approve)

	second := p.pushImage("main-10", "b")
	p.sh.exits(t, 3, "flotilla refresh web -n $NS && flotilla wait web -n $NS --timeout 1m")
	live := p.configMap("web").in(shared.Member("us-1"))
	p.configMap("web").expect("data.value", second)
	live.expect("data.value", first)
	p.sh.run(t, approve)
	live.expect("data.value", second)
	p.sh.until(t, "flotilla history web -n $NS", "2 Followed", "2 StagePassed canary", "2 Approved admin live", "2 Succeeded")
}

func TestAChartVersionThatFailsIsRolledBackAndNotTriedAgain(t *testing.T) {
	t.Parallel()
	p := shared.newPublisher(t)
	image := p.pushImage("1.0.0", "a")
	works := aDeployment("web", p.image, "")
	p.pushChart("1.0.0", works)
	shared.applyBundle(t, p.namespace, "web", fmt.Sprintf(`
placement: {clusters: [eu-1]}
rollout: {onFailure: Rollback}
images: [{name: %q, tag: 1.0.0}]
charts: [{name: app, repository: %q, chart: app, version: ^1}]
`, p.image, p.charts()))
	p.expectRevision("web", 1)
	p.expectImage("eu-1", image)

	p.pushChart("1.1.0", works+"\n---\n"+aDeployment("bad", fleet.BadImage, "progressDeadlineSeconds: 1,"))
	p.refresh("web", v1alpha1.Refresh{})
	p.awaitVersions("web", v1alpha1.ReasonVersionFailed)
	inOne(t, deployments, p.namespace, "bad").awaitGone()
	if status := p.refresh("web", v1alpha1.Refresh{}); status.Revision != 2 {
		t.Fatalf("the failed version has led to revision %d", status.Revision)
	}

	p.pushChart("1.1.1", works+"\n---\n"+valueFile("mended", "1"))
	p.refresh("web", v1alpha1.Refresh{})
	p.expectRevision("web", 3)
	p.configMap("mended").expect("data.value", "1")
	p.sh.run(t, "flotilla history web -n $NS", "1.1.0", "1.1.1")
}

func TestTheExampleOfPromotionCarriesOneDigestThroughThreeEnvironments(t *testing.T) {
	t.Parallel()
	p := shared.newPublisher(t)
	first := p.pushImage("1.0.0", "a")
	example := readFromRoot(t, "artifacts/examples/promotion/bundles.yaml")
	kubectlApply(t, shared.Host, strings.ReplaceAll(example, "registry.example.com", p.registry.Address), "-n", p.namespace)
	p.awaitVersions("web-production", v1alpha1.ReasonAwaitingPromotion)
	inOne(t, deployments, p.namespace, "web").in(shared.Member("us-1")).expectAbsent()

	tenant := shared.shellOf(t, uniqueName(t), p.namespace, []string{"flotilla:tenant"}, nil)
	tenant.exits(t, 1, "flotilla promote web-production -n $NS --yes", "promote")
	user := uniqueName(t)
	promoter := shared.shellOf(t, user, p.namespace, []string{"flotilla:promoter"}, nil)

	// What is promoted is the digest, wherever the tag has gone since.
	p.pushImage("1.0.0", "moved")
	promoter.until(t, "flotilla promote web-production -n $NS --dry-run", "1.0.0")
	promoter.run(t, "flotilla promote web-production -n $NS --yes --wait")
	for _, member := range []string{"eu-1", "eu-2", "us-1"} {
		p.expectImage(member, first)
	}

	second := p.pushImage("1.1.0", "b")
	p.refresh("web-dev", v1alpha1.Refresh{})
	p.awaitVersions("web-production", v1alpha1.ReasonAwaitingPromotion, "1.1.0")
	p.expectImage("us-1", first)
	promoter.run(t, "flotilla promote web-production -n $NS --yes --wait")
	p.expectImage("us-1", second)

	promoter.run(t, "flotilla promote web-production -n $NS --yes --wait --revision 1")
	p.expectImage("us-1", first)
	promoter.exits(t, 1, "flotilla promote web-production -n $NS --yes --revision 9", "9")
	p.sh.until(t, "flotilla history web-production -n $NS", user)
	p.sh.until(t, "flotilla history -A -o json", "web-production", user)
}

func TestAPromotionKeepsToTheRangeAndAHotfixWins(t *testing.T) {
	t.Parallel()
	p := shared.newPublisher(t)
	const automatic = "promoteFrom: {name: staging, automatic: true}"
	first := p.pushImage("1.0.0", "a")
	shared.applyBundle(t, p.namespace, "staging", p.imageSpec("eu-1", "version: '>=1'", ""))
	shared.applyBundle(t, p.namespace, "production", p.imageSpec("us-1", "version: ^1", automatic))
	p.expectRevision("production", 1)

	p.pushImage("2.0.0", "b")
	p.refresh("staging", v1alpha1.Refresh{})
	p.awaitVersions("production", v1alpha1.ReasonPromotionRefused, "2.0.0")
	p.sh.exits(t, 1, "flotilla promote production -n $NS --yes", "2.0.0")
	p.expectImage("us-1", first)

	hotfix := p.pushImage("1.0.1", "c")
	shared.applyBundle(t, p.namespace, "production", p.imageSpec("us-1", "tag: 1.0.1", automatic))
	p.expectRevision("production", 2)
	p.expectImage("us-1", hotfix)
	shared.applyBundle(t, p.namespace, "production", p.imageSpec("us-1", "version: ^1", automatic))
	shared.waitReady(t, p.namespace, "production")
	p.expectImage("us-1", hotfix)

	stranger := shared.shellOf(t, uniqueName(t), shared.namespace(t), []string{"flotilla:tenant"}, nil)
	stranger.write(t, "bundle.yaml", fmt.Sprintf(`apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata: {name: web}
spec:
  placement: {clusters: [eu-1]}
  promoteFrom: {name: staging, namespace: %s}
  sources: [{name: app, url: %q, folders: [{name: all, path: .}]}]
`, p.namespace, p.URL))
	stranger.exits(t, 1, "kubectl apply -n $NS -f bundle.yaml", "promoteFrom")
}

func TestACommitIsPromotedWithTheFolderOfEachEnvironment(t *testing.T) {
	t.Parallel()
	p := shared.newPublisher(t)
	files := func(value string) gittest.Files {
		return gittest.Files{"staging/a.yaml": valueFile("staging", value), "live/a.yaml": valueFile("live", value)}
	}
	p.commit("first", files("1"))
	p.follow("staging", "staging")
	shared.applyBundle(t, p.namespace, "live", followSpec(p.URL, "live")+"promoteFrom: {name: staging}")
	const promote = "flotilla promote live -n $NS --yes --wait"
	p.awaitVersions("live", v1alpha1.ReasonAwaitingPromotion)
	p.sh.run(t, promote)

	tested := p.push("staging", 2, files("2"))
	p.commit("not seen in staging", files("3"))
	p.awaitVersions("live", v1alpha1.ReasonAwaitingPromotion, tested)
	p.refresh("live", v1alpha1.Refresh{})
	p.configMap("live").expect("data.value", "1")
	// A plan is of what a ref changes on the branch, and not of what waits for a promotion.
	plan := p.sh.exits(t, 1, "flotilla diff --repository "+p.URL+" --ref "+tested, "/live", `- value: "3"`, `+ value: "2"`)
	mustLack(t, plan, `value: "1"`)
	p.sh.run(t, promote, `- value: "1"`, `+ value: "2"`)
	p.configMap("live").expect("data.value", "2")
}

func TestACommitThatProductionsBranchLacksIsNotPromoted(t *testing.T) {
	t.Parallel()
	p := shared.newPublisher(t)
	files := func(value string) gittest.Files {
		return gittest.Files{"staging/a.yaml": valueFile("staging", value), "live/a.yaml": valueFile("live", value)}
	}
	follow := func(name, branch, fields string) {
		spec := strings.Replace(followSpec(p.URL, name), "interval:", "ref: {branch: "+branch+"}, interval:", 1)
		shared.applyBundle(t, p.namespace, name, spec+fields)
	}
	p.commit("first", files("reviewed"))
	follow("staging", "main", "")
	follow("live", "main", "promoteFrom: {name: staging, automatic: true}")
	p.expectRevision("live", 1)

	_, err := p.Git("checkout", "--quiet", "-b", "mine")
	must(t, err)
	p.commit("second", files("not reviewed"))
	follow("staging", "mine", "")
	p.awaitVersions("live", v1alpha1.ReasonPromotionRefused, "not reachable")
	p.sh.exits(t, 1, "flotilla promote live -n $NS --yes", "not reachable")
	p.configMap("live").expect("data.value", "reviewed")

	_, err = p.Git("branch", "--force", "main", "mine")
	must(t, err)
	p.refresh("live", v1alpha1.Refresh{})
	p.configMap("live").await("data.value", "not reviewed")
}

func TestARangeIsFollowedInAnIndexAndKeepsItsDigestWhenItIsFrozen(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	sh := shared.shellOf(t, uniqueName(t), namespace, []string{"flotilla:tenant"}, nil).withHelm(t)
	repository := serveCharts(t, sh, "")
	shared.offer(t, namespace, repository.URL, nil)
	const apply = "flotilla apply app -n $NS --clusters eu-1 --chart app --repo $URL --wait --version "
	sh.with("URL", repository.URL).run(t, apply+"1.x")
	sh.run(t, "flotilla versions app -n $NS", "1.1.0+build")
	repository.Close()
	sh.run(t, apply+"1.1.0+build")
}

func TestANewTagWaitsForAChecksVerdictAndAtAMembersGate(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: []*fleet.Cluster{shared.Member("eu-2"), shared.Member("us-1")}})
	p := h.newPublisher(t)
	var healthy atomic.Int32
	const rules = "groups: [{name: test, rules: [{alert: Healthy, expr: healthy > 0}]}]"
	prometheus := h.startPrometheus(t, rules, func(w io.Writer) { fmt.Fprintln(w, "healthy", healthy.Load()) })
	integration := v1alpha1.IntegrationSpec{
		Type: v1alpha1.IntegrationPrometheus, URL: prometheus.URL, NamespaceSelector: &metav1.LabelSelector{},
	}
	_, err := h.api.Integrations().Create(t.Context(),
		&v1alpha1.Integration{ObjectMeta: metav1.ObjectMeta{Name: "metrics"}, Spec: integration}, metav1.CreateOptions{})
	must(t, err)
	first := p.pushImage("1.0.0", "a")
	h.applyBundle(t, p.namespace, "web", p.imageSpec("eu-2, us-1", "version: ^1", ""))
	p.expectRevision("web", 1)
	h.applyBundle(t, p.namespace, "web", p.imageSpec("eu-2, us-1", "version: ^1", `
rollout:
  onFailure: Rollback
  stages:
  - name: canary
    clusters: [eu-2]
    soak: 1s
    checks: [{name: healthy, integration: metrics, query: healthy, pass: value > 0, interval: 1s}]`))
	p.expectRevision("web", 1)
	h.gateMember(t, "us-1", "{approval: true}")
	h.awaitTerms(t, p.namespace, "web")

	p.pushImage("1.1.0", "unhealthy")
	p.refresh("web", v1alpha1.Refresh{})
	p.awaitVersions("web", v1alpha1.ReasonVersionFailed)

	healthy.Store(1)
	eventually(t, func() error {
		alerts, err := firing(t.Context(), prometheus)
		if err == nil && alerts == "" {
			return errors.New("the new value has not been scraped")
		}
		return err
	})
	second := p.pushImage("1.2.0", "b")
	p.refresh("web", v1alpha1.Refresh{})
	p.awaitCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonAwaitingMemberApproval)
	p.expectImage("eu-2", second)
	p.expectImage("us-1", first)
	h.gateMember(t, "us-1", "null")
	p.expectRevision("web", 3)
	p.expectImage("us-1", second)
}

func TestHoldsClocksAndStoriesOutliveALeaderARestartAndARestore(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Replicas: 2, Borrow: shared.Members[:2]})
	p := h.newPublisher(t)
	first := p.pushImage("1.0.0", "a")
	h.applyBundle(t, p.namespace, "staging", p.imageSpec("eu-1", "version: ^1", ""))
	h.applyBundle(t, p.namespace, "live", p.imageSpec("eu-2", "version: ^1", "promoteFrom: {name: staging}"))
	p.awaitVersions("live", v1alpha1.ReasonAwaitingPromotion)
	p.sh.run(t, "flotilla promote live -n $NS --yes --wait")
	p.pushImage("1.1.0", "b")
	p.refresh("staging", v1alpha1.Refresh{})
	p.expectRevision("staging", 2)
	p.rollBack("staging", 1)
	h.applyBundle(t, p.namespace, "staging", p.imageSpec("eu-1", "version: ^1", "follow: {minAge: 1h}"))
	p.pushImage("1.2.0", "c")
	p.refresh("staging", v1alpha1.Refresh{})
	p.expectRevision("staging", 3)

	const read = "kubectl get bundle staging -n $NS -o jsonpath={.status.versions}"
	before := p.sh.run(t, read, v1alpha1.ReasonMinAge, v1alpha1.ReasonRolledBack)
	expectTheSame := func() {
		t.Helper()
		p.refresh("staging", v1alpha1.Refresh{})
		p.expectRevision("staging", 3)
		p.expectRevision("live", 1)
		p.sh.run(t, read, before)
		p.sh.until(t, "flotilla history live -n $NS | grep -i promoted")
		p.expectImage("eu-1", first)
		p.expectImage("eu-2", first)
	}
	leader, _, err := h.Leader(t.Context())
	must(t, err)
	must(t, leader.Stop())
	p.sh.until(t, read, before)
	expectTheSame()

	for _, server := range h.Servers {
		must(t, server.Stop())
	}
	must(t, h.Server.Start(t.Context()))
	expectTheSame()

	p.sh.run(t, "flotilla backup hub.backup")
	must(t, h.LoseData(t.Context()))
	must(t, h.Server.Start(t.Context()))
	p.sh.run(t, "flotilla restore hub.backup && flotilla resume --restored")
	expectTheSame()
}

func TestACommitThatDoesNotRenderDeletesNothingAndIsNamed(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	g.commit("first", gittest.Files{
		"chart/Chart.yaml":       "{apiVersion: v2, name: app, version: 1.0.0}",
		"chart/templates/a.yaml": valueFile("from-chart", "1"),
		"eu/a.yaml":              valueFile("for-eu", "1"),
		"one/b.yaml":             valueFile("for-one", "1"),
	})
	shared.applyBundle(t, g.namespace, "web", fmt.Sprintf(`
placement: {clusters: [eu-1]}
sources:
- name: app
  url: %q
  interval: 1h
  folders: [{name: eu, path: eu, clusters: [eu-1, eu-2]}, {name: one, path: one, clusters: [eu-1]}]
charts: [{name: app, source: app, path: chart}]
`, g.URL))
	g.expectRevision("web", 1)
	expectFault := func(files gittest.Files, places ...string) {
		t.Helper()
		commit := g.commit("break it", files)
		g.refresh("web", v1alpha1.Refresh{})
		g.awaitCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonRenderFailed, append(places, commit[:12])...)
		for _, name := range []string{"from-chart", "for-eu", "for-one"} {
			g.configMap(name).expect("data.value", "1")
		}
	}
	expectFault(gittest.Files{"chart/templates/a.yaml": "\n{{ .Values.no.such }}"}, "templates/a.yaml:2")
	expectFault(
		gittest.Files{"chart/templates/a.yaml": valueFile("other", "2"), "one/b.yaml": valueFile("for-eu", "2")},
		"eu/a.yaml:1", "one/b.yaml:1")
}
