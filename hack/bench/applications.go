package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/simulated"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// partsPerApplication is how many objects of each of partKinds an application has.
const partsPerApplication = 5

// partKind is one of the objects that a part of an application consists of.
type partKind struct {
	apiVersion, kind string
	// body is the manifest after its metadata. PART stands for the part's name, and VERSION for that of the commit.
	body string
}

// The Deployments have no replicas, because starting pods would take cores from what is measured.
var deploymentKind = partKind{"apps/v1", "Deployment", `spec:
  replicas: 0
  selector: {matchLabels: {app: PART}}
  template:
    metadata: {labels: {app: PART}}
    spec:
      serviceAccountName: PART
      containers:
      - name: app
        image: example.com/PART:VERSION
        ports: [{name: http, containerPort: 8080}]
        envFrom: [{configMapRef: {name: PART}}, {secretRef: {name: PART}}]
        readinessProbe: {httpGet: {path: /ready, port: http}}
        resources: {requests: {cpu: 100m, memory: 64Mi}}`}

var configMapKind = partKind{"v1", "ConfigMap", `data: {LOG_LEVEL: info, RELEASE: VERSION}`}

var partKinds = []partKind{
	deploymentKind,
	configMapKind,
	{"v1", "Service", `spec: {selector: {app: PART}, ports: [{name: http, port: 80, targetPort: http}]}`},
	{"v1", "Secret", `data: {TOKEN: ZXhhbXBsZQ==}`},
	{"v1", "ServiceAccount", `automountServiceAccountToken: true`},
	{"rbac.authorization.k8s.io/v1", "Role", `rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]`},
	{"rbac.authorization.k8s.io/v1", "RoleBinding", `subjects: [{kind: ServiceAccount, name: PART}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: PART}`},
}

func (k partKind) resource() schema.GroupVersionResource {
	version := schema.FromAPIVersionAndKind(k.apiVersion, k.kind).GroupVersion()
	return version.WithResource(strings.ToLower(k.kind) + "s")
}

func (k partKind) manifest(part, version string) string {
	head := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: PART, labels: {app: PART, %s: VERSION}}\n",
		k.apiVersion, k.kind, batchLabel)
	return strings.NewReplacer("PART", part, "VERSION", version).Replace(head + k.body + "\n")
}

func applicationName(i int) string { return fmt.Sprint("app-", i) }

func partFile(application, part string, kind partKind) string {
	return application + "/" + part + "." + kind.kind + ".yaml"
}

// splitPartFile is the reverse of partFile.
func splitPartFile(path string) (application, part string, kind partKind) {
	application, file, _ := strings.Cut(path, "/")
	part, rest, _ := strings.Cut(file, ".")
	i := slices.IndexFunc(partKinds, func(k partKind) bool { return rest == k.kind+".yaml" })
	return application, part, partKinds[i]
}

// applicationFiles returns a file for each object of some kinds, in the first parts of every application.
func (b *bench) applicationFiles(version string, parts int, kinds ...partKind) sources.Files {
	files := sources.Files{}
	for i := range b.applications {
		application := applicationName(i)
		for n := range parts {
			part := fmt.Sprintf("%s-part-%d", application, n)
			for _, kind := range kinds {
				files[partFile(application, part, kind)] = kind.manifest(part, version)
			}
		}
	}
	return files
}

// followParts notes the arrival of objects of partKinds in a member, until ctx ends.
func (a *arrivals) followParts(ctx context.Context, member *fleet.Cluster) error {
	client, err := metadata.NewForConfig(member.Config)
	if err != nil {
		return err
	}
	for _, kind := range partKinds {
		objects := client.Resource(kind.resource())
		list, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		source := &cache.ListWatch{WatchFuncWithContext: objects.Watch}
		watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, source)
		if err != nil {
			return err
		}
		go func() {
			for event := range watcher.ResultChan() {
				if object, ok := event.Object.(*metav1.PartialObjectMetadata); ok {
					a.saw(simulated.Arrival{
						Member: member.Name, Resource: kind.kind,
						Namespace: object.Namespace, Name: object.Name, Labels: object.Labels,
					})
				}
			}
		}()
	}
	return nil
}
