package e2e

import (
	"os"
	"regexp"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// tutorialStep is a block of commands, and the block of output that may follow it.
var tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

func TestTutorialWorksAsWritten(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/tutorial.md")
	must(t, err)
	steps := tutorialStep.FindAllStringSubmatch(string(page), -1)
	if len(steps) == 0 {
		t.Fatal("the tutorial has no commands")
	}
	sh := newShell(t, newHub(t, fleet.Options{Borrow: shared.Members, NoJoin: true}).Kubeconfig)
	for _, step := range steps {
		sh.run(t, step[1], step[2])
	}
	for _, member := range shared.Members {
		waitGone(t, member, deployments, "shop", "web")
	}
}
