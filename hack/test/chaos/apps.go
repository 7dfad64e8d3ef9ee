package chaos

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// labelApp is on the apps and their objects. It holds the run's namespace.
const labelApp = "chaos.flotilla.dev/app"

const job, secret, widget = "Job", "Secret", "Widget"

// The objects of the apps.
var (
	migration, api, after, copied = key{job, "migration"}, key{deployment, "api"}, key{configMap, "after"}, key{secret, "copied"}
	hook, charted, password       = key{job, "hook"}, key{deployment, "charted"}, key{secret, "password"}
	definition                    = key{"CustomResourceDefinition", "widgets"}
	divided, single               = key{deployment, "divided"}, key{deployment, "single"}
)

// waitsFor has, for an object, the one that must have been ready with the same value.
var waitsFor = map[key]key{api: migration, after: api, charted: hook}

// The names of the apps.
const wavesApp, chartApp, widgetsApp, dividedApp, singleApp = "waves", "chart", "widgets", "divided", "single"

// app is a Bundle that stands for a feature. Its shape is fixed, and each change gives all its objects a new value.
type app struct {
	name, value string
	// workload is the object whose readiness stands for the app's, if there is one.
	workload key
	// objects are those that have the value.
	objects []key
	// earlier is a good value to go back to.
	earlier  string
	replicas int64
	// adopts is true once the app has been created again over what it left behind.
	adopts, orphans bool
	// droppedIn and orphanedIn are the last rounds in which it did that.
	droppedIn, orphanedIn int
}

func newApps() []*app {
	return []*app{
		{name: wavesApp, workload: api, objects: []key{migration, api, after}},
		{name: chartApp, workload: charted, objects: []key{hook, charted, password}},
		{name: widgetsApp, objects: []key{{widget, "first"}}},
		{name: dividedApp, workload: divided, objects: []key{divided}, replicas: 4},
		{name: singleApp, workload: single, objects: []key{single}},
	}
}

// metadata asks for an object to be pruned even if it has been adopted, so that a run leaves nothing behind.
func metadata(name, annotations string) string {
	return fmt.Sprintf(`metadata: {name: %s, labels: {%s: NAMESPACE}, annotations: {flotilla.dev/prune: "true", value: "VALUE", %s}}`, name, labelApp, annotations)
}

func deploymentOf(k key, replicas int64) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, %s, spec: {replicas: %d, selector: {matchLabels: {app: %[3]s}},
  template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: app, image: "IMAGE:VALUE"}]}}}}`, metadata(k.name, ""), replicas, k.name)
}

func jobOf(k key, annotations string) string {
	return `{apiVersion: batch/v1, kind: Job, ` + metadata(k.name, annotations) + `, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "job:VALUE"}]}}}}`
}

// chartArchive returns, in base64, a chart with a hook, a Deployment and a password that it draws.
func chartArchive() (string, error) {
	templates := strings.Join([]string{
		jobOf(hook, `helm.sh/hook: "pre-install,pre-upgrade"`), deploymentOf(charted, 1),
		`{apiVersion: v1, kind: Secret, ` + metadata(password.name, "") + `, stringData: {value: "{{ randAlphaNum 16 }}"}}`,
	}, "\n---\n")
	templates = strings.NewReplacer("NAMESPACE", "{{ .Release.Namespace }}", "VALUE", "{{ .Values.value }}", "IMAGE", "{{ .Values.image }}").Replace(templates)
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	packed := tar.NewWriter(zipped)
	err := errors.Join(packed.AddFS(fstest.MapFS{
		"app/Chart.yaml":         {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		"app/templates/all.yaml": {Data: []byte("# Helm reads a document that begins with a brace as JSON.\n" + strings.ReplaceAll(templates, "---\n", "---\n#\n"))},
	}), packed.Close(), zipped.Close())
	return base64.StdEncoding.EncodeToString(archive.Bytes()), err
}

// declare returns the app as the YAML of a Bundle or ClusterBundle.
func (a *app) declare(namespace, archive string) string {
	kind, placement, rest := "Bundle", "", ""
	var resources []string
	switch a.name {
	case wavesApp:
		resources = []string{
			jobOf(migration, `flotilla.dev/wave: "-1", flotilla.dev/run: Once`), deploymentOf(api, 1),
			`{apiVersion: v1, kind: ConfigMap, ` + metadata(after.name, `flotilla.dev/wave: "1"`) + `}`,
		}
		rest = "fromHost: [{apiVersion: v1, kind: Secret, name: " + copied.name + "}]"
	case chartApp:
		rest = `charts: [{name: app, archive: "ARCHIVE", values: {value: VALUE, image: IMAGE}}]`
	case widgetsApp:
		kind, rest = "ClusterBundle", "defaultNamespace: NAMESPACE"
		resources = []string{`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, ` + metadata("widgets.NAMESPACE.example.com", "") + `,
  spec: {group: NAMESPACE.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`}
		for _, k := range a.objects {
			resources = append(resources, `{apiVersion: NAMESPACE.example.com/v1, kind: Widget, `+metadata(k.name, "")+`}`)
		}
	case dividedApp:
		placement, rest, resources = "failoverAfter: 1s", "replicas: [{target: {kind: Deployment}}]", []string{deploymentOf(divided, a.replicas)}
	case singleApp:
		placement, resources = "failoverAfter: 1s, count: 1", []string{deploymentOf(single, 1)}
	}
	if a.adopts {
		rest += ", adoption: Always"
	}
	if a.orphans {
		rest += ", deletionPolicy: Orphan"
	}
	image := "app"
	if isBad(a.value) {
		image = fleet.BadImage
	}
	return strings.NewReplacer("NAMESPACE", namespace, "VALUE", a.value, "IMAGE", image, "ARCHIVE", archive).Replace(fmt.Sprintf(
		"apiVersion: federation.flotilla.dev/v1alpha1\nkind: %s\n%s\nspec: {placement: {clusterSelector: {}, maxWithdrawals: 1000, %s}, resources: [%s], %s}",
		kind, metadata("NAMESPACE-"+a.name, ""), placement, strings.Join(resources, ", "), rest))
}

// appDifferences says how the apps' objects in the members depart from those of a fleet at rest, sorted.
func appDifferences(apps []*app, members []string, hostSecret string, now map[place]write) (found []string) {
	left := maps.Clone(now)
	take := func(p place) (w write, exists bool) {
		w, exists = left[p]
		delete(left, p)
		return w, exists
	}
	for _, a := range apps {
		var copies, replicas int64
		for _, member := range members {
			for _, k := range a.objects {
				w, exists := take(place{member, k})
				if replicas += w.replicas; exists {
					copies++
				}
				// A Job that has run need not be there.
				if exists && w.value != a.value && k != migration || !exists && k != single && k.kind != job {
					found = append(found, fmt.Sprintf("%s: has %q, want %q", place{member, k}, w.value, a.value))
				}
			}
			if a.name == widgetsApp {
				take(place{member, definition})
			} else if p := (place{member, copied}); a.name == wavesApp {
				if w, _ := take(p); w.secret != hostSecret {
					found = append(found, fmt.Sprintf("%s: has %q, and the host %q", p, w.secret, hostSecret))
				}
			}
		}
		if a.name == singleApp && copies != 1 || a.name == dividedApp && replicas != a.replicas {
			found = append(found, fmt.Sprintf("%s: has %d copies and %d replicas", a.name, copies, replicas))
		}
	}
	for p, w := range left {
		if w.ofApp {
			found = append(found, p.String()+": left behind")
		}
	}
	slices.Sort(found)
	return found
}
