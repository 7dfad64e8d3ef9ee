package member

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	pageSize     = 500
	watchTimeout = 15 * time.Minute
	// A member's answers are not trusted to end. maxListBytes bounds all pages of
	// a list, and maxEventBytes one event of a watch.
	maxListBytes  = 1 << 30
	maxEventBytes = 16 << 20
)

// Collection is a set of objects to list or follow.
type Collection struct {
	Resource *Resource
	// Namespace is empty for all of them.
	Namespace string
	// Query holds the selectors.
	Query url.Values
	// User is who to impersonate, if anybody.
	User string
	// MaxBytes, if set, bounds the size of a list.
	MaxBytes int
	// OnlyMetadata leaves out all else of each object.
	OnlyMetadata bool
}

// Sink receives a collection and its changes. An error makes Follow list again.
type Sink interface {
	// Replace receives the whole collection as of a resource version.
	Replace(objects []*Object, resourceVersion string) error
	// Change receives an object that was added or changed, or that left the collection.
	Change(object *Object, left bool) error
	// Fail says that what the sink holds is out of date until the next Replace.
	Fail(err error)
}

// Follow lists and watches a collection until ctx ends. Unlike a reflector it
// never accepts a stale list, and tells the sink of every gap, because whoever
// deletes must know when the picture is incomplete.
func (c *Client) Follow(ctx context.Context, collection Collection, sink Sink) {
	fresh := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 8, Cap: 10 * time.Second}
	backoff := fresh
	for ctx.Err() == nil {
		began := time.Now()
		objects, resourceVersion, err := c.List(ctx, collection)
		if err == nil {
			err = sink.Replace(objects, resourceVersion)
		}
		for err == nil {
			resourceVersion, err = c.watch(ctx, collection, resourceVersion, sink)
		}
		if ctx.Err() == nil {
			sink.Fail(err)
		}
		if time.Since(began) > fresh.Cap {
			backoff = fresh
		}
		select {
		case <-time.After(max(backoff.Step(), RetryAfter(err))):
		case <-ctx.Done():
		}
	}
}

// List returns a collection and its resource version.
func (c *Client) List(ctx context.Context, collection Collection) ([]*Object, string, error) {
	return c.list(ctx, collection, "list")
}

func (c *Client) list(ctx context.Context, collection Collection, verb string) (objects []*Object, _ string, _ error) {
	resourceVersion, err := c.pages(ctx, collection, verb, func(object *Object) { objects = append(objects, object) })
	if err != nil {
		return nil, "", err
	}
	return objects, resourceVersion, nil
}

// Each shows visit the objects of a collection, and holds only one page of them at a time.
func (c *Client) Each(ctx context.Context, collection Collection, visit func(*Object)) error {
	_, err := c.pages(ctx, collection, "list", visit)
	return err
}

func (c *Client) pages(
	ctx context.Context, collection Collection, verb string, visit func(*Object),
) (resourceVersion string, _ error) {
	query := url.Values{"limit": {strconv.Itoa(pageSize)}}
	for size := 0; ; {
		r := collection.request(verb, query)
		r.maxBytes = collection.MaxBytes
		if collection.OnlyMetadata {
			r.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
		}
		page, metadata, err := c.page(ctx, collection.Resource, r)
		for _, object := range page {
			size += len(object.Raw)
			visit(object)
		}
		if len(page) == 0 && metadata.Continue != "" {
			// Such pages are normal with a selector, but there must be an end to them too.
			size += 1 << 10
		}
		if limit := cmp.Or(collection.MaxBytes, maxListBytes); size > limit {
			return "", tooLarge(limit)
		}
		if err != nil || metadata.Continue == "" {
			return metadata.ResourceVersion, err
		}
		query.Set("continue", metadata.Continue)
	}
}

func (c *Client) page(ctx context.Context, resource *Resource, r request) ([]*Object, metav1.ListMeta, error) {
	body, err := c.call(ctx, r)
	metadata := gjson.Get(body, "metadata")
	items := gjson.Get(body, "items").Array()
	page := metav1.ListMeta{
		ResourceVersion: strings.Clone(metadata.Get("resourceVersion").Str),
		Continue:        metadata.Get("continue").Str,
	}
	// A list that was cut short must not pass for one with fewer items.
	if err == nil && (page.ResourceVersion == "" || !gjson.Valid(body)) {
		err = errors.New("the answer is not a list")
	}
	objects := make([]*Object, len(items))
	for i := 0; i < len(objects) && err == nil; i++ {
		// Without a copy, an object that keeps its body would keep the whole page in memory.
		objects[i], err = decodeObject(resource, strings.Clone(items[i].Raw))
	}
	if err != nil {
		return nil, metav1.ListMeta{}, fmt.Errorf("listing %s: %w", resource.Plural, err)
	}
	return objects, page, nil
}

// watch passes on the events after a resource version, and returns the one to resume from.
func (c *Client) watch(ctx context.Context, collection Collection, resourceVersion string, sink Sink) (string, error) {
	timeout := wait.Jitter(watchTimeout, 1)
	ctx, cancel := context.WithTimeout(ctx, timeout+requestTimeout)
	defer cancel()
	r := collection.request("watch", url.Values{
		"watch":               {"true"},
		"allowWatchBookmarks": {"true"},
		"resourceVersion":     {resourceVersion},
		"timeoutSeconds":      {strconv.Itoa(int(timeout.Seconds()))},
	})
	if collection.OnlyMetadata {
		r.accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	}
	began := time.Now()
	response, err := c.open(ctx, r)
	if err != nil {
		return "", fmt.Errorf("watching %s: %w", collection.Resource.Plural, err)
	}
	defer response.Body.Close()

	// An API server writes each event on a line of its own.
	limited := &io.LimitedReader{R: response.Body}
	for events := bufio.NewReader(limited); ; {
		limited.N = maxEventBytes
		line, err := events.ReadString('\n')
		if limited.N == 0 {
			err = tooLarge(maxEventBytes)
		}
		// A stream that ends at once counts as broken, or it would be reopened in a tight loop.
		if errors.Is(err, io.EOF) && time.Since(began) > time.Second {
			return resourceVersion, nil
		} else if err != nil {
			return "", fmt.Errorf("watching %s: %w", collection.Resource.Plural, withoutAddress(err))
		}
		event := watch.EventType(gjson.Get(line, "type").Str)
		raw := gjson.Get(line, "object").Raw
		if event == watch.Error {
			return "", statusError(http.StatusInternalServerError, raw)
		}
		object, err := decodeObject(collection.Resource, raw)
		if err == nil && event != watch.Bookmark {
			err = sink.Change(object, event == watch.Deleted)
		}
		if err != nil {
			return "", err
		}
		resourceVersion = object.ResourceVersion
	}
}

// request adds the collection's own parameters to a query.
func (c Collection) request(verb string, query url.Values) request {
	maps.Copy(query, c.Query)
	if query.Has("continue") {
		// A later page is of the same resource version as the first, and may not name one.
		query.Del("resourceVersion")
	}
	return request{
		verb:   verb,
		method: http.MethodGet,
		path:   c.Resource.path(c.Namespace, ""),
		query:  query.Encode(),
		user:   c.User,
	}
}
