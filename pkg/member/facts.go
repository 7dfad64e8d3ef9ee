package member

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
)

// factLife is for how long the answer to a question about a cluster's set-up is used again.
const factLife = time.Minute

// maxFacts bounds the answers that are kept, because a Bundle can name any number of StorageClasses.
const maxFacts = 256

type fact struct {
	holds bool
	at    time.Time
}

// fact reads an object, and remembers under a key what the test makes of it.
func (c *Cluster) fact(
	ctx context.Context, key, path string, test func(body string, err error) (bool, error),
) (bool, error) {
	holds, err, _ := c.sharing.Do(path+" "+key, func() (any, error) {
		known, ok := c.facts.Get(path + " " + key)
		if ok && time.Since(known.(fact).at) < factLife {
			return known.(fact).holds, nil
		}
		holds, err := test(c.call(ctx, request{verb: "get", method: http.MethodGet, path: path}))
		if err == nil {
			c.facts.Add(path+" "+key, fact{holds, time.Now()})
		}
		return holds, err
	})
	return holds.(bool), err
}

// Holds reports whether the proviso of a verdict on an object holds in the cluster.
func (c *Cluster) Holds(
	ctx context.Context, proviso health.Proviso, resource *Resource, object map[string]any,
) (bool, error) {
	switch proviso {
	case health.KindHasNoReport:
		return c.hasNoReport(ctx, resource)
	case health.ClassBindsLate:
		holds, err := c.bindsLate(ctx, manifest.Text(object, "spec", "storageClassName"))
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			err = nil
		}
		return holds, err
	}
	return false, nil
}

// hasNoReport reports whether objects of a custom resource are not expected
// to get a status that tells how they are doing.
func (c *Cluster) hasNoReport(ctx context.Context, resource *Resource) (bool, error) {
	return c.fact(ctx, resource.Version, resource.definitionPath(), func(body string, err error) (bool, error) {
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			// It is an aggregated API, or its schema may not be read.
			return !resource.HasStatus, nil
		}
		return err == nil && !manifest.PromisesReport([]byte(body), resource.Version), err
	})
}

// bindsLate reports whether a StorageClass binds a claim only once a pod uses it.
func (c *Cluster) bindsLate(ctx context.Context, class string) (bool, error) {
	path := "/apis/storage.k8s.io/v1/storageclasses/" + url.PathEscape(class)
	return c.fact(ctx, "", path, func(body string, err error) (bool, error) {
		return gjson.Get(body, "volumeBindingMode").Str == "WaitForFirstConsumer", err
	})
}

// DefinitionsChanged drops what is known of the cluster's kinds and their schemas.
func (c *Cluster) DefinitionsChanged() {
	c.Rediscover()
	c.facts.Clear()
}
