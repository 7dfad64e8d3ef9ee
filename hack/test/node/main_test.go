// Package node tests Flotilla on a real kubelet with containerd, as "make test-node" does. The tests share one
// machine and run one after another. Each leaves it with no Flotilla installed.
package node

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

var wanted = flag.Bool("node", false, "run the tests with a real kubelet in qemu")

// machine has the cluster with the real node, and one with a simulated node.
var machine *fleet.Real

func TestMain(m *testing.M) {
	flag.Parse()
	if !*wanted {
		fmt.Println(`"make test-node" runs these tests`)
		return
	}
	fmt.Println("Starting the real node. The first time, this downloads qemu and the node's packages.")
	var err error
	if machine, err = fleet.StartReal(context.Background()); err == nil {
		m.Run()
		err = machine.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
