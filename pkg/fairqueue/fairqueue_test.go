package fairqueue

import (
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestFlowsTakeTurns(t *testing.T) {
	queue := NewWorkqueue("", func(owner manifest.Owner) bool { return strings.HasPrefix(owner.Name, "old") })
	defer queue.ShutDown()
	for _, item := range []string{"loud/old1", "loud/old2", "loud/old3", "loud/old1", "loud/new", "quiet/app"} {
		namespace, name, _ := strings.Cut(item, "/")
		queue.Add(manifest.Owner{Namespace: namespace, Name: name})
	}
	var order []string
	for queue.Len() > 0 {
		owner, _ := queue.Get()
		order = append(order, owner.Name)
		queue.Done(owner)
	}
	if got, want := strings.Join(order, " "), "old1 new app old2 old3"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
