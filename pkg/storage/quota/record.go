package quota

import (
	"strconv"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// overhead is what each object counts for in memory besides its bytes. So the limit bounds their number too.
const overhead = 2 << 10

// KeyOf returns the key of an object. It returns false if the ledger keeps no records of the object's resource.
func KeyOf(resource, namespace, name string) (Key, bool) {
	switch resource {
	case "bundles", "clusterbundles":
		return Key{Owner: manifest.Owner{Namespace: namespace, Name: name}}, true
	case "bundlerevisions", "clusterbundlerevisions":
		dash := strings.LastIndex(name, "-")
		number, err := strconv.ParseInt(name[dash+1:], 10, 64)
		owner := manifest.Owner{Namespace: namespace, Name: name[:max(dash, 0)]}
		return Key{Owner: owner, Revision: number}, err == nil && number > 0
	}
	return Key{}, false
}

// ScopeOf returns what a list of a resource covers. It returns false if the ledger keeps no records of the resource.
func ScopeOf(resource, namespace string) (Scope, bool) {
	key, kept := KeyOf(resource, namespace, "any-1")
	scope := Scope{
		Namespaced: !strings.HasPrefix(resource, "cluster"),
		Revisions:  key.Revision != 0,
		Namespace:  namespace,
	}
	return scope, kept
}

// RecordOf returns the record of an object that takes so many bytes in etcd, and once unpacked. It lacks the weight.
func RecordOf(stored, unpacked int) Record {
	return Record{Size: Size{Stored: int64(stored), Decoded: int64(unpacked) + overhead}}
}

// ForBundle adds what only the record of a Bundle has.
func (r Record) ForBundle(bundle *v1alpha1.Bundle) Record {
	content := bundle.Spec.Content.Size()
	r.Generation = bundle.Generation
	r.Latest = bundle.Status.Revision
	r.Content = RecordOf(min(content, int(r.Stored)), content).Size
	// An archive is stored once, and counts for each Bundle that keeps it there.
	r.Stored += chart.PinnedBytes(bundle.Status.ChartPins) + followedBytes(&bundle.Status)
	return r
}

// followedBytes returns what the artifacts of sources and the charts with a range take, each counted once.
func followedBytes(status *v1alpha1.BundleStatus) (bytes int64) {
	counted := map[string]bool{}
	count := func(digest string, size int64) {
		if !counted[digest] {
			counted[digest] = true
			bytes += size
		}
	}
	for i := range status.SourcePins {
		for _, a := range status.SourcePins[i].Artifacts {
			count(a.Digest, a.Bytes)
		}
	}
	for _, pin := range status.VersionPins {
		count(pin.Digest, pin.Bytes)
	}
	return bytes
}
