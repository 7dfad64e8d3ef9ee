package prepare

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
)

// An upgrade by Helm deletes what its release has and the chart no longer renders. For an adoption to do the same,
// it has to read that release, because nothing else lists those objects.

const (
	// maxHelmRelease bounds a release of Helm once it is unpacked. A larger one is not read.
	maxHelmRelease = 16 << 20
	// yamlWeight is how many times as long as JSON it takes to decode YAML.
	yamlWeight = 8
)

// readHelmReleases returns, for each chart that takes over from Helm, the release as Helm's Secret holds it.
func (r *Rendering) readHelmReleases(ctx context.Context, cluster *member.Cluster) (map[string]string, error) {
	releases := map[string]string{}
	for _, c := range r.Charts {
		if !c.FromHelm || r.of.Held.HasChart(c.Name) {
			continue
		}
		encoded, err := readHelmRelease(ctx, cluster, r.of.User(), c)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, Interrupted{fmt.Errorf("chart %s: reading Helm's release: %w", c.Name, err)}
		}
		releases[c.Name] = encoded
	}
	return releases, nil
}

// readHelmRelease reads the revision that Helm would upgrade from: the latest that is deployed, or else the latest.
func readHelmRelease(ctx context.Context, cluster *member.Cluster, user string, c Chart) (string, error) {
	secrets, _, err := cluster.List(ctx, member.Collection{
		Resource: member.Secrets, Namespace: c.State.Namespace, User: user, OnlyMetadata: true,
		Query: url.Values{"labelSelector": {release.HelmSelector(c.Name)}},
	})
	if err != nil || len(secrets) == 0 {
		return "", err
	}
	label := func(secret *member.Object, key string) gjson.Result {
		return gjson.Get(secret.Raw, "metadata.labels."+key)
	}
	slices.SortFunc(secrets, func(a, b *member.Object) int {
		return int(label(b, "version").Int() - label(a, "version").Int())
	})
	deployed := slices.IndexFunc(secrets, func(s *member.Object) bool { return label(s, "status").Str == "deployed" })
	id := secrets[max(deployed, 0)].ID
	secret, err := member.Handle{Client: cluster.Client, Resource: member.Secrets, ID: id, User: user}.Get(ctx)
	if secret == nil {
		return "", err
	}
	return gjson.Get(secret.Raw, "data.release").Str, nil
}

// proposeLeftByHelm notes in the record the objects of Helm's releases that the Bundle does not have.
func (r *Rendering) proposeLeftByHelm(meter *budget.Meter, releases map[string]string) error {
	for name, encoded := range releases {
		ids, err := objectsOfHelmRelease(meter, encoded, r.Chart(name).State.Namespace)
		if err != nil {
			return err
		}
		ids = slices.DeleteFunc(ids, r.has)
		if len(ids) == 0 {
			continue
		}
		if err := r.Record.propose(func(next *record.Record) { next.LeftByHelm[name] = ids }); err != nil {
			return err
		}
	}
	return nil
}

// has reports whether the rendering has an object or a hook. Only one of the two sides may know that a kind
// has no namespace.
func (r *Rendering) has(id manifest.ID) bool {
	isIt := func(o *manifest.Object) bool { return o.ID.Becomes(id) || id.Becomes(o.ID) }
	hasHook := func(c Chart) bool { return slices.ContainsFunc(c.Hooks, isIt) }
	return slices.ContainsFunc(r.Objects, isIt) || slices.ContainsFunc(r.Charts, hasHook)
}

// objectsOfHelmRelease leaves out whatever cannot be decoded, which is then not pruned. Only the meter can fail it.
func objectsOfHelmRelease(meter *budget.Meter, encoded, namespace string) ([]manifest.ID, error) {
	if err := meter.Charge(maxHelmRelease); err != nil {
		return nil, err
	}
	text := gjson.GetBytes(unpackHelmRelease(encoded), "manifest").Str
	if err := meter.Charge(yamlWeight * len(text)); err != nil {
		return nil, err
	}
	var ids []manifest.ID
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for len(ids) < manifest.MaxObjects && meter.Err() == nil {
		document, err := documents.Read()
		if err != nil {
			break
		}
		if raw, err := yaml.YAMLToJSON(document); err == nil {
			ids = append(ids, manifest.IDs([]runtime.RawExtension{{Raw: raw}}, namespace)...)
		}
	}
	ids = slices.DeleteFunc(ids, func(id manifest.ID) bool { return id.Kind == "" || id.Name == "" })
	return ids[:min(len(ids), manifest.MaxObjects)], meter.Err()
}

// unpackHelmRelease returns JSON, or nil. Helm encodes what it has packed in base64, and the Secret does so again.
func unpackHelmRelease(encoded string) []byte {
	value, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(value)))
	if err != nil {
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(unzipped, maxHelmRelease+1))
	if err != nil || len(text) > maxHelmRelease {
		return nil
	}
	return text
}
