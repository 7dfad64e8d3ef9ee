package manifest

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ID is the identity of an object. The version is no part of it.
type ID struct {
	Group     string
	Kind      string
	Namespace string
	Name      string
}

// GroupKind returns the object's group and kind.
func (id ID) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: id.Group, Kind: id.Kind}
}

// Reference returns the identity as status holds it.
func (id ID) Reference() v1alpha1.ObjectReference {
	return v1alpha1.ObjectReference(id)
}

// String describes the object to people, as in "Deployment.apps shop/web".
func (id ID) String() string {
	if id.Namespace == "" {
		return id.GroupKind().String() + " " + id.Name
	}
	return id.GroupKind().String() + " " + id.Namespace + "/" + id.Name
}

// Compare orders identities by group, kind, namespace and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(
		cmp.Compare(id.Group, other.Group),
		cmp.Compare(id.Kind, other.Kind),
		cmp.Compare(id.Namespace, other.Namespace),
		cmp.Compare(id.Name, other.Name),
	)
}

// Becomes reports whether an object that a Bundle lists under this identity has the identity live in a member.
// The two may differ, because a member drops the namespace of a kind that is cluster-scoped there.
func (id ID) Becomes(live ID) bool {
	if live.Namespace == "" {
		id.Namespace = ""
	}
	return id == live
}

// Matches reports whether the target chooses the object.
func (id ID) Matches(target v1alpha1.Target) bool {
	return (target.Group == nil || *target.Group == id.Group) &&
		(target.Kind == "" || target.Kind == id.Kind) &&
		(target.Namespace == "" || target.Namespace == id.Namespace) &&
		(target.Name == "" || target.Name == id.Name)
}

// Owner names a Bundle, or a ClusterBundle if it has no namespace. It has no
// UID, so that a Bundle restored from a backup still owns its objects.
type Owner struct {
	Namespace string
	Name      string
}

// Namespaced reports whether the owner is a Bundle, confined to its namespace.
func (o Owner) Namespaced() bool { return o.Namespace != "" }

// Share names the group that the owner queues with for slow work. The Bundles of a namespace are one group,
// and each ClusterBundle is a group of its own.
func (o Owner) Share() string { return cmp.Or(o.Namespace, o.String()) }

// Args returns the command line arguments that name the owner.
func (o Owner) Args() string {
	if o.Namespaced() {
		return o.Name + " -n " + o.Namespace
	}
	return o.Name + " --cluster-scoped"
}

// Kind returns Bundle or ClusterBundle.
func (o Owner) Kind() string {
	if o.Namespaced() {
		return v1alpha1.KindBundle
	}
	return v1alpha1.KindClusterBundle
}

// String returns the value of the owner annotation.
func (o Owner) String() string {
	if o.Namespaced() {
		return v1alpha1.KindBundle + "/" + o.Namespace + "/" + o.Name
	}
	return v1alpha1.KindClusterBundle + "/" + o.Name
}

// ParseOwner reads the value of an owner annotation.
func ParseOwner(value string) (Owner, bool) {
	var owner Owner
	parts := strings.Split(value, "/")
	switch len(parts) {
	case 2:
		owner = Owner{Name: parts[1]}
	case 3:
		owner = Owner{Namespace: parts[1], Name: parts[2]}
	}
	if owner.Name == "" || owner.String() != value {
		return Owner{}, false
	}
	return owner, true
}

// Compare orders owners by namespace and name.
func (o Owner) Compare(other Owner) int {
	return cmp.Or(cmp.Compare(o.Namespace, other.Namespace), cmp.Compare(o.Name, other.Name))
}
