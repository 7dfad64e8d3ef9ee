// Command flotilla-agent runs in a member that the hub cannot dial, and calls the hub.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/pkg/cmd/agent"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
)

// podReadyAddress is where the probe in the agent's manifests asks.
const podReadyAddress = ":8081"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "flotilla-agent:", err)
		os.Exit(1)
	}
}

func run() error {
	options := agent.Options{Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	flag.StringVar(&options.Member, "member", "", "the name of this cluster's MemberCluster")
	flag.StringVar(&options.Secret, "secret", "", "the Secret in this cluster that has the kubeconfig for the host")
	flag.StringVar(&options.Namespace, "namespace", "flotilla-system", "the namespace of that Secret")
	kubeconfig := flag.String("kubeconfig", "", "how to reach this cluster; by default, as the pod's ServiceAccount")
	readyAddress := flag.String("ready-address", "",
		"where to answer the readiness probe; by default "+podReadyAddress+" in a pod, and nowhere with --kubeconfig")
	showVersion := flag.Bool("version", false, "print the release")
	flag.Parse()
	if *showVersion {
		fmt.Println("flotilla-agent", version.String())
		return nil
	}
	if options.Member == "" || options.Secret == "" || flag.NArg() > 0 {
		return errors.New("--member and --secret are required, and nothing but flags is taken; " +
			"`flotilla join --agent` sets the agent up")
	}

	var err error
	if *kubeconfig != "" {
		options.API, err = clientcmd.BuildConfigFromFlags("", *kubeconfig)
	} else {
		options.API, err = rest.InClusterConfig()
		*readyAddress = cmp.Or(*readyAddress, podReadyAddress)
	}
	if err != nil {
		return fmt.Errorf("finding this cluster's API server: %w", err)
	}
	if options.API.Proxy == nil {
		// HTTPS_PROXY is for the way to the host.
		options.API.Proxy = http.ProxyURL(nil)
	}
	if *readyAddress != "" {
		options.Readiness, err = serveReadiness(*readyAddress)
		if err != nil {
			return err
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	options.Log.Info("Starting", "version", version.String(), "member", options.Member)
	return agent.Run(ctx, options)
}

// serveReadiness answers probes for as long as the process lives.
func serveReadiness(address string) (*agent.Readiness, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listening for the readiness probe: %w", err)
	}
	readiness := &agent.Readiness{}
	server := &http.Server{Handler: readiness, ReadTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // If it fails, so does the probe.
	return readiness, nil
}
