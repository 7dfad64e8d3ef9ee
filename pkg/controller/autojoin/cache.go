package autojoin

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
)

const (
	// lookInterval is how often a kind that the host lacks is looked for.
	lookInterval = 5 * time.Second
	maxListBytes = 256 << 20
)

// collection has the objects of one kind in one namespace, as they were last seen.
type collection struct {
	kind      source.Kind
	namespace string
	// wanted picks the objects to keep by name, and changed is told the name of one, or "" for all.
	wanted  func(name string) bool
	changed func(name string)
	// restart ends one watch.
	restart context.CancelFunc

	mu sync.Mutex
	// objects is nil until the first list. failure is why they may be out of date.
	objects map[string]string
	failure error
}

// follow works until ctx ends. The kind may come, go and change its version meanwhile.
func (c *collection) follow(ctx context.Context, host *member.Client) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, c.restart = context.WithCancel(ctx)
		defer c.restart()
		resource, err := host.Resolve(ctx, c.kind.GroupKind(), "")
		if err != nil {
			c.Fail(err)
			return
		}
		followed := member.Collection{
			Resource:  resource,
			Namespace: c.namespace,
			Query:     url.Values{"labelSelector": {c.kind.Selector}},
			MaxBytes:  maxListBytes,
		}
		host.Follow(ctx, followed, c)
		host.Rediscover()
	}, lookInterval)
}

// Replace implements member.Sink.
func (c *collection) Replace(objects []*member.Object, _ string) error {
	c.mu.Lock()
	c.objects = map[string]string{}
	c.failure = nil
	for _, object := range objects {
		if c.wanted(object.ID.Name) {
			c.objects[object.ID.Name] = object.Raw
		}
	}
	c.mu.Unlock()
	c.changed("")
	return nil
}

// Change implements member.Sink.
func (c *collection) Change(object *member.Object, left bool) error {
	name := object.ID.Name
	if !c.wanted(name) {
		return nil
	}
	c.mu.Lock()
	if left {
		delete(c.objects, name)
	} else {
		c.objects[name] = object.Raw
	}
	c.mu.Unlock()
	c.changed(name)
	return nil
}

// Fail implements member.Sink.
func (c *collection) Fail(err error) {
	if apierrors.IsNotFound(err) {
		c.restart()
	}
	if errors.Is(err, member.ErrNotServed) {
		err = errors.New("the host does not serve the kind")
	}
	c.mu.Lock()
	news := c.failure == nil || c.failure.Error() != err.Error()
	c.failure = err
	c.mu.Unlock()
	if news && !apierrors.IsResourceExpired(err) {
		klog.InfoS("A source of members cannot be listed, so its members stay as they are",
			"kind", c.kind.Name, "namespace", c.namespace, "cause", err)
		c.changed("")
	}
}

// read returns an object as it was last seen. It is "" only if a list that is up to date lacks it.
func (c *collection) read(name string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	object := c.objects[name]
	switch {
	case object != "":
		return object, nil
	case c.failure == nil && c.objects == nil:
		return "", source.ErrNotListed
	}
	return "", c.failure
}

func (c *collection) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.objects))
}
