package simulated

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// builtinKinds are as many as a real cluster has, because the hub looks through each when it connects.
// A star marks the cluster-scoped ones.
const builtinKinds = `v1 ConfigMap Endpoints Event LimitRange *Namespace *Node PersistentVolumeClaim ` +
	`*PersistentVolume Pod PodTemplate ReplicationController ResourceQuota Secret ServiceAccount Service
admissionregistration.k8s.io/v1 *MutatingWebhookConfiguration *ValidatingAdmissionPolicy ` +
	`*ValidatingAdmissionPolicyBinding *ValidatingWebhookConfiguration
apiextensions.k8s.io/v1 *CustomResourceDefinition
apiregistration.k8s.io/v1 *APIService
apps/v1 ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet
autoscaling/v2 HorizontalPodAutoscaler
batch/v1 CronJob Job
certificates.k8s.io/v1 *CertificateSigningRequest
coordination.k8s.io/v1 Lease
discovery.k8s.io/v1 EndpointSlice
events.k8s.io/v1 Event
flowcontrol.apiserver.k8s.io/v1 *FlowSchema *PriorityLevelConfiguration
networking.k8s.io/v1 *IngressClass Ingress *IPAddress NetworkPolicy *ServiceCIDR
node.k8s.io/v1 *RuntimeClass
policy/v1 PodDisruptionBudget
rbac.authorization.k8s.io/v1 *ClusterRoleBinding *ClusterRole RoleBinding Role
resource.k8s.io/v1 *DeviceClass ResourceClaim ResourceClaimTemplate *ResourceSlice
scheduling.k8s.io/v1 *PriorityClass
storage.k8s.io/v1 *CSIDriver *CSINode CSIStorageCapacity *StorageClass *VolumeAttachment *VolumeAttributesClass`

const aggregatedDiscovery = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

// resource is one served version of a kind.
type resource struct {
	schema.GroupVersionResource
	kind       string
	namespaced bool
}

// catalog is what a member serves. It is immutable, so members without CRDs share one.
type catalog struct {
	resources []*resource
	byPath    map[schema.GroupVersionResource]*resource
	// core and groups are the answers to /api and /apis.
	core, groups func() ([]byte, error)
}

var builtin = sync.OnceValue(func() *catalog {
	var resources []*resource
	for line := range strings.Lines(builtinKinds) {
		words := strings.Fields(line)
		for _, word := range words[1:] {
			kind, clusterScoped := strings.CutPrefix(word, "*")
			plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(words[0], kind))
			resources = append(resources, &resource{plural, kind, !clusterScoped})
		}
	}
	return newCatalog(resources)
})

func newCatalog(resources []*resource) *catalog {
	c := &catalog{resources: resources, byPath: make(map[schema.GroupVersionResource]*resource, len(resources))}
	for _, r := range resources {
		c.byPath[r.GroupVersionResource] = r
	}
	c.core = sync.OnceValues(func() ([]byte, error) { return c.encode(true) })
	c.groups = sync.OnceValues(func() ([]byte, error) { return c.encode(false) })
	return c
}

// with returns the catalog in which a CRD, by name, serves these resources and no others.
func (c *catalog) with(crd string, defined []*resource) *catalog {
	ofCRD := func(r *resource) bool { return r.GroupResource().String() == crd }
	others := slices.DeleteFunc(slices.Clone(c.resources), ofCRD)
	return newCatalog(append(others, defined...))
}

func (c *catalog) encode(core bool) ([]byte, error) {
	list := discoveryv2.APIGroupDiscoveryList{
		TypeMeta: metav1.TypeMeta{APIVersion: "apidiscovery.k8s.io/v2", Kind: "APIGroupDiscoveryList"},
	}
	for _, r := range c.resources {
		if (r.Group == "") != core {
			continue
		}
		g := slices.IndexFunc(list.Items, func(g discoveryv2.APIGroupDiscovery) bool { return g.Name == r.Group })
		if g < 0 {
			g = len(list.Items)
			list.Items = append(list.Items, discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: r.Group}})
		}
		group := &list.Items[g]
		sameVersion := func(v discoveryv2.APIVersionDiscovery) bool { return v.Version == r.Version }
		v := slices.IndexFunc(group.Versions, sameVersion)
		if v < 0 {
			v = len(group.Versions)
			group.Versions = append(group.Versions, discoveryv2.APIVersionDiscovery{
				Version:   r.Version,
				Freshness: discoveryv2.DiscoveryFreshnessCurrent,
			})
		}
		scope := discoveryv2.ScopeCluster
		if r.namespaced {
			scope = discoveryv2.ScopeNamespace
		}
		group.Versions[v].Resources = append(group.Versions[v].Resources, discoveryv2.APIResourceDiscovery{
			Resource: r.Resource, SingularResource: strings.ToLower(r.kind), Scope: scope,
			ResponseKind: &metav1.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.kind},
			Verbs:        []string{"create", "delete", "get", "list", "patch", "watch"},
		})
	}
	return json.Marshal(list)
}

// definedBy returns the resources that a CRD serves.
func definedBy(crd map[string]any) (resources []*resource) {
	for _, version := range manifest.Maps(crd, "spec", "versions") {
		if version["served"] == true {
			resources = append(resources, &resource{
				GroupVersionResource: schema.GroupVersionResource{
					Group:    manifest.Text(crd, "spec", "group"),
					Version:  manifest.Text(version, "name"),
					Resource: manifest.Text(crd, "spec", "names", "plural"),
				},
				kind:       manifest.Text(crd, "spec", "names", "kind"),
				namespaced: manifest.Text(crd, "spec", "scope") == "Namespaced",
			})
		}
	}
	return resources
}
