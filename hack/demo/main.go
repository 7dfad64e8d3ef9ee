// Command demo starts a local fleet, delivers an app and a chart to it, and stays up until interrupted.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"os/exec"

	"github.com/flotilla-dev/flotilla/hack/fleet"
)

func main() {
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
	programs := map[string]string{"kubectl": kubectl, "flotilla": cli}
	for _, line := range []string{
		"kubectl wait memberclusters --all --for=condition=Ready --timeout=2m",
		"kubectl get memberclusters -o wide",
		"kubectl apply -f artifacts/examples/hello",
		"kubectl wait bundle/hello --for=condition=Ready --timeout=2m",
		"kubectl --context eu-1 get deployment/hello service/hello configmap/hello",
		"flotilla apply -f artifacts/examples/chart/bundle.yaml --chart artifacts/examples/chart/notes --wait",
		"kubectl get bundles",
	} {
		fmt.Printf("\n$ %s\n", line)
		words := strings.Fields(line)
		command := exec.CommandContext(ctx, programs[words[0]], words[1:]...)
		command.Env, command.Stdout, command.Stderr = fleet.KubectlEnv(f.Kubeconfig), os.Stdout, os.Stderr
		if err := command.Run(); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
	if exit := os.Getenv("DEMO_EXIT"); exit != "" && exit != "0" {
		return nil
	}

	fmt.Printf(`
The fleet is up, with the contexts host, eu-1, eu-2 and us-1. Go on in another terminal:

  export KUBECONFIG=%q PATH="%s:%s:$PATH"
  flotilla status hello
  flotilla render notes --member eu-1              # what the chart comes to there
  kubectl --context us-1 delete deployment hello   # and see it come back

Ctrl-C stops it and removes all of it.
`, f.Kubeconfig, filepath.Dir(cli), filepath.Dir(kubectl))
	<-ctx.Done()
	return nil
}
