package bundle

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// index finds the Bundles that an event concerns, without going through all of them.
type index struct {
	owners map[topic]sets.Set[manifest.Owner]
	// selectors are the distinct cluster selectors in use, by their text.
	selectors map[string]labels.Selector
}

// topic is something that Bundles can be concerned with. Exactly one field is set.
type topic struct {
	namespace  string
	member     string
	selector   string
	dependency manifest.Owner
	upstream   manifest.Owner
	failover   bool
}

func newIndex() index {
	return index{owners: map[topic]sets.Set[manifest.Owner]{}, selectors: map[string]labels.Selector{}}
}

// replace files a Bundle under the topics of its spec instead of the old ones, and returns the new ones.
// With a nil bundle, it only removes.
func (x index) replace(owner manifest.Owner, old []topic, bundle *v1alpha1.Bundle) (topics []topic) {
	for _, t := range old {
		if x.owners[t].Delete(owner).Len() == 0 {
			delete(x.owners, t)
			delete(x.selectors, t.selector)
		}
	}
	if bundle != nil {
		topics = x.topicsOf(bundle)
	}
	for _, t := range topics {
		if x.owners[t] == nil {
			x.owners[t] = sets.New[manifest.Owner]()
		}
		x.owners[t].Insert(owner)
	}
	return topics
}

func (x index) topicsOf(bundle *v1alpha1.Bundle) []topic {
	spec := &bundle.Spec.Placement
	topics := append(make([]topic, 0, len(spec.Clusters)+2), topic{namespace: cmp.Or(bundle.Namespace, "-")})
	for _, name := range spec.Clusters {
		topics = append(topics, topic{member: name})
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.ClusterSelector)
	if err == nil && spec.ClusterSelector != nil {
		text := "{" + selector.String() + "}"
		x.selectors[text] = selector
		topics = append(topics, topic{selector: text})
	}
	if spec.FailoverAfter != nil {
		topics = append(topics, topic{failover: true})
	}
	for _, dependency := range plan.Dependencies(bundle) {
		topics = append(topics, topic{dependency: dependency})
	}
	if upstream, promotes := artifact.UpstreamOf(bundle); promotes {
		topics = append(topics, topic{upstream: upstream})
	}
	return topics
}

func (x index) choosing(members []*placement.Member) sets.Set[manifest.Owner] {
	owners := sets.New[manifest.Owner]()
	for _, m := range members {
		maps.Copy(owners, x.owners[topic{member: m.Name}])
	}
	for text, selector := range x.selectors {
		matches := func(m *placement.Member) bool { return selector.Matches(labels.Set(m.Labels)) }
		if slices.ContainsFunc(members, matches) {
			maps.Copy(owners, x.owners[topic{selector: text}])
		}
	}
	return owners
}
