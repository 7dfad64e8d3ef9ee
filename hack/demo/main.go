// Command demo starts a local fleet, delivers some Bundles to it, and stays up until interrupted.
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
)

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
	const awaitApproval = "kubectl wait bundle/checkout --for=jsonpath={.status.rollout.phase}=AwaitingApproval --timeout=2m"
	programs := map[string]string{"kubectl": kubectl, "flotilla": cli}
	for _, line := range []string{
		"kubectl wait memberclusters --all --for=condition=Ready --timeout=2m",
		"kubectl get memberclusters -o wide",
		"kubectl apply -f artifacts/examples/hello",
		"kubectl wait bundle/hello --for=condition=Ready --timeout=2m",
		"kubectl --context eu-1 get deployment/hello service/hello configmap/hello",
		"flotilla apply -f artifacts/examples/chart/bundle.yaml --chart artifacts/examples/chart/notes --wait",
		"kubectl apply -f hack/demo/search.yaml -f hack/demo/checkout.yaml",
		awaitApproval,
		"flotilla approve checkout --wait",
		`kubectl patch bundle checkout --type json -p [{"op":"replace","path":"/spec/resources/0/spec/template/spec/containers/0/image","value":"example.com/checkout:2.4"}]`,
		"kubectl wait bundle/checkout --for=jsonpath={.status.rollout.revision}=2 --timeout=2m",
		awaitApproval,
		"flotilla status",
	} {
		fmt.Printf("\n$ %s\n", line)
		words := strings.Fields(line)
		command := exec.CommandContext(ctx, programs[words[0]], words[1:]...)
		command.Env, command.Stdout, command.Stderr = fleet.KubectlEnv(f.Kubeconfig), os.Stdout, os.Stderr
		if err := command.Run(); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
	if *screenshot != "" {
		return takeScreenshot(ctx, f)
	}
	if exit := os.Getenv("DEMO_EXIT"); exit != "" && exit != "0" {
		return nil
	}

	fmt.Printf(`
The fleet is up, with the contexts host, eu-1, eu-2 and us-1. Go on in another terminal:

  export KUBECONFIG=%q PATH="%s:%s:$PATH"
  flotilla ui                                      # prints the address of the web page
  flotilla tree search                             # why it does not run in us-1
  flotilla logs search --member us-1
  flotilla approve checkout --wait                 # its rollout waits for you
  flotilla render notes --member eu-1              # what the chart comes to there
  kubectl --context us-1 delete deployment hello   # and see it come back

Ctrl-C stops it and removes all of it.
`, f.Kubeconfig, filepath.Dir(cli), filepath.Dir(kubectl))
	<-ctx.Done()
	return nil
}

func takeScreenshot(ctx context.Context, f *fleet.Fleet) error {
	address, stop, err := browser.Serve(f.Kubeconfig)
	if err != nil {
		return err
	}
	defer stop()
	b, err := browser.Start(ctx, 1200, 470)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := errors.Join(b.Do(chromedp.Navigate(address)), b.Await("main", "exits with code 1", "AwaitingApproval")); err != nil {
		return err
	}
	return b.Screenshot(*screenshot)
}
