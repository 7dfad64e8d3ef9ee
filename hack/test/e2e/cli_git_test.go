package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/browser"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// checkout is a repository that a hub offers to one namespace.
type checkout struct{ *sources.Repository }

func (h *hub) newCheckout(t *testing.T, namespace string) checkout {
	t.Helper()
	server, err := sources.StartServer(t.TempDir())
	must(t, err)
	t.Cleanup(server.Stop)
	repository, err := server.NewRepository(namespace)
	must(t, err)
	kubectlApply(t, h.Host, fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: %[1]s, namespace: flotilla-system}
stringData: {token: %[3]q, ca.crt: %[4]q}
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata: {name: %[1]s}
spec:
  type: GitRepository
  url: %[2]s
  secretRef: {name: %[1]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
`, namespace, server.URL, server.Password, server.CA))
	t.Cleanup(func() {
		mustBeDeleted(t, h.api.Integrations().Delete(context.Background(), namespace, metav1.DeleteOptions{}))
	})
	return checkout{repository}
}

func (c checkout) commit(t *testing.T, subject string, files sources.Files) string {
	t.Helper()
	id, err := c.Commit(subject, files)
	must(t, err)
	return id
}

// propose makes a commit that only the ref of a pull request leads to.
func (c checkout) propose(t *testing.T, number int, files sources.Files) {
	t.Helper()
	id := c.commit(t, "Propose", files)
	for _, args := range [][]string{{"update-ref", fmt.Sprintf("refs/pull/%d/merge", number), id}, {"reset", "--hard", "HEAD~"}} {
		_, err := c.Git(args...)
		must(t, err)
	}
}

// plannerShell is that of a user who has only the role for CI jobs.
func (h *hub) plannerShell(t *testing.T) *shell {
	t.Helper()
	user := uniqueName(t)
	kubectl(t, h.Host, "create", "clusterrolebinding", user, "--clusterrole", "flotilla:ci", "--user", user)
	_, kubeconfig, err := h.Host.User(user)
	must(t, err)
	sh := newShell(t, kubeconfig)
	sh.until(t, "kubectl auth can-i list bundles.federation.flotilla.dev")
	return sh
}

func bundleFile(namespace, name, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: federation.flotilla.dev/v1alpha1, kind: Bundle, metadata: {name: %s, namespace: %s, %s},\n"+
		" spec: {placement: {clusterSelector: {}}, %s}}\n", name, namespace, metadata, spec)
}

func folderSource(url, path string) string {
	return fmt.Sprintf("sources: [{name: app, url: %q, folders: [{name: all, path: %s}]}]", url, path)
}

func settingsFile(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}\n", name, value)
}

func mustLack(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

func TestCLIFollowsAFolderInGit(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	repository := shared.newCheckout(t, namespace)
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace).with("URL", repository.URL)
	settings := inOne(t, configMaps, namespace, "settings")

	first := repository.commit(t, "Begin", sources.Files{"deploy/a.yaml": settingsFile("settings", "one")})
	sh.exits(t, 1, "flotilla apply web -n $NS --git $URL --all-clusters", "both --git and --path")
	sh.run(t, "flotilla apply web -n $NS --git $URL --ref main --path deploy/ --all-clusters --wait", "created: revision 1, 1 folder")
	sh.run(t, "flotilla apply web -n $NS --git $URL --ref main --path deploy", "unchanged")
	sh.run(t, "flotilla status web -n $NS", "main "+first[:8]+" "+sources.Author+" Begin")

	// The commit that is waited for is never the newest when the hub looks.
	second := repository.commit(t, "<b>Bold</b> change", sources.Files{"deploy/a.yaml": settingsFile("settings", "two")})
	repository.commit(t, "<i>Explain</i>", sources.Files{"README.md": "Hello"})
	sh.run(t, "flotilla wait web -n $NS --commit "+second)
	settings.expect("data.value", "two")
	sh.run(t, "flotilla history web -n $NS", "~folder/repository/manifests", "<i>Explain</i> ("+sources.Author+")")
	sh.exits(t, 1, "flotilla diff web -n $NS --revision 1", "- value: two + value: one")
	sh.exits(t, 4, "flotilla wait web -n $NS --timeout 2s --commit 0123456789", "has not come to commit")

	address, stop, err := browser.Serve(shared.Kubeconfig, "-n", namespace)
	must(t, err)
	defer stop()
	eventually(t, func() error {
		response, err := http.Get(strings.TrimSuffix(address, "/") + "/bundles/" + namespace + "/web")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		if !strings.Contains(string(page), `id="sources"`) || !strings.Contains(string(page), "&lt;i&gt;Explain") {
			return fmt.Errorf("the page lacks the commit: %s", page)
		}
		mustLack(t, string(page), "<i>Explain")
		return err
	})

	sh.run(t, "flotilla rollback web -n $NS --wait")
	sh.run(t, "flotilla refresh --repository $URL", "a rollback has left")
	settings.expect("data.value", "one")
	sh.run(t, "flotilla refresh web -n $NS --retry --wait")
	settings.expect("data.value", "two")

	bad := repository.commit(t, "Break", sources.Files{"deploy/b.yaml": "a: [\n"})
	sh.exits(t, 1, "flotilla wait --repository $URL --commit "+bad, "deploy/b.yaml", "does not take commit")
	sh.exits(t, 1, "flotilla refresh web -n $NS", "deploy/b.yaml")
	fix := repository.commit(t, "Mend", sources.Files{"deploy/b.yaml": sources.Removed})
	sh.run(t, "flotilla wait web -n $NS --commit "+fix)
}

func TestCLITakesAFolderOfBundles(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace)
	write := func(name, team, value string) {
		resources := "resources: [" + settingsFile(name, value) + "]"
		sh.write(t, "bundles/"+name+".yaml", bundleFile(namespace, name, "labels: {team: "+team+"}", resources))
	}
	write("a", "red", "1")
	// With one Bundle in the folder too, -l must not be taken for its members.
	sh.exits(t, 1, "flotilla apply -f bundles -l region=eu", "no Bundle has the labels")
	write("b", "blue", "1")
	sh.exits(t, 1, "flotilla diff -f bundles", "2 of 2 Bundles would change")
	mustLack(t, sh.run(t, "flotilla apply -f bundles -l team=red --wait", "/a created"), "/b")
	sh.exits(t, 2, "flotilla wait -f bundles", "Ready: 1 of 2 Bundles")
	sh.run(t, "flotilla apply -f bundles --wait", "/a unchanged", "/b created", "Ready: 2 of 2 Bundles")
	mustLack(t, sh.run(t, "flotilla status -n $NS -l team=blue", namespace+" b Ready"), " a ")
	sh.run(t, "flotilla status -f bundles", namespace+" a Ready", namespace+" b Ready")
	sh.run(t, "flotilla diff -n $NS -l team && flotilla wait -n $NS -l team", "0 of 2 Bundles would change")

	write("a", "red", "2")
	sh.write(t, "bundles/other.yaml", settingsFile("other", "1"))
	sh.exits(t, 1, "flotilla apply -f bundles", "other.yaml:1", "is no Bundle")
	inOne(t, configMaps, namespace, "a").expect("data.value", "1")
}

func TestAPlanForAPullRequestWritesNothingAndLearnsNoSecret(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	repository := shared.newCheckout(t, namespace)
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace).with("URL", repository.URL)
	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {drawn: "{{ randAlphaNum 20 }}", given: "{{ .Values.password }}"}}`
	repository.commit(t, "Begin", sources.Files{
		"web/a.yaml":             settingsFile("settings", "one"),
		"web/b.yaml":             settingsFile("moved", "1"),
		"web/c.yaml":             settingsFile("dropped", "1"),
		"web/d.yaml":             settingsFile("kept", "1"),
		"api/a.yaml":             settingsFile("api", "1"),
		"chart/Chart.yaml":       "{apiVersion: v2, name: login, version: 1.0.0}",
		"chart/templates/a.yaml": secret,
	})
	sh.write(t, "bundles/web.yaml", bundleFile(namespace, "web", "", folderSource(repository.URL, "web")))
	sh.write(t, "bundles/api.yaml", bundleFile(namespace, "api", "", folderSource(repository.URL, "api")))
	sh.write(t, "bundles/login.yaml", bundleFile(namespace, "login", "", fmt.Sprintf(`sources: [{name: app, url: %q}],
  charts: [{name: login, source: app, path: chart, valuesFrom: [{path: password, secret: given, key: password}]}]`, repository.URL)))
	sh.run(t, "kubectl create secret generic given -n $NS --from-literal password=hunter2 && flotilla apply -f bundles --wait")

	repository.propose(t, 1, sources.Files{
		"web/a.yaml": settingsFile("settings", "```\n@everyone"),
		"web/b.yaml": sources.Removed,
		"api/b.yaml": settingsFile("moved", "1"),
		"web/c.yaml": sources.Removed,
		"chart/templates/b.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: added}}
{{ if eq .Values.password "hunter2" }}{{ fail "guessed" }}{{ end }}`,
	})
	repository.propose(t, 2, sources.Files{"web/a.yaml": "a: [\n"})
	repository.propose(t, 3, sources.Files{"web/a.yaml": strings.Replace(settingsFile("settings", "1"), " data", " date", 1)})

	const revisions = `kubectl get bundles -n $NS -o jsonpath='{range .items[*]}{.metadata.generation} {.status.revision} {.status.sourcePins[*].commit}{end}'`
	before := sh.run(t, revisions)
	planner := shared.plannerShell(t).with("URL", repository.URL)
	plan := planner.exits(t, 1, "flotilla diff --repository $URL --ref refs/pull/1/merge -o markdown",
		"3 of 3 Bundles would change", "In **3 members**: `eu-1, eu-2, us-1` ````diff", "- value: one",
		"- prune ConfigMap "+namespace+"/dropped", "moves to Bundle "+namespace+"/api", "+ create ConfigMap "+namespace+"/added")
	mustLack(t, plan, "hunter2", "guessed", "Secret", "/kept", "conflict")
	planner.run(t, "flotilla refresh --repository $URL", "serves 2 more Bundles")
	planner.run(t, "flotilla diff --repository $URL --ref main", "0 of 3 Bundles would change")
	planner.exits(t, 2, "flotilla diff --repository $URL --ref refs/pull/2/merge", "would stall", "web/a.yaml")
	planner.exits(t, 2, "flotilla diff --repository $URL --ref refs/pull/3/merge", "would be refused", "date")
	planner.exits(t, 2, "flotilla diff --repository $URL --ref nowhere", "nowhere")
	planner.exits(t, 2, "flotilla diff --repository $URL/other --ref main", "no Bundle")
	if after := sh.run(t, revisions); after != before {
		t.Errorf("the Bundles were %s, and are %s", before, after)
	}
	inOne(t, configMaps, namespace, "settings").expect("data.value", "one")
	inOne(t, configMaps, namespace, "added").expectAbsent()
}

func TestTheFleetLivesInGit(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: shared.Members[1:2], Values: map[string]any{"hubName": uniqueName(t)}})
	member := shared.Members[1]
	namespace := h.namespace(t)
	repository := h.newCheckout(t, namespace)
	sh := newShell(t, h.Kubeconfig).with("NS", namespace).with("URL", repository.URL)
	listing := func(name string) string { return "resources: [" + settingsFile(name, "1") + "]" }
	repository.commit(t, "Begin", sources.Files{
		"web/a.yaml":       settingsFile("settings", "one"),
		"fleet/web.yaml":   bundleFile(namespace, "web", "", folderSource(repository.URL, "web")+", rollout: {progressDeadline: 10m, stages: [{name: all, clusterSelector: {}}]}"),
		"fleet/old.yaml":   bundleFile(namespace, "old", "", listing("old")),
		"fleet/brief.yaml": bundleFile(namespace, "brief", `annotations: {flotilla.dev/prune: "true"}`, listing("brief")),
		// This one is never Ready, and holds up nothing.
		"fleet/idle.yaml": "{apiVersion: federation.flotilla.dev/v1alpha1, kind: ClusterBundle, metadata: {name: idle}, spec: {placement: {clusters: [absent]}, defaultNamespace: idle, " + listing("idle") + "}}",
	})
	sh.run(t, "flotilla bootstrap $URL --path fleet/", "host has joined", "as strong as flotilla:admin", "ClusterBundle fleet is Ready")
	sh.run(t, "flotilla bootstrap $URL --path fleet/", "is the member host already")
	sh.run(t, "flotilla wait web -n $NS && flotilla wait old -n $NS && flotilla wait brief -n $NS && flotilla status web -n $NS", "1 of 1 member")

	sh.run(t, "flotilla delete old -n $NS --dry-run", "is delivered by ClusterBundle fleet")

	writes := func() float64 {
		metrics, err := h.Server.Metrics(t.Context())
		must(t, err)
		return metrics.MemberWrites()
	}
	before := writes()
	sh.run(t, "flotilla suspend old -n $NS && flotilla resume old -n $NS")
	sh.run(t, "flotilla wait --repository $URL --commit "+repository.commit(t, "Two", sources.Files{"web/a.yaml": settingsFile("settings", "two")}))
	waitField(t, member, configMaps, namespace, "settings", "two", "data", "value")
	if sent := writes() - before; sent != 1 {
		t.Errorf("a new revision of a delivered Bundle took %v writes, and not only that of its ConfigMap", sent)
	}
	mustLack(t, sh.run(t, "flotilla diff fleet --cluster-scoped && kubectl get events"), "Drift", "Rewritten")

	const inline = "resources: [{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {key: hunter2}}]"
	repository.propose(t, 1, sources.Files{
		"fleet/old.yaml":   sources.Removed,
		"fleet/new.yaml":   bundleFile(namespace, "new", "", folderSource(repository.URL, "new")),
		"fleet/brief.yaml": bundleFile(namespace, "brief", `annotations: {flotilla.dev/prune: "true"}`, inline),
		"new/a.yaml":       settingsFile("fresh", "1"),
	})
	const plan = "flotilla diff --repository $URL --ref refs/pull/1/merge"
	deletion := []string{"always needs an approval", "/old (deleted)", "- prune ConfigMap " + namespace + "/old"}
	mustLack(t, sh.exits(t, 1, plan, append(deletion, "/new (new)", "/fresh", "+ create Secret")...), "hunter2")
	mustLack(t, sh.exits(t, 1, plan+" -o yaml"), "hunter2")
	planner := h.plannerShell(t).with("URL", repository.URL)
	mustLack(t, planner.exits(t, 1, plan, append(deletion, "takes the rights to write it")...), "hunter2", "/fresh")

	sh.run(t, "flotilla wait fleet --commit "+repository.commit(t, "Drop brief", sources.Files{"fleet/brief.yaml": sources.Removed}))
	waitGone(t, member, configMaps, namespace, "brief")
	sh.exits(t, 1, "flotilla wait fleet --commit "+repository.commit(t, "Drop old", sources.Files{"fleet/old.yaml": sources.Removed}),
		"PrunesHeld", "always needs an approval")
	sh.run(t, "flotilla wait old -n $NS && flotilla approve fleet --prunes --wait")
	waitGone(t, member, configMaps, namespace, "old")

	// A tenant of the host would borrow the hub's rights.
	sh.run(t, "flotilla join host --member-context host --tenant $NS")
	sh.write(t, "tenant.yaml", strings.Replace(bundleFile(namespace, "outer", "", "resources: ["+bundleFile(namespace, "inner", "", listing("inner"))+"]"),
		"clusterSelector: {}", "clusters: [host], tolerations: [{operator: Exists}]", 1))
	sh.exits(t, 1, "flotilla apply -f tenant.yaml --wait", "NeedsServiceAccount")
	sh.run(t, "kubectl create rolebinding deployer -n $NS --clusterrole flotilla:tenant --serviceaccount $NS:deployer")
	sh.run(t, "kubectl create serviceaccount deployer -n $NS && flotilla join host --member-context host --tenant $NS=deployer")
	sh.until(t, "flotilla wait outer -n $NS && flotilla wait inner -n $NS")

	// A withdrawal is held, also together with an edit, and so is a deletion.
	sh.run(t, `kubectl patch bundle outer -n $NS --type merge -p '{"spec": {"placement": {"clusters": ["absent"]}, "restartOnChange": true}}'`)
	sh.until(t, "flotilla approve outer -n $NS --withdrawals host")
	sh.until(t, "flotilla status outer -n $NS", "always needs an approval")
	sh.run(t, "flotilla wait inner -n $NS && flotilla approve outer -n $NS --prunes")
	waitGone(t, member, configMaps, namespace, "inner")

	sh.run(t, `kubectl patch clusterbundle fleet --type merge -p '{"spec": {"deletionPolicy": "Delete"}}'`)
	sh.exits(t, 1, "flotilla delete fleet --cluster-scoped --yes", "always needs an approval", "--prunes")
	sh.run(t, "flotilla wait web -n $NS && flotilla approve fleet --cluster-scoped --prunes")
	waitNotFound(t, h.bundles(""), "fleet")
	waitGone(t, member, configMaps, namespace, "settings")
}
