package e2e

import (
	"context"
	"flag"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/manual"
	gittest "github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var allHowTos = flag.Bool("howtos", false, "run the how-tos that need nothing but a local fleet")

func howTo(t *testing.T, name string) manual.Page {
	t.Helper()
	return manual.Page(readFromRoot(t, "docs/how-to/"+name+".md"))
}

// follow runs the commands of a page, and expects the output that the page shows.
// It leaves out the blocks in which a reader has to replace example.com.
func (s *shell) follow(t *testing.T, page manual.Page) {
	t.Helper()
	steps := page.Steps()
	if len(steps) == 0 {
		t.Fatal("the page has no commands")
	}
	for _, step := range steps {
		if !strings.Contains(step.Script, "example.com") {
			s.run(t, step.Script, step.Output)
		}
	}
}

// demoShell returns a shell with what `make demo` gives a reader: a repository that is offered to some namespaces,
// and its variables. The shell works in that repository.
func (h *hub) demoShell(t *testing.T, namespaces ...string) *shell {
	t.Helper()
	server, err := gittest.StartServer(t.TempDir())
	must(t, err)
	t.Cleanup(server.Stop)
	repository, err := server.NewRepository("demo")
	must(t, err)
	must(t, os.CopyFS(repository.Dir, os.DirFS("../../demo/repository")))
	for _, namespace := range namespaces {
		spec := v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationGitRepository, URL: server.URL}
		h.offerSource(t, namespace, spec, server.Secret())
	}
	sh := newShell(t, h.Kubeconfig).with("REPO_DIR", repository.Dir).with("REPO_URL", repository.URL)
	sh.dir = repository.Dir
	sh.run(t, `git config user.name Reader
		git config user.email reader@example.com
		git config maintenance.auto false
		git add . && git commit -qm "Describe the fleet"`)
	return sh
}

func TestTheTutorialWorksAsWritten(t *testing.T) {
	t.Parallel()
	namespaces := []string{"staging", "production"}
	sh := shared.demoShell(t, namespaces...)
	t.Cleanup(func() {
		for _, name := range namespaces {
			err := shared.Host.Client.CoreV1().Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{})
			mustBeDeleted(t, err)
		}
	})
	sh.follow(t, manual.Page(readFromRoot(t, "docs/tutorial.md")))
	sh.run(t, "flotilla history cart -n production", "Promoted", "RolledBack")
	sh.run(t, "kubectl --context eu-1 get deployment cart -n staging -o jsonpath='{..image}'", "nginx:1.28")
}

func TestJoiningAndTheFirstBundleWorkAsWritten(t *testing.T) {
	t.Parallel()
	sh := newShell(t, newHub(t, fleet.Options{Borrow: shared.Members, NoJoin: true}).Kubeconfig)
	join := howTo(t, "join-a-cluster")
	sh.follow(t, join.Section("Join"))
	sh.follow(t, howTo(t, "deliver-a-folder"))
	sh.follow(t, join.Section("Take a cluster out"))
	sh.run(t, "flotilla unjoin eu-1 && flotilla unjoin eu-2")
	for _, member := range shared.Members {
		waitGone(t, member, deployments, "shop", "web")
	}
}

// The pages leave objects behind and change the members, so they get a fleet of their own.
func TestTheHowTosWorkAsWritten(t *testing.T) {
	if !*allHowTos {
		t.Skip("the flag -howtos runs it")
	}
	sh := newHub(t, fleet.Options{}).demoShell(t, "shop")
	sh.run(t, "kubectl create namespace shop && kubectl apply -f fleet/search.yaml")
	sh.until(t, "flotilla tree search --member us-1", "exits with code 1")
	sh.dir = t.TempDir()
	for _, name := range []string{
		"give-a-team-access", "use-kubectl-through-the-hub", "deliver-from-git", "deliver-a-chart", "deliver-secrets",
		"deliver-in-order", "vary-by-cluster", "divide-replicas", "plan-pull-requests", "roll-out-in-stages",
		"gate-a-cluster", "troubleshoot", "move-from-karmada",
	} {
		t.Run(name, func(t *testing.T) { sh.follow(t, howTo(t, name)) })
	}
}
