// Package source reads other projects' records of clusters: which members they stand for, and how those are
// reached. It talks to no server.
package source

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Kind is a kind of object in the host.
type Kind struct {
	Name     string
	Resource schema.GroupResource
	// Selector is the label selector for the objects of this kind that matter. It may be empty.
	Selector string
}

// GroupKind returns the kind as discovery has it.
func (k Kind) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: k.Resource.Group, Kind: k.Name}
}

const labelArgoType = "argocd.argoproj.io/secret-type"

var (
	kinds = map[v1alpha1.SourceKind]Kind{
		v1alpha1.SourceCluster: {
			Name:     "Cluster",
			Resource: schema.GroupResource{Group: "cluster.x-k8s.io", Resource: "clusters"},
		},
		v1alpha1.SourceClusterProfile: {
			Name:     "ClusterProfile",
			Resource: schema.GroupResource{Group: "multicluster.x-k8s.io", Resource: "clusterprofiles"},
		},
		v1alpha1.SourceSecret: {
			Name:     "Secret",
			Resource: schema.GroupResource{Resource: "secrets"},
			Selector: labelArgoType + "=cluster",
		},
	}
	// clusterSecrets are where Cluster API keeps kubeconfigs. It demands that label of those that others supply, too.
	clusterSecrets = Kind{"Secret", schema.GroupResource{Resource: "secrets"}, "cluster.x-k8s.io/cluster-name"}
	// flagNames are what --member-source calls the kinds.
	flagNames = map[string]v1alpha1.SourceKind{
		"clusterapi":     v1alpha1.SourceCluster,
		"clusterprofile": v1alpha1.SourceClusterProfile,
		"argocd":         v1alpha1.SourceSecret,
	}
)

// KindOf returns the kind of the objects that stand for members.
func KindOf(kind v1alpha1.SourceKind) Kind { return kinds[kind] }

// CredentialOf returns the object in a source's namespace that says how its member is reached.
func CredentialOf(from v1alpha1.Source) (kind Kind, name string) {
	if from.Kind == v1alpha1.SourceCluster {
		return clusterSecrets, from.Name + "-kubeconfig"
	}
	return kinds[from.Kind], from.Name
}

// Describe names a source for people.
func Describe(from v1alpha1.Source) string {
	return fmt.Sprintf("%s %s/%s", from.Kind, from.Namespace, from.Name)
}

// Place is where sources are looked for.
type Place struct {
	Kind      v1alpha1.SourceKind
	Namespace string
}

// ParsePlace reads a value of --member-source.
func ParsePlace(text string) (Place, error) {
	name, namespace, _ := strings.Cut(text, ":")
	if flagNames[name] == "" || len(validation.IsDNS1123Label(namespace)) > 0 {
		return Place{}, errors.New("must be clusterapi, clusterprofile or argocd, a colon, and a namespace")
	}
	return Place{flagNames[name], namespace}, nil
}

// Config is what the server's flags say of sources. Nil has none.
type Config struct {
	Places    []Place
	Providers []Provider
}

// Lists reports whether a source lies in a place that the server looks in.
func (c *Config) Lists(from v1alpha1.Source) bool {
	return c != nil && slices.Contains(c.Places, Place{from.Kind, from.Namespace})
}

// Reader returns an object of the host as JSON, or "" if there surely is none.
type Reader func(kind Kind, namespace, name string) (string, error)

// ErrNotListed is a Reader's error until its first list has succeeded or failed.
var ErrNotListed = errors.New("the source has not been listed yet")
