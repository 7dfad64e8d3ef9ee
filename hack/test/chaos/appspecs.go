package chaos

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
)

// This file writes the apps as YAML. Words in capitals are filled in last.

// metadata asks for an object to be pruned even if it has been adopted, so that a run leaves nothing behind.
func metadata(name, annotations string) string {
	const format = `metadata: {name: %s, labels: {%s: NAMESPACE},
  annotations: {flotilla.dev/prune: "true", value: "VALUE", %s}}`
	return fmt.Sprintf(format, name, labelApp, annotations)
}

func configMapOf(k key, annotations string) string {
	return `{apiVersion: v1, kind: ConfigMap, ` + metadata(k.name, annotations) + `}`
}

func deploymentOf(k key, replicas int64) string {
	const format = `{apiVersion: apps/v1, kind: Deployment, %s,
  spec: {replicas: %d, selector: {matchLabels: {app: %[3]s}},
    template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: app, image: "IMAGE:VALUE"}]}}}}`
	return fmt.Sprintf(format, metadata(k.name, ""), replicas, k.name)
}

func jobOf(k key, annotations string) string {
	return `{apiVersion: batch/v1, kind: Job, ` + metadata(k.name, annotations) + `,
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "job:VALUE"}]}}}}`
}

func widgetsOf(widgets []key) []string {
	resources := []string{`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, ` +
		metadata("widgets.NAMESPACE.example.com", "") + `,
  spec: {group: NAMESPACE.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`}
	for _, k := range widgets {
		resources = append(resources, `{apiVersion: NAMESPACE.example.com/v1, kind: Widget, `+metadata(k.name, "")+`}`)
	}
	return resources
}

// documents joins objects into one file. Each begins with a comment, or its brace would have it read as JSON.
func documents(objects ...string) string { return "#\n" + strings.Join(objects, "\n---\n#\n") + "\n" }

func chartOf(version, template string) []byte {
	return charttest.Pack(charttest.Files{
		"app/Chart.yaml":         "{apiVersion: v2, name: app, version: " + version + "}",
		"app/templates/all.yaml": strings.ReplaceAll(template, "NAMESPACE", "{{ .Release.Namespace }}"),
	})
}

// passwordChart is, in base64, a chart with a hook, a Deployment and a password that it draws.
var passwordChart = base64.StdEncoding.EncodeToString(chartOf("1.0.0",
	strings.NewReplacer("VALUE", "{{ .Values.value }}", "IMAGE", "{{ .Values.image }}").Replace(documents(
		jobOf(hook, `helm.sh/hook: "pre-install,pre-upgrade"`),
		deploymentOf(charted, 1),
		`{apiVersion: v1, kind: Secret, `+metadata(password.name, "")+`, stringData: {value: "{{ randAlphaNum 16 }}"}}`,
	))))

// environmentChart returns a version of the environments' chart. Its Deployment shows the commit's value, the
// chart's version and the image, and never runs if that value is bad.
func environmentChart(version, image string) []byte {
	containers := `"` + image + `"}{{ if hasPrefix "bad" .Values.commit }}, {name: bad, image: "` +
		fleet.BadImage + `"}{{ end }}`
	fill := strings.NewReplacer(
		`"IMAGE:VALUE"}`, containers, "VALUE", "{{ .Values.commit }} {{ .Chart.Version }}",
		"OBJECT", `"{{ .Values.name }}"`,
	)
	return chartOf(version, fill.Replace(documents(deploymentOf(key{deployment, "OBJECT"}, 1))))
}

// appSpec is the parts of an app's spec.
type appSpec struct {
	placement string
	resources []string
	// rest has all other fields.
	rest []string
}

const (
	everywhere = "clusterSelector: {}"
	failsOver  = everywhere + ", failoverAfter: 1s"
	failsBack  = ", failbackAfter: 1s, preferences: [{name: home, clusterSelector: {matchLabels: {" +
		labelHome + `: "true"}}}]`
	dividesReplicas = "replicas: [{target: {kind: Deployment}}]"
)

func (a *app) spec() appSpec {
	s := appSpec{placement: everywhere}
	listed := "clusters: [" + strings.Join(a.members, ", ") + "]"
	switch a.name {
	case wavesApp:
		s.resources = []string{
			jobOf(migration, `flotilla.dev/wave: "-1", flotilla.dev/run: Once`),
			deploymentOf(api, 1),
			configMapOf(after, `flotilla.dev/wave: "1"`),
		}
		s.rest = []string{"fromHost: [{apiVersion: v1, kind: Secret, name: " + copied.name + "}]"}
	case chartApp:
		s.rest = []string{`charts: [{name: app, archive: "ARCHIVE", values: {value: VALUE, image: IMAGE}}]`}
	case widgetsApp:
		s.resources = widgetsOf(a.objects)
		s.rest = []string{"defaultNamespace: NAMESPACE"}
	case dividedApp:
		s.placement = failsOver
		s.resources = []string{deploymentOf(divided, a.replicas)}
		s.rest = []string{dividesReplicas}
	case singleApp:
		s.placement = failsOver + ", count: 1"
		s.resources = []string{deploymentOf(single, 1)}
	case homingApp:
		s.placement = failsOver + ", count: 1" + failsBack
		s.resources = []string{deploymentOf(homing, 1)}
	case overflowApp:
		s.placement = everywhere + failsBack
		s.resources = []string{deploymentOf(overflow, a.replicas)}
		s.rest = []string{dividesReplicas}
	case tunedApp:
		s.resources = []string{configMapOf(tuned, ""), deploymentOf(pinned, a.replicas)}
		s.rest = []string{
			"replicas: [{target: {kind: Deployment}, weights: [{clusters: [" + a.holder + "]}, {clusterSelector: {}, max: 0}]}]",
		}
	case leavingApp:
		s.placement = listed
		s.resources = []string{configMapOf(leaving, "")}
	case leftApp, rightApp:
		// With no limit on prunes, nothing hides a wrong one.
		s.rest = []string{
			`sources: [{name: app, url: "REPOSITORY", interval: 10s, folders: [{name: all, path: ` + a.name + `}]}]`,
			"maxPrunes: 1000",
		}
	default:
		s.placement = listed
		s.rest = a.environmentFields()
	}
	return s
}

func (a *app) environmentFields() []string {
	fields := []string{
		`sources: [{name: app, url: "REPOSITORY", interval: 10s}]`,
		`images: [{name: "REGISTRY/` + imageName + `", version: ^1.0}]`,
		`charts: [{name: app, repository: "oci://REGISTRY/shop", chart: app, version: ^1.0,
  values: {name: ` + a.name + `, edit: VALUE}, valuesFiles: [{source: app, path: ` + valuesFile + `}]}]`,
		"follow: {interval: 10s}",
	}
	if a.name == stagingApp {
		return fields
	}
	promotion := fmt.Sprintf("promoteFrom: {name: NAMESPACE-%s, automatic: %t}", stagingApp, a.name == automaticApp)
	return append(fields, promotion)
}

// declareApp returns an app as the YAML of a Bundle or ClusterBundle.
func (r *run) declareApp(a *app) []byte {
	s := a.spec()
	if a.adopts {
		s.rest = append(s.rest, "adoption: Always")
	}
	if a.orphans {
		s.rest = append(s.rest, "deletionPolicy: Orphan")
	}
	if a.removes != "" {
		s.rest = append(s.rest, "drift: {undeclared: {mode: Remove, managers: ["+a.removes+"]}}")
	}
	kind, image := "Bundle", "app"
	if r.namespaceOf(a) == "" {
		kind = "ClusterBundle"
	}
	if isBad(a.value) {
		image = fleet.BadImage
	}
	const format = `apiVersion: federation.flotilla.dev/v1alpha1
kind: %s
%s
spec: {placement: {maxWithdrawals: 1000, %s}, resources: [%s], %s}`
	text := fmt.Sprintf(format, kind, metadata("NAMESPACE-"+a.name, ""),
		s.placement, strings.Join(s.resources, ", "), strings.Join(s.rest, ", "))
	return []byte(strings.NewReplacer(
		"NAMESPACE", r.namespace, "VALUE", a.value, "IMAGE", image, "ARCHIVE", passwordChart,
		"REPOSITORY", r.sources.repository.URL, "REGISTRY", r.sources.registryAddress(),
	).Replace(text))
}
