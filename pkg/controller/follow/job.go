package follow

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// pathBytes is about what a build keeps for each path that it has read, and for each object's position.
const pathBytes = 96

type jobKey struct {
	kind          v1alpha1.ArtifactKind
	path, exclude string
	// namespace is set for a chart, because its dependencies come through the Integrations of that namespace.
	namespace string
}

// job keeps one path of a feed built.
type job struct {
	key   jobKey
	item  artifact.Item
	life  context.Context
	end   context.CancelFunc
	users sets.Set[*subscription]
	data  holding

	running bool
	// built is the last build that has ended with no error. It is of the checkout builtFrom.
	built     sources.Built
	builtFrom *checkout.Checkout
	// err is why the last build has failed, for a cause that may pass. It is tried again after each poll.
	err error
}

func (fd *feed) jobFor(owner manifest.Owner, item artifact.Item) *job {
	key := jobKey{kind: item.Kind, path: item.Path, exclude: fmt.Sprintf("%q", item.Exclude)}
	if item.Kind == v1alpha1.ArtifactChart {
		key.namespace = owner.Namespace
	}
	if fd.jobs[key] == nil {
		j := &job{key: key, item: item, users: sets.New[*subscription](), data: holding{payer: owner}}
		j.life, j.end = context.WithCancel(fd.life)
		fd.jobs[key] = j
	}
	return fd.jobs[key]
}

func (f *Follower) leaveJob(s *subscription, j *job) {
	j.users.Delete(s)
	if j.users.Len() == 0 {
		j.end()
		f.release(&j.data)
		delete(s.feed.jobs, j.key)
	} else if j.data.payer == s.owner {
		f.passOn(&j.data, anyOwner(j.users))
	}
}

// startBuild has a job catch up with its feed's commit, unless it has or is about to.
func (f *Follower) startBuild(fd *feed, j *job) {
	if j.running || fd.head == nil || (j.builtFrom == fd.head && j.err == nil) {
		return
	}
	j.running = true
	go func() {
		for f.buildOnce(fd, j) {
		}
	}()
}

// buildOnce builds the feed's commit, and reports whether a newer one has come meanwhile.
func (f *Follower) buildOnce(fd *feed, j *job) (again bool) {
	f.mu.Lock()
	head, payer, earlier := fd.head, j.data.payer, j.built
	f.mu.Unlock()

	built, err := f.Reader.Build(j.life, payer, head, j.item, earlier)

	f.mu.Lock()
	defer f.mu.Unlock()
	if j.life.Err() != nil {
		return false
	}
	if err == nil {
		bytes := built.Blob.Bytes + int64(pathBytes*(len(built.Reads)+len(built.Positions)))
		err = f.hold(&j.data, bytes, ownersOf(j.users))
	}
	j.err = err
	j.builtFrom = nil
	if err == nil {
		j.built = built
		j.builtFrom = head
	}
	if fd.head != head {
		return true
	}
	j.running = false
	for s := range j.users {
		f.notify(s)
	}
	return false
}
