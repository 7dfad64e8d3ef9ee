// Command demo starts a local fleet, bootstraps it from a local Git repository, and stays up until interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/chromedp/chromedp"

	"github.com/flotilla-dev/flotilla/hack/test/browser"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// welcome is printed once the fleet is up. The manual relies on the variables that it sets.
const welcome = `
The fleet is up, with the contexts host, eu-1, eu-2 and us-1. Paste this into another terminal:

  export KUBECONFIG=%q PATH="%s:%s:$PATH" REPO_DIR=%q REPO_URL=%q

Then follow docs/tutorial.md, or look around:

  flotilla ui                                      # prints the address of the web page
  flotilla tree search                             # why it does not run in us-1
  flotilla logs search --member us-1
  flotilla approve checkout --wait                 # its rollout waits for you
  flotilla versions                                # what dev, staging and production have
  kubectl --context us-1 delete deployment hello   # and see it come back

The fleet follows the Git repository in $REPO_DIR. A commit there needs no push.

Ctrl-C stops it and removes all of it.
`

var screenshot = flag.String("screenshot", "", "write a picture of the web page to this PNG file, and exit")

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	root, err := fleet.Root()
	if err != nil {
		return err
	}
	cli, err := fleet.Program("flotilla")
	if err != nil {
		return err
	}
	kubectl, err := fleet.Tool("kubectl", "")
	if err != nil {
		return err
	}

	fmt.Println("Starting a host, Flotilla and three members, of which eu-2 calls in through an agent. Their nodes are simulated: no container runs.")
	members := fleet.DefaultMembers()
	members[1].Agent = true
	f, err := fleet.Start(ctx, fleet.Options{Members: members})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()

	if err := os.Chdir(root); err != nil {
		return err
	}
	repository, remove, err := startRepository(ctx, f)
	if err != nil {
		return err
	}
	defer remove()
	sh := shell{
		programs: map[string]string{"kubectl": kubectl, "flotilla": cli},
		env:      fleet.KubectlEnv(f.Kubeconfig),
	}
	if err := deliver(ctx, sh, repository); err != nil {
		return err
	}
	if *screenshot != "" {
		return takeScreenshot(ctx, f)
	}
	if err := promote(ctx, sh, f); err != nil {
		return err
	}
	if exit := os.Getenv("DEMO_EXIT"); exit != "" && exit != "0" {
		return nil
	}

	fmt.Printf(welcome, f.Kubeconfig, filepath.Dir(cli), filepath.Dir(kubectl), repository.Dir, repository.URL)
	<-ctx.Done()
	return nil
}

// deliver takes one commit of checkout through its stages, and leaves the next waiting for its approval.
func deliver(ctx context.Context, sh shell, repository *sources.Repository) error {
	const awaitApproval = "kubectl wait bundle/checkout --timeout=2m " +
		"--for=jsonpath={.status.rollout.phase}=AwaitingApproval"
	err := sh.run(ctx,
		"kubectl wait memberclusters --all --for=condition=Ready --timeout=2m",
		"kubectl create namespace shop",
		"flotilla bootstrap "+repository.URL+" --path fleet/",
		"kubectl get memberclusters -o wide",
		"kubectl apply -f artifacts/examples/hello",
		"kubectl wait bundle/hello --for=condition=Ready --timeout=2m",
		"kubectl --context eu-1 get deployment/hello service/hello configmap/hello",
		"flotilla apply -f artifacts/examples/chart/bundle.yaml --chart artifacts/examples/chart/notes --wait",
		awaitApproval,
		"flotilla approve checkout --wait",
	)
	if err != nil {
		return err
	}
	fmt.Println("\nCommitting a new image for checkout.")
	if err := upgradeCheckout(repository); err != nil {
		return err
	}
	return sh.run(ctx,
		"flotilla refresh checkout",
		"kubectl wait bundle/checkout --for=jsonpath={.status.rollout.revision}=2 --timeout=2m",
		awaitApproval,
		"flotilla history checkout",
		"flotilla status",
	)
}

// shell shows command lines, and runs them against the fleet.
type shell struct {
	programs map[string]string
	env      []string
}

func (s shell) run(ctx context.Context, lines ...string) error {
	for _, line := range lines {
		fmt.Printf("\n$ %s\n", line)
		words := strings.Fields(line)
		command := exec.CommandContext(ctx, s.programs[words[0]], words[1:]...)
		command.Env = s.env
		command.Stdout = os.Stdout
		command.Stderr = os.Stderr
		if err := command.Run(); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
	return nil
}

func takeScreenshot(ctx context.Context, f *fleet.Fleet) error {
	address, stop, err := browser.Serve(f.Kubeconfig)
	if err != nil {
		return err
	}
	defer stop()
	b, err := browser.Start(ctx, 1200, 510)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := errors.Join(b.Do(chromedp.Navigate(address)), b.Await("main", "exits with code 1", "AwaitingApproval")); err != nil {
		return err
	}
	return b.Screenshot(*screenshot)
}
