// Command flotilla-agent runs in a member that the hub cannot dial, and calls the hub.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/pkg/agent"
	"github.com/flotilla-dev/flotilla/pkg/version"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "flotilla-agent:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	options := agent.Options{Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	flag.StringVar(&options.Member, "member", "", "the name of this cluster's MemberCluster")
	flag.StringVar(&options.Secret, "secret", "", "the Secret in this cluster that has the kubeconfig for the host")
	flag.StringVar(&options.Namespace, "namespace", "flotilla-system", "the namespace of that Secret")
	kubeconfig := flag.String("kubeconfig", "", "how to reach this cluster; by default, as the pod's ServiceAccount")
	showVersion := flag.Bool("version", false, "print the release")
	switch flag.Parse(); {
	case *showVersion:
		fmt.Println("flotilla-agent", version.String())
		return nil
	case options.Member == "" || options.Secret == "" || flag.NArg() > 0:
		return errors.New("--member and --secret are required, and nothing but flags is taken; `flotilla join --agent` sets the agent up")
	case *kubeconfig != "":
		options.API, err = clientcmd.BuildConfigFromFlags("", *kubeconfig)
	default:
		options.API, err = rest.InClusterConfig()
	}
	if err != nil {
		return fmt.Errorf("finding this cluster's API server: %w", err)
	}
	if options.API.Proxy == nil {
		// HTTPS_PROXY is for the way to the host.
		options.API.Proxy = http.ProxyURL(nil)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	options.Log.Info("Starting", "version", version.String(), "member", options.Member)
	return agent.Run(ctx, options)
}
