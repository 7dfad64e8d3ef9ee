package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	gittest "github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestACommitMakesARevisionOnlyIfItChangesWhatTheBundleReads(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, v1alpha1.ForgeGitHub)
	g.commit("first", gittest.Files{"deploy/a.yaml": valueFile("a", "1"), "deploy/b.yaml": valueFile("b", "1")})
	g.follow("web", "deploy")
	uid := g.configMap("a").await("data.value", "1").GetUID()

	second := g.push("web", 2, gittest.Files{"deploy/a.yaml": valueFile("a", "2")})
	g.configMap("a").expect("data.value", "2")
	want := v1alpha1.SourceCommit{Source: "app", Commit: second, Author: gittest.Author, Subject: "change web"}
	if got := apiWaitRevision(t, g.namespace, "web-2").Commits; len(got) != 1 || got[0] != want {
		t.Errorf("the revision has the commits %v", got)
	}
	mark := gittest.CommitStatus{Forge: "GitHub", Project: "shop/web", Commit: second, State: "success"}
	g.awaitMark(mark, "web: Ready")

	moved := g.push("web", 2, gittest.Files{
		"README.md": "# Web", "deploy/a.yaml": gittest.Removed, "deploy/inner/moved.yaml": valueFile("a", "2"),
	})
	b := apiGet(t, g.namespace, "web")
	if b.Generation != 1 || b.Status.Sources[0].Commit != moved {
		t.Errorf("generation %d, sources %v", b.Generation, b.Status.Sources)
	}
	question := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	for commit, revision := range map[string]int64{second[:9]: 2, moved: 2, strings.Repeat("1", 40): 0} {
		answer, err := shared.api.Bundles(g.namespace).Refresh(t.Context(), "web", &v1alpha1.Refresh{Commit: commit}, question)
		must(t, err)
		if answer.Revision != revision {
			t.Errorf("for %s the answer is revision %d, want %d", commit, answer.Revision, revision)
		}
	}

	// A forced push to the same content changes nothing either.
	_, err := g.Git("reset", "--hard", second)
	must(t, err)
	g.push("web", 2, gittest.Files{"NOTES": "rewritten"})
	g.configMap("a").expect("metadata.uid", uid)
}

// awaitMark waits until the last status that the forge has for a commit is as wanted.
func (g *gitTenant) awaitMark(want gittest.CommitStatus, description string) {
	g.t.Helper()
	eventually(g.t, func() error {
		for _, got := range slices.Backward(g.server.Forge.Statuses()) {
			if got.Commit != want.Commit {
				continue
			}
			want.Context, want.Description = got.Context, description
			if got != want || !strings.HasPrefix(got.Context, "flotilla/") || !strings.HasSuffix(got.Context, "/"+g.namespace) {
				return fmt.Errorf("the commit has %+v, want %+v", got, want)
			}
			return nil
		}
		return fmt.Errorf("the commit %s has no status", want.Commit)
	})
}

func TestABadCommitStallsDeletesNothingAndStopsNoRepair(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, v1alpha1.ForgeGitea)
	good := g.commit("first", gittest.Files{"deploy/a.yaml": valueFile("a", "1"), "deploy/b.yaml": valueFile("b", "1")})
	g.follow("web", "deploy")
	uid := g.configMap("a").get().GetUID()

	const lfs = "version https://git-lfs.github.com/spec/v1\noid sha256:0000\nsize 12\n"
	const sops = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n" +
		"  k: ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]\n"
	foreign := strings.Replace(valueFile("c", "1"), "name: c", "name: c\n  namespace: kube-system", 1)
	var bad string
	for _, c := range []struct {
		files gittest.Files
		text  string
	}{
		{gittest.Files{"deploy": gittest.Removed, "renamed/a.yaml": valueFile("a", "1")}, "deploy"},
		{gittest.Files{"deploy/a.yaml": "# nothing\n", "deploy/b.yaml": gittest.Removed}, "holds no Kubernetes objects"},
		{gittest.Files{"deploy/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n\tname: a\n"}, "deploy/a.yaml:4"},
		{gittest.Files{"deploy/a.yaml": lfs}, "deploy/a.yaml"},
		{gittest.Files{"deploy/s.yaml": sops}, "deploy/s.yaml:"},
		{gittest.Files{"deploy/c.yaml": "\n" + foreign}, "deploy/c.yaml:2"},
	} {
		_, err := g.Git("reset", "--hard", good)
		must(t, err)
		bad = g.commit("bad", c.files)
		g.refresh("web", v1alpha1.Refresh{})
		status := g.awaitCondition("web", v1alpha1.ConditionStalled, v1alpha1.ReasonSourceInvalid, bad[:12], c.text)
		if status.Revision != 1 {
			t.Fatalf("a bad commit has made revision %d", status.Revision)
		}
	}
	g.awaitMark(gittest.CommitStatus{Forge: "Gitea", Project: "shop/web", Commit: bad, State: "failure"}, "web: SourceInvalid")
	g.configMap("b").delete()
	g.configMap("b").await("data.value", "1")

	_, err := g.Git("reset", "--hard", good)
	must(t, err)
	g.push("web", 1, nil)

	// An edit that names a missing path leaves the members on their revision too.
	shared.applyBundle(t, g.namespace, "web", followSpec(g.URL, "mistyped"))
	g.awaitCondition("web", v1alpha1.ConditionStalled, v1alpha1.ReasonSourceInvalid, "mistyped")
	g.configMap("b").delete()
	g.configMap("b").await("data.value", "1")
	g.follow("web", "deploy")
	g.configMap("a").expect("metadata.uid", uid)
}

func TestACommitOrAnEditThatDropsMostObjectsIsHeld(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	files := gittest.Files{}
	for _, name := range []string{"a", "b", "c", "d"} {
		files["deploy/"+name+".yaml"] = valueFile(name, "1")
	}
	g.commit("first", files)
	g.follow("web", "deploy")
	g.commit("oops", gittest.Files{"deploy/b.yaml": "", "deploy/c.yaml": "", "deploy/d.yaml": ""})
	g.refresh("web", v1alpha1.Refresh{})
	g.awaitCondition("web", v1alpha1.ConditionStalled, v1alpha1.ReasonPrunesHeld)
	g.push("web", 3, files)

	shared.applyBundle(t, g.namespace, "web", specOf(onOne, aConfigMap("a", "1")))
	status := g.awaitCondition("web", v1alpha1.ConditionStalled, v1alpha1.ReasonPrunesHeld)
	g.configMap("d").expect("data.value", "1")
	if meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionSourcesReady) != nil || len(status.Sources) > 0 {
		t.Errorf("status still speaks of sources: %+v", status)
	}
}

func TestARollbackHoldsUntilSomethingNewerAppears(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	g.commit("first", gittest.Files{"deploy/a.yaml": valueFile("a", "1")})
	g.follow("web", "deploy")
	g.push("web", 2, gittest.Files{"deploy/a.yaml": valueFile("a", "2")})

	g.rollBack("web", 1)
	g.push("web", 3, gittest.Files{"README.md": "A commit to something else is nothing newer."})
	g.configMap("a").expect("data.value", "1")
	g.refresh("web", v1alpha1.Refresh{Retry: true})
	g.expectRevision("web", 4)
	g.configMap("a").expect("data.value", "2")

	g.rollBack("web", 3)
	g.expectRevision("web", 5)
	g.push("web", 6, gittest.Files{"deploy/a.yaml": valueFile("a", "3")})
	g.configMap("a").expect("data.value", "3")
}

func TestOneCommitMovesAnObjectBetweenTwoBundles(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	moving := valueFile("moving", "1")
	g.commit("first", gittest.Files{"a/a.yaml": valueFile("a", "1"), "a/m.yaml": moving, "b/b.yaml": valueFile("b", "1")})
	g.follow("a", "a")
	g.follow("b", "b")
	uid := g.configMap("moving").get().GetUID()

	before := g.server.Fetches()
	g.push("a", 2, gittest.Files{"a/m.yaml": gittest.Removed, "b/m.yaml": moving})
	g.configMap("moving").awaitOwner("Bundle/" + g.namespace + "/b")
	if fetches := g.server.Fetches() - before; fetches != 1 {
		t.Errorf("the two Bundles have made %d fetches", fetches)
	}

	// The Bundle that is to take the object cannot resolve the commit.
	g.commit("back", gittest.Files{"a/m.yaml": moving, "b/m.yaml": gittest.Removed, "a/broken.yaml": "kind: [\n"})
	g.refresh("b", v1alpha1.Refresh{})
	g.awaitCondition("b", v1alpha1.ConditionReady, v1alpha1.ReasonAwaitingCommit, "Bundle/"+g.namespace+"/a")
	g.push("a", 3, gittest.Files{"a/broken.yaml": gittest.Removed})
	g.configMap("moving").awaitOwner("Bundle/" + g.namespace + "/a")
	g.expectRevision("b", 3)
	g.configMap("moving").expect("metadata.uid", uid)
}

func TestAMoveThatIsRevertedHalfWayThroughItsApprovalsDeletesNothing(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	moving := valueFile("moving", "1")
	g.commit("first", gittest.Files{"a/a.yaml": valueFile("a", "1"), "a/m.yaml": moving, "b/b.yaml": valueFile("b", "1")})
	for _, name := range []string{"a", "b"} {
		shared.applyBundle(t, g.namespace, name, followSpec(g.URL, name)+"rollout: {stages: [{name: all, clusters: [eu-1], approval: true}]}")
		g.approve(name, "all", 1)
		g.expectRevision(name, 1)
	}
	uid := g.configMap("moving").get().GetUID()

	g.commit("move", gittest.Files{"a/m.yaml": gittest.Removed, "b/m.yaml": moving})
	g.refresh("a", v1alpha1.Refresh{})
	g.approve("a", "all", 2)
	g.expectRevision("a", 2)
	g.awaitCondition("b", v1alpha1.ConditionReady, v1alpha1.ReasonAwaitingApproval)

	// The member is left on revisions of a and b that both lack the object.
	g.commit("revert", gittest.Files{"a/m.yaml": moving, "b/m.yaml": gittest.Removed})
	g.refresh("a", v1alpha1.Refresh{})
	g.refresh("b", v1alpha1.Refresh{})
	g.expectRevision("b", 3)
	g.approve("a", "all", 3)
	g.expectRevision("a", 3)
	g.configMap("moving").expect("metadata.uid", uid)
}

func TestOverlaysGiveMembersTheirOwnVersionOfAnObject(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	overlay := "resources: [../base]\npatches:\n- patch: |\n    {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: %s}}\n"
	g.commit("first", gittest.Files{
		"common/c.yaml":           valueFile("common", "${{ cluster.name }}"),
		"base/kustomization.yaml": "resources: [a.yaml, web.yaml]\n",
		"base/a.yaml":             valueFile("a", "base"),
		"base/web.yaml":           aDeployment("web", "web:1", "replicas: 6,"),
		"eu/kustomization.yaml":   fmt.Sprintf(overlay, "europe"),
		"us/kustomization.yaml":   fmt.Sprintf(overlay, "america"),
	})
	shared.applyBundle(t, g.namespace, "web", fmt.Sprintf(`
placement: {clusterSelector: {}}
substitute: true
replicas: [{target: {kind: Deployment}, strategy: Weighted}]
rollout: {stages: [{name: canary, clusters: [eu-1]}, {name: others, clusters: [eu-2, us-1], approval: true}]}
sources:
- name: app
  url: %s
  folders:
  - {name: common, path: common}
  - {name: eu, path: eu, clusterSelector: {matchLabels: {region: eu}}}
  - {name: us, path: us, clusters: [us-1]}
`, g.URL))
	approve := func(revision int64) {
		g.approve("web", "others", revision)
		g.expectRevision("web", revision)
	}
	approve(1)
	us := shared.Member("us-1")
	g.configMap("a").expect("data.value", "europe")
	g.configMap("a").in(us).expect("data.value", "america")
	g.configMap("common").in(us).expect("data.value", "us-1")
	inOne(t, deployments, g.namespace, "web").in(us).expect("spec.replicas", 2)

	// A commit goes through the stages as an edit does.
	g.commit("second", gittest.Files{"us/kustomization.yaml": fmt.Sprintf(overlay, "later")})
	g.refresh("web", v1alpha1.Refresh{})
	g.awaitCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonAwaitingApproval)
	g.configMap("a").in(us).expect("data.value", "america")
	approve(2)
	g.configMap("a").in(us).expect("data.value", "later")
}

func TestAChartComesFromASourceWithItsDependenciesAndFilesOfValues(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	const chartFile = "apiVersion: v2\nname: %s\nversion: 1.0.0\n"
	archive := charttest.Pack(charttest.Files{
		"remote/Chart.yaml": fmt.Sprintf(chartFile, "remote"), "remote/templates/c.yaml": valueFile("remote", "fetched"),
	})
	g.server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.URL.Path {
		case "/charts/index.yaml":
			fmt.Fprint(w, "apiVersion: v1\nentries:\n  remote:\n  - {name: remote, version: 1.0.0, urls: [remote.tgz]}\n")
		case "/charts/remote.tgz":
			_, _ = w.Write(archive)
		default:
			next.ServeHTTP(w, r)
		}
	})
	charts := g.server.URL + "/charts"
	g.commit("first", gittest.Files{
		"web/Chart.yaml": fmt.Sprintf(chartFile, "web") + "dependencies:\n" +
			"- {name: local, version: 1.0.0, repository: 'file://../local'}\n" +
			"- {name: remote, version: 1.0.0, repository: '" + charts + "'}\n",
		"web/values.yaml":        "{a: chart, b: chart, c: chart, d: chart}\n",
		"web/templates/c.yaml":   valueFile("web", "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.d }}"),
		"local/Chart.yaml":       fmt.Sprintf(chartFile, "local"),
		"local/templates/c.yaml": valueFile("local", "found"),
		"envs/prod.yaml":         "{b: file, c: file, d: file}\n",
		"envs/eu.yaml":           "{d: member}\n",
	})
	shared.applyBundle(t, g.namespace, "web", fmt.Sprintf(`
placement: {clusters: [eu-1]}
sources: [{name: app, url: %q}]
charts:
- name: web
  source: app
  path: web
  valuesFiles: [{source: app, path: envs/prod.yaml}]
  values: {c: spec}
  memberValues: [{name: eu, clusters: [eu-1], valuesFiles: [{source: app, path: envs/eu.yaml}]}]
`, g.URL))
	g.awaitCondition("web", v1alpha1.ConditionStalled, v1alpha1.ReasonSourceInvalid, "no Integration offers")
	spec := v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationChartRepository, URL: charts}
	shared.offerSource(t, g.namespace, spec, g.server.Secret())
	g.refresh("web", v1alpha1.Refresh{})
	g.expectRevision("web", 1)
	g.configMap("web").expect("data.value", "chart file spec member")
	g.configMap("local").expect("data.value", "found")
	g.configMap("remote").expect("data.value", "fetched")

	g.push("web", 2, gittest.Files{"envs/prod.yaml": "{b: later}\n"})
	g.configMap("web").expect("data.value", "chart later spec member")
}

func TestSourcesAreReadOverSSHAndFromARegistry(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	g.commit("first", gittest.Files{"a.yaml": valueFile("over-ssh", "1")})
	sshd, err := gittest.StartSSH(t.TempDir(), 2)
	must(t, err)
	t.Cleanup(sshd.Stop)
	shared.offerSource(t, g.namespace, v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationGitRepository, URL: sshd.URL}, sshd.Secret())

	registry, err := shared.StartRegistry(t.Context())
	must(t, err)
	t.Cleanup(registry.Stop)
	secret, err := gittest.RegistrySecret(registry)
	must(t, err)
	address := "oci://" + registry.Address + "/shop"
	shared.offerSource(t, g.namespace, v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationRegistry, URL: address}, secret)
	publish := func(tag string) {
		_, err := gittest.PushArtifact(t.Context(), registry, "shop/web", tag, gittest.Files{"a.yaml": valueFile("from-oci", tag)})
		must(t, err)
	}
	publish("1.0.0")

	shared.applyBundle(t, g.namespace, "web", fmt.Sprintf(`
placement: {clusters: [eu-1]}
sources:
- {name: git, url: %q, ref: {branch: main}, folders: [{name: all, path: .}]}
- {name: oci, url: %q, ref: {version: ^1.0}, folders: [{name: all, path: .}]}
`, sshd.URL+g.Dir, address+"/web"))
	g.expectRevision("web", 1)
	publish("1.1.0")
	publish("2.0.0")
	g.push("web", 2, gittest.Files{"a.yaml": valueFile("over-ssh", "2")})
	g.configMap("over-ssh").expect("data.value", "2")
	g.configMap("from-oci").expect("data.value", "1.1.0")
}

func TestATenantGetsNothingThatWasFetchedWithAnothersCredentials(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	g.commit("first", gittest.Files{"a.yaml": valueFile("a", "private")})
	g.follow("web", ".")

	other := *g
	other.namespace = shared.namespace(t)
	shared.applyBundle(t, other.namespace, "web", followSpec(g.URL, "."))
	other.awaitCondition("web", v1alpha1.ConditionStalled, v1alpha1.ReasonSourceUnavailable, "no Integration offers")
	preview, err := shared.api.Bundles(other.namespace).Preview(
		t.Context(), "web", apiGet(t, other.namespace, "web"), metav1.CreateOptions{})
	must(t, err)
	if text := fmt.Sprint(preview); strings.Contains(text, "private") || !strings.Contains(text, "no Integration offers") {
		t.Errorf("the preview is %s", text)
	}

	wrong := g.server.Secret()
	wrong["password"] = []byte("another")
	spec := v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationGitRepository, URL: g.server.URL}
	shared.offerSource(t, other.namespace, spec, wrong)
	other.awaitCondition("web", v1alpha1.ConditionStalled, v1alpha1.ReasonSourceUnavailable, "401")
	other.configMap("a").expectAbsent()
}

func TestAPreviewAndADryRunBuildAnotherRefAndStoreNothing(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	g.commit("first", gittest.Files{"a.yaml": valueFile("a", "1")})
	// Checking a branch out makes it the default of the served repository, so the Bundle names its own.
	spec := strings.Replace(followSpec(g.URL, "."), "interval:", "ref: {branch: main}, interval:", 1)
	shared.applyBundle(t, g.namespace, "web", spec)
	g.expectRevision("web", 1)
	_, err := g.Git("checkout", "--quiet", "-b", "next")
	must(t, err)
	g.commit("second", gittest.Files{"a.yaml": valueFile("a", "2")})

	b := apiGet(t, g.namespace, "web")
	b.Spec.Sources[0].Ref = &v1alpha1.SourceRef{Name: "next"}
	preview, err := shared.api.Bundles(g.namespace).Preview(t.Context(), "web", b, metav1.CreateOptions{})
	must(t, err)
	objects := preview.Clusters[0].Objects
	if len(objects) != 1 || len(objects[0].Fields) != 1 || objects[0].Fields[0].To != `"2"` {
		t.Errorf("the preview is %+v", preview)
	}

	g.commit("third", gittest.Files{"b.yaml": "kind: [\n"})
	eventually(t, func() error {
		b.ResourceVersion = apiGet(t, g.namespace, "web").ResourceVersion
		_, err := shared.api.Bundles(g.namespace).Update(t.Context(), b, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil || !strings.Contains(err.Error(), "b.yaml:") {
			return fmt.Errorf("the dry run ends with %w", err)
		}
		return nil
	})
	g.refresh("web", v1alpha1.Refresh{})
	g.expectRevision("web", 1)
	g.configMap("a").expect("data.value", "1")
}

func TestWithTheRepositoryGoneAllElseStillWorks(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: []*fleet.Cluster{shared.Member("eu-2"), shared.Member("us-1")}})
	g := h.newGitTenant(t, "")
	g.commit("first", gittest.Files{"a.yaml": valueFile("a", "1")})
	h.applyBundle(t, g.namespace, "web", followSpecOn("eu-2", g.URL, "."))
	g.expectRevision("web", 1)
	first, second := g.configMap("a").in(h.Member("eu-2")), g.configMap("a").in(h.Member("us-1"))

	// A commit waits at a gate as an edit does.
	h.gateMember(t, "eu-2", "{approval: true}")
	h.waitStatus(t, g.namespace, "web", func(status v1alpha1.BundleStatus) error {
		if len(status.Terms) == 0 {
			return errors.New("the member has no gate yet")
		}
		return nil
	})
	g.commit("second", gittest.Files{"a.yaml": valueFile("a", "2")})
	g.refresh("web", v1alpha1.Refresh{})
	g.awaitCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonAwaitingMemberApproval)
	first.expect("data.value", "1")
	h.gateMember(t, "eu-2", "null")
	g.expectRevision("web", 2)
	g.server.Stop()

	must(t, h.Server.Stop())
	must(t, h.Server.Start(t.Context()))
	g.awaitCondition("web", v1alpha1.ConditionSourcesReady, v1alpha1.ReasonSourceUnavailable, "source app")
	g.expectRevision("web", 2)
	metrics, err := h.Server.Metrics(t.Context())
	must(t, err)
	if failing := metrics.Sum("flotilla_sources_failing"); failing != 1 {
		t.Errorf("the metric counts %v sources", failing)
	}
	first.delete()
	first.await("data.value", "2")

	h.applyBundle(t, g.namespace, "web", followSpecOn("eu-2, us-1", g.URL, "."))
	second.await("data.value", "2")

	sh := newShell(t, h.Host.Kubeconfig)
	sh.run(t, "flotilla backup hub.backup")
	must(t, h.LoseData(t.Context()))
	must(t, h.Server.Start(t.Context()))
	sh.run(t, "flotilla restore hub.backup && flotilla resume --restored")
	g.expectRevision("web", 2)
	g.rollBack("web", 1)
	g.expectRevision("web", 3)
	second.expect("data.value", "1")
}

func TestTheExampleOfSourcesIsDelivered(t *testing.T) {
	t.Parallel()
	g := shared.newGitTenant(t, "")
	must(t, os.CopyFS(g.Dir, os.DirFS("../../../artifacts/examples/sources")))
	g.commit("first", nil)
	example := readFromRoot(t, "artifacts/examples/sources/bundle.yaml")
	kubectlApply(t, shared.Host, strings.Replace(example, "https://git.example.com/shop/web.git", g.URL, 1), "-n", g.namespace)
	g.expectRevision("greeting", 1)
	g.configMap("greeting").expect("data.currency", "EUR")
	g.configMap("greeting").in(shared.Member("us-1")).expect("data.currency", "USD")
}
