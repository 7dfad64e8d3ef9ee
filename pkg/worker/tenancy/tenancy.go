// Package tenancy says which objects would give a tenant more rights than the administrator of its namespace has.
// The objects of a tenant with no ServiceAccount are written with the hub's own rights, so the member's RBAC
// does not refuse them.
package tenancy

import (
	"slices"

	"github.com/tidwall/gjson"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// The kinds that grant rights within a namespace.
var (
	Role        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "Role"}
	RoleBinding = schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
)

// IsLimit reports whether a member's owner uses objects of the kind to limit a namespace.
func IsLimit(kind schema.GroupKind) bool {
	return kind.Group == "" && (kind.Kind == "ResourceQuota" || kind.Kind == "LimitRange")
}

// excess lists the rights that lift a namespace's limits or its Pod Security labels, or that lead to such rights.
// A request for a Namespace counts as one within it, so a RoleBinding can grant that too.
var excess = []struct {
	group            string
	resources, verbs []string
}{
	{
		resources: []string{
			"resourcequotas", "resourcequotas/status", "limitranges",
			"namespaces", "namespaces/status", "namespaces/finalize", "*/status", "*/finalize",
		},
		verbs: []string{"update", "patch", "delete", "deletecollection", "create"},
	},
	{group: rbacv1.GroupName, resources: []string{"roles", "clusterroles"}, verbs: []string{"bind", "escalate"}},
}

// ExcessRight returns a right that a Role or ClusterRole, given as JSON, has and no tenant may grant.
// It returns "" if there is none.
func ExcessRight(role string) string {
	for _, rule := range gjson.Get(role, "rules").ForEach {
		for _, rights := range excess {
			if _, covered := firstCovered(rule.Get("apiGroups"), rights.group); !covered {
				continue
			}
			resource, coversResource := firstCovered(rule.Get("resources"), rights.resources...)
			verb, coversVerb := firstCovered(rule.Get("verbs"), rights.verbs...)
			if coversResource && coversVerb {
				return verb + " " + resource
			}
		}
	}
	return ""
}

// firstCovered returns the first of some names that a list of a rule has, by name or by a wildcard.
func firstCovered(list gjson.Result, names ...string) (string, bool) {
	entries := list.Array()
	for _, name := range names {
		// An API server reads null in a list of strings as "", which is the core group.
		covers := func(entry gjson.Result) bool { return entry.Str == name || entry.Str == "*" }
		if slices.ContainsFunc(entries, covers) {
			return name, true
		}
	}
	return "", false
}

// BoundRole returns the role that a RoleBinding of a namespace, given as JSON, names.
func BoundRole(namespace string, binding []byte) (role manifest.ID, named bool) {
	reference := gjson.GetBytes(binding, "roleRef")
	role = manifest.ID{Group: rbacv1.GroupName, Kind: reference.Get("kind").Str, Name: reference.Get("name").Str}
	if role.Kind == Role.Kind {
		role.Namespace = namespace
	}
	return role, role.Name != "" && (role.Kind == Role.Kind || role.Kind == "ClusterRole")
}

// HidesGrant reports whether an ignored field could mix the live rules or role of an object into its manifest.
// The result could then grant what neither of the two does.
func HidesGrant(ignored manifest.Ignored) bool {
	return slices.Contains([]string{"*", "rules", "roleRef"}, ignored.Path[0])
}
