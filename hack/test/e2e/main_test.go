// Package e2e tests Flotilla as its users meet it, on one local fleet that all tests share.
//
// A test that touches only its own namespace and objects calls t.Parallel. A test that disturbs the
// server or a member does not, and puts things back.
package e2e

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
)

// shared has the members eu-1, eu-2 and us-1, each behind a proxy. us-1 runs the oldest supported
// Kubernetes, so that every test covers both ends of the range. eu-1, which most tests use, is reached through an agent.
var shared *hub

// hub is a fleet, with a client of its Flotilla API that goes through the host as an administrator.
type hub struct {
	*fleet.Fleet
	api federation.FederationV1alpha1Interface
}

func TestMain(m *testing.M) {
	if os.Getenv("GOGC") == "" {
		// The tests are bound by CPU, so this process and all that it starts trade some memory for it.
		debug.SetGCPercent(300)
		_ = os.Setenv("GOGC", "300") // The name is valid.
	}
	members := fleet.DefaultMembers()
	members[0].Agent, members[2].Version = true, fleet.OldestKubernetes
	members[1].Audited = true
	members[2].Audited = true
	var err error
	if shared, err = startHub(context.Background(), fleet.Options{Members: members}); err == nil {
		m.Run()
		err = shared.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// newHub starts a fleet for one test. Borrow members from shared, or ask for none, to keep it cheap.
func newHub(t *testing.T, options fleet.Options) *hub {
	t.Helper()
	h, err := startHub(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	return h
}

func startHub(ctx context.Context, options fleet.Options) (*hub, error) {
	options.Proxies = true
	options.ServerArgs = append([]string{"--member-probe-interval=1s"}, options.ServerArgs...)
	if options.Release == (fleet.Release{}) {
		// Few of the tests' workloads have a readiness probe, and each change to them would take ten seconds.
		options.ServerArgs = append([]string{"--settle-time=100ms"}, options.ServerArgs...)
	}
	f, err := fleet.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	return &hub{Fleet: f, api: clientset.NewForConfigOrDie(f.Host.Config).FederationV1alpha1()}, nil
}
