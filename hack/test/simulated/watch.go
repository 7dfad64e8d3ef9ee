package simulated

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// read answers a list or a watch.
func (m *Member) read(w http.ResponseWriter, r *http.Request, c call) error {
	selector, err := labels.Parse(c.query.Get("labelSelector"))
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if c.query.Has("fieldSelector") {
		return apierrors.NewBadRequest("a simulated member has no field selectors")
	}
	matches := func(o *object) bool {
		if o == nil {
			return false
		}
		inNamespace := c.namespace == "" || c.namespace == o.namespace
		return inNamespace && selector.Matches(labels.Set(o.content.labels))
	}
	if c.query.Get("watch") == "true" {
		return m.watch(r.Context(), w, c, matches)
	}

	m.mu.Lock()
	out := fmt.Appendf(nil, `{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":"%d"},"items":[`,
		c.GroupVersion(), c.kind, m.version)
	if all := m.collections[c.GroupResource()]; all != nil {
		for _, o := range all.objects {
			if matches(o) {
				out = append(o.appendTo(out), ',')
			}
		}
	}
	m.mu.Unlock()
	answer(w, http.StatusOK, append(bytes.TrimSuffix(out, []byte(",")), "]}"...))
	return nil
}

func (m *Member) watch(ctx context.Context, w http.ResponseWriter, c call, matches func(*object) bool) error {
	seen, err := strconv.ParseInt(c.query.Get("resourceVersion"), 10, 64)
	if err != nil {
		return apierrors.NewBadRequest("a simulated member watches only from a resourceVersion")
	}
	if seconds, err := strconv.Atoi(c.query.Get("timeoutSeconds")); err == nil {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
		defer cancel()
	}
	// Writing fails only if the hub has hung up, and that ends ctx.
	for stream := http.NewResponseController(w); ctx.Err() == nil; {
		changes, more := m.since(c, seen)
		if more == nil {
			_, status := encodeError(apierrors.NewResourceExpired("too old resource version"))
			_, _ = fmt.Fprintf(w, "{\"type\":%q,\"object\":%s}\n", watch.Error, status)
			return nil
		}
		for _, change := range changes {
			if event, o := change.event(matches); o != nil {
				buffer := buffers.Get().(*bytes.Buffer)
				buffer.Reset()
				line := fmt.Appendf(buffer.AvailableBuffer(), `{"type":%q,"object":`, event)
				line = o.appendTo(line)
				buffer.Write(append(line, "}\n"...))
				_, _ = buffer.WriteTo(w)
				buffers.Put(buffer)
			}
			seen = change.version
		}
		_ = stream.Flush()
		select {
		case <-more:
		case <-ctx.Done():
		}
	}
	return nil
}

// since returns the changes after a version, and a channel that is closed when there are more. The
// channel is nil if some are forgotten.
func (m *Member) since(c call, version int64) ([]change, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := m.collection(c.GroupResource())
	if version < all.forgotten {
		return nil, nil
	}
	if all.changed == nil {
		all.changed = make(chan struct{})
	}
	byVersion := func(c change, version int64) int { return cmp.Compare(c.version, version) }
	first, _ := slices.BinarySearchFunc(all.history, version+1, byVersion)
	return all.history[first:], all.changed
}

// event returns the change as a watch with a selector sees it. The object is nil if it sees nothing.
func (c change) event(matches func(*object) bool) (watch.EventType, *object) {
	was := matches(c.before)
	is := matches(c.after)
	switch {
	case was && is:
		return watch.Modified, c.after
	case is:
		return watch.Added, c.after
	case was:
		last := *c.before
		last.version = c.version
		return watch.Deleted, &last
	}
	return "", nil
}
