package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/hack/test/browser"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Each planted value is one of these marks, followed by a word that tells where it was planted.
const (
	// carried marks what a Bundle itself holds. Who may change the Bundle sees that in its spec, and nobody elsewhere.
	carried = "carriedmark"
	// kept marks what the hub only has access to. Nobody sees that anywhere.
	kept = "keptmark"
)

// spellingsOf returns a mark, and what base64 makes of it at each of the three offsets that it can have in a text.
func spellingsOf(mark string) []string {
	spellings := []string{mark}
	for offset := range 3 {
		whole := mark[offset:]
		spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	return spellings
}

func expectNoMark(t *testing.T, where, text string, marks ...string) {
	t.Helper()
	text = strings.ToLower(text)
	for _, mark := range marks {
		for _, spelling := range spellingsOf(mark) {
			if at := strings.Index(text, strings.ToLower(spelling)); at >= 0 {
				t.Errorf("%s shows a secret: %q", where, text[max(0, at-150):min(len(text), at+60)])
			}
		}
	}
}

// planted is a hub of its own, with marked values in every confidential input.
type planted struct {
	*hub
	member    *fleet.Cluster
	namespace string
	// echo answers every request with an error that quotes it, as a careless proxy does.
	echo    http.HandlerFunc
	letters *receiver
	// bundles are the names of all Bundles, and members of all members.
	bundles, members []string
}

func TestNoSecretIsShownAnywhere(t *testing.T) {
	t.Parallel()
	member := shared.Member("eu-2")
	h := newHub(t, fleet.Options{Borrow: []*fleet.Cluster{member}, Values: map[string]any{"hubName": uniqueName(t)}})
	p := &planted{hub: h, member: member, namespace: h.namespace(t), letters: newReceiver(t, nil), members: []string{"eu-2"}}
	p.echo = func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		quote := fmt.Sprint("cannot serve ", r.URL.Path, " for ", r.Header.Get("Authorization"), r.Header.Get("X-Key"))
		fmt.Fprintf(w, `{"status":"error","errorType":"bad_data","error":%[1]q,"errors":[{"message":%[1]q}]}`, quote)
	}
	h.addWebhook(t, p.namespace, p.letters.URL)
	p.plantInHostAndMember(t)
	p.plantInIntegrations(t)
	p.plantInMembers(t)
	p.plantInBundles(t)

	t.Run("answers", p.searchAnswers)
	t.Run("previews", p.searchPreviews)
	t.Run("the CLI and the page", p.searchScreens)
	t.Run("backups and writes of what was masked", p.refuseMasked)
	t.Run("writes by those who see no secret", p.searchWrites)

	p.letters.await(t, 1, "Stalled")
	metrics, err := h.Server.Get(t.Context(), "/metrics")
	must(t, err)
	for where, text := range map[string]string{
		"an Event":       kubectl(t, h.Host, "get", "events", "--all-namespaces", "-o", "yaml"),
		"the log":        strings.Join(h.logLines(t, ""), "\n"),
		"a metric":       string(metrics),
		"a notification": fmt.Sprint(p.letters.with()),
	} {
		expectNoMark(t, where, text, carried, kept)
	}
}

func (p *planted) plantInHostAndMember(t *testing.T) {
	kubectlApply(t, p.Host, `{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {copy: keptmark-annotation}},
  stringData: {password: keptmark-host}}`, "-n", p.namespace)
	byHand(t, p.member, p.namespace,
		`{apiVersion: v1, kind: Secret, metadata: {name: found}, stringData: {value: keptmark-lookup}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: db}, immutable: true, stringData: {password: keptmark-live}}`,
		aConfigMap("others", "keptmark-others"))
}

func (p *planted) plantInIntegrations(t *testing.T) {
	server := httptest.NewServer(p.echo)
	t.Cleanup(server.Close)
	for name, integration := range map[string][2]string{
		"charts":     {"type: ChartRepository, url: " + server.URL, "username: me, password: keptmark-repository"},
		"registry":   {"type: ChartRepository, plainHTTP: true, url: " + strings.Replace(server.URL, "http", "oci", 1), "token: keptmark-registry"},
		"prometheus": {"type: Prometheus", "url: " + server.URL + "/keptmark-path, token: keptmark-token, header.X-Key: keptmark-header"},
		"slack":      {"type: Slack", "url: " + server.URL + "/keptmark-slack"},
		"webhook":    {"type: Webhook", `url: "http://keptmark-unparsed:port/", signingKey: keptmark-key`},
	} {
		kubectlApply(t, p.Host, fmt.Sprintf(`
{apiVersion: v1, kind: Secret, metadata: {name: %[1]s, namespace: flotilla-system}, stringData: {%[3]s}}
---
{apiVersion: federation.flotilla.dev/v1alpha1, kind: Integration, metadata: {name: %[1]s},
  spec: {%[2]s, secretRef: {name: %[1]s}, namespaceSelector: {}}}`, name, integration[0], integration[1]))
	}
	for name, repository := range map[string]string{"index": server.URL, "oci": strings.Replace(server.URL, "http", "oci", 1)} {
		p.add(t, name, fmt.Sprintf("charts: [{name: app, repository: %q, chart: app, version: 1.0.0}]", repository))
		p.await(t, name, v1alpha1.ReasonChartUnavailable)
	}
	p.add(t, "checked", specOf(`rollout: {stages: [{name: canary, clusters: [eu-2], soak: 1h,
  checks: [{name: up, integration: prometheus, query: up, pass: value > 0}]}]}
`, aConfigMap("checked", "plain")))
	kubectl(t, p.Host, "wait", "bundle/checked", "-n", p.namespace, "--for=jsonpath={.status.rollout.checks[0].message}")
	for _, name := range []string{"slack", "webhook"} {
		kubectl(t, p.Host, "wait", "integration/"+name, "--for=condition=Ready=false")
	}
}

func (p *planted) plantInMembers(t *testing.T) {
	server := httptest.NewTLSServer(p.echo)
	t.Cleanup(server.Close)
	kubeconfig := func(cluster, user string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Config, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {insecure-skip-tls-verify: true, %s}}], users: [{name: a, user: {%s}}]}`, cluster, user)
	}
	withPassword := strings.Replace(server.URL, "//", "//me:keptmark-address@", 1)
	for name, text := range map[string]string{
		"unparsed": "token: [keptmark-unparsed",
		"token":    kubeconfig("server: "+server.URL, "token: keptmark-token"),
		"line":     kubeconfig("server: "+server.URL, `token: "keptmark-line\n"`),
		"key":      kubeconfig("server: "+server.URL, "client-certificate-data: a2VwdG1hcmstY2VydA==, client-key-data: a2VwdG1hcmsta2V5"),
		"address":  kubeconfig("server: "+withPassword, "token: plain"),
		"proxy":    kubeconfig("server: "+server.URL+", proxy-url: "+withPassword, "token: plain"),
	} {
		kubectlApply(t, p.Host, fmt.Sprintf(`
{apiVersion: v1, kind: Secret, metadata: {name: member-%[1]s, namespace: flotilla-system}, stringData: {kubeconfig: %[2]q}}
---
{apiVersion: federation.flotilla.dev/v1alpha1, kind: MemberCluster, metadata: {name: %[1]s},
  spec: {kubeconfigSecretRef: {name: member-%[1]s}}}`, name, text))
		p.members = append(p.members, name)
	}
	for _, name := range p.members[1:] {
		kubectl(t, p.Host, "wait", "membercluster/"+name, "--for=condition=Ready=false")
	}
}

// chart returns a spec with a chart of one template. In that, $host is from valuesFrom, $found from a Secret of the
// member, $others from a ConfigMap that is not the Bundle's, and $given and $packed from the two sorts of values.
func (*planted) chart(t *testing.T, template string) string {
	folder := chartOf(t, `{{- $host := .Values.host }}{{ $given := .Values.given }}{{ $packed := .Values.packed }}
{{- $found := dig "data" "value" "" (lookup "v1" "Secret" .Release.Namespace "found") | b64dec }}
{{- $others := dig "data" "value" "" (lookup "v1" "ConfigMap" .Release.Namespace "others") }}
`+template)
	must(t, os.WriteFile(filepath.Join(folder, "values.yaml"), []byte("packed: carriedmark-packed"), 0o600))
	return chartSpec(t, folder, `values: {given: carriedmark-values}, valuesFrom: [{path: host, secret: db, key: password}],
  memberValues: [{name: eu, clusters: [eu-2], values: {more: [carriedmark-member]}}]`)
}

func (p *planted) plantInBundles(t *testing.T) {
	configMap := func(metadata, data string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata: {" + metadata + "}\ndata: {" + data + "}\n"
	}
	const all = `{{ list $host $found $others $given $packed | join " " | quote }}`
	const failed, refused = v1alpha1.ReasonRenderFailed, v1alpha1.ReasonRefused
	cases := []struct{ name, spec, reason string }{
		{"fails", p.chart(t, `{{ fail (list $host $found $others $given $packed .Values.more | toJson) }}`), failed},
		{"fails-on-a-letter", p.chart(t, `{{ if hasPrefix "k" $found }}{{ fail $found }}{{ end }}`), failed},
		{"no-yaml", p.chart(t, `{{ $host }}: [{{ $others }}`), failed},
		{"no-object", p.chart(t, `{apiVersion: v1, kind: "{{ $found }}!", metadata: {name: a}}`), failed},
		{"twice", p.chart(t, configMap("name: '{{ $found }}'", "")+"---\n"+configMap("name: '{{ $found }}'", "")), failed},
		{"lookup", p.chart(t, `{{ if $found }}{{ $_ := lookup "v1" "Secret" $found "a" }}{{ end }}`), failed},
		{"lookup-by-value", p.chart(t, `{{ $_ := lookup "v1" "Secret" $given "a" }}`), failed},
		{"label", p.chart(t, configMap("name: label, labels: {a: "+all+"}", "")), refused},
		{"label-by-value", p.chart(t, configMap("name: label-by-value, labels: {a: '{{ $given }}!'}", "")), refused},
		{"key", p.chart(t, configMap("name: key", "'{{ $found }}!': a, '{{ $others }}!': b")), refused},
		{"name", p.chart(t, configMap("name: '{{ $host }}_'", "")), refused},
		{"namespace", p.chart(t, configMap("name: a, namespace: '{{ $found | replace \"(hidden)\" \"x\" }}'", "")), v1alpha1.ReasonOutsideNamespace},
		{"kind", p.chart(t, `{apiVersion: '{{ $found | replace "(hidden)" "x" }}.example.com/v1', kind: A, metadata: {name: a}}`), v1alpha1.ReasonKindNotServed},
		{"health", p.chart(t, configMap("name: health", "k: "+all)) +
			`health: [{kind: ConfigMap, healthy: "object.data[object.data.k] == ''"}]`, v1alpha1.ReasonNotReady},
		{"host", "adoption: Always\nfromHost: [{apiVersion: v1, kind: Secret, name: db}]", v1alpha1.ReasonImmutableField},
		{"inline", specOf("", `{apiVersion: v1, kind: Secret, metadata: {name: pull}, type: kubernetes.io/dockerconfigjson,
  stringData: {.dockerconfigjson: carriedmark-refused}}`), refused},
	}
	for _, c := range cases {
		p.add(t, c.name, c.spec)
	}
	// This one works. It is applied as kubectl does by default, which copies it into an annotation.
	for _, revision := range []string{"one", "two"} {
		spec := specOf("placement: {clusters: [eu-2]}\n"+p.chart(t, configMap("name: works", "all: "+all))+`overrides:
- {name: merge, clusters: [eu-2], target: {kind: Secret}, patch: {stringData: {merged: carriedmark-merge}}}
- {name: json, clusters: [eu-2], target: {name: inline}, type: JSON, patch: [{op: add, path: /stringData/added, value: carriedmark-json}]}
`, `{apiVersion: v1, kind: Secret, metadata: {name: inline}, stringData: {a: carriedmark-`+revision+`}, data: {b: Y2FycmllZG1hcmstZGF0YQ==}}`)
		kubectlApply(t, p.Host, "apiVersion: federation.flotilla.dev/v1alpha1\nkind: Bundle\nmetadata: {name: works}\nspec:\n  "+
			strings.ReplaceAll(spec, "\n", "\n  "), "-n", p.namespace)
		p.waitReady(t, p.namespace, "works")
	}
	p.bundles = append(p.bundles, "works")
	waitField(t, p.member, configMaps, p.namespace, "works",
		"keptmark-host keptmark-lookup keptmark-others carriedmark-values carriedmark-packed", "data", "all")
	p.applyBundle(t, "", "platform", specOf("placement: {clusters: [nowhere]}\n",
		`{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: carriedmark-cluster}}`))
	for _, c := range cases {
		p.await(t, c.name, c.reason)
	}
}

func (p *planted) add(t *testing.T, name, spec string) {
	t.Helper()
	p.applyBundle(t, p.namespace, name, "placement: {clusters: [eu-2]}\n"+spec)
	p.bundles = append(p.bundles, name)
}

// await waits until a Bundle has failed in the way that was meant.
func (p *planted) await(t *testing.T, name, reason string) {
	t.Helper()
	p.waitStatus(t, p.namespace, name, func(status v1alpha1.BundleStatus) error {
		if len(status.Clusters) == 0 || status.Clusters[0].Reason != reason {
			return fmt.Errorf("%s does not have the reason %s: %+v", name, reason, status.Clusters)
		}
		return nil
	})
}

// caller sends requests as one user.
type caller struct {
	*shell
	client     *http.Client
	host       string
	kubeconfig string
}

// as returns a new user who has some ClusterRoles everywhere.
func (p *planted) as(t *testing.T, roles ...string) caller {
	t.Helper()
	name := uniqueName(t)
	sh := p.shellOf(t, name, p.namespace, nil, roles)
	config, kubeconfig, err := p.Host.User(name)
	must(t, err)
	client, err := rest.HTTPClientFor(config)
	must(t, err)
	return caller{sh, client, config.Host, kubeconfig}
}

// send returns the code of an answer from the API group, and its headers and body.
func (c caller) send(t *testing.T, method, path, body string, headers http.Header) (int, string) {
	t.Helper()
	address := c.host + "/apis/" + v1alpha1.SchemeGroupVersion.String() + path
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	must(t, err)
	request.Header = headers
	return read(t, c.client, request)
}

func read(t *testing.T, client *http.Client, request *http.Request) (int, string) {
	t.Helper()
	answer, err := client.Do(request)
	must(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	must(t, err)
	return answer.StatusCode, fmt.Sprintln(answer.Header) + string(body)
}

func (p *planted) searchAnswers(t *testing.T) {
	in := "/namespaces/" + p.namespace
	paths := []string{
		"/bundles", in + "/bundles", in + "/bundles/works", in + "/bundles/works/status", "/clusterbundles", "/clusterbundles/platform",
		"/bundlerevisions", in + "/bundlerevisions/works-1", "/clusterbundlerevisions", "/memberclusters", "/integrations", "/chartparts",
		in + "/bundles?includeObject=Object", in + "/bundles/works/tree?member=eu-2", in + "/bundles/health/tree?member=eu-2",
		in + "/bundles?watch=true&timeoutSeconds=1&includeObject=Object", in + "/bundlerevisions?watch=true&timeoutSeconds=1",
	}
	forms := []string{
		"application/json", "application/vnd.kubernetes.protobuf", "application/json;as=Table;g=meta.k8s.io;v=v1",
		"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
	}
	for role, seesSpec := range map[string]bool{
		"flotilla:viewer": false, "flotilla:approver": false, "flotilla:tenant": true, "flotilla:admin": true, "flotilla:backup": true,
	} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			user, marks := p.as(t, role), []string{kept}
			if !seesSpec {
				marks = append(marks, carried)
			}
			for _, path := range paths {
				for _, form := range forms {
					_, answer := user.send(t, http.MethodGet, path, "", http.Header{"Accept": {form}})
					expectNoMark(t, path+" as "+form, answer, marks...)
				}
			}
			for _, path := range []string{in + "/bundles/works", in + "/bundlerevisions/works-1"} {
				code, answer := user.send(t, http.MethodGet, path, "", http.Header{})
				if code != http.StatusOK || strings.Contains(answer, carried) != seesSpec || strings.Contains(answer, masking.Marker) == seesSpec {
					t.Errorf("%s: %d %s", path, code, answer)
				}
			}
		})
	}
}

func (p *planted) searchPreviews(t *testing.T) {
	// A preview takes the right to read what the Bundle refers to, and still shows none of it.
	kubectl(t, p.Host, "create", "clusterrole", "db-reader", "--verb=get", "--resource=secrets", "--resource-name=db")
	tenant := p.as(t, "db-reader", "flotilla:tenant")
	for _, name := range p.bundles {
		path := "/namespaces/" + p.namespace + "/bundles/" + name
		_, stored := tenant.send(t, http.MethodGet, path, "", http.Header{})
		_, stored, _ = strings.Cut(stored, "\n")
		// The first asks for differences, and the second for the rendered objects.
		asks := strings.Replace(stored, `"annotations":{`, `"annotations":{"`+v1alpha1.AnnotationPreviewMember+`":"eu-2",`, 1)
		if name != "works" {
			asks = strings.Replace(stored, `"metadata":{`, `"metadata":{"annotations":{"`+v1alpha1.AnnotationPreviewMember+`":"eu-2"},`, 1)
		}
		for _, body := range []string{stored, asks} {
			code, answer := tenant.send(t, http.MethodPost, path+"/preview", body, http.Header{"Content-Type": {"application/json"}})
			if code != http.StatusCreated {
				t.Errorf("the preview of %s: %d %s", name, code, answer)
			}
			expectNoMark(t, "the preview of "+name, answer, kept)
		}
		_, answer := tenant.send(t, http.MethodPatch, path+"?dryRun=All", `{"spec":{"revisionHistoryLimit":3}}`,
			http.Header{"Content-Type": {"application/merge-patch+json"}})
		expectNoMark(t, "a dry run of "+name, answer, kept)
	}
	tenant.run(t, "flotilla render works -n $NS --member eu-2", "(hidden) (hidden) (hidden) carriedmark-values")
}

func (p *planted) searchScreens(t *testing.T) {
	viewer := p.as(t, "flotilla:viewer")
	printed := viewer.run(t, "flotilla history works -n $NS", "hidden values", "are hidden from you") +
		viewer.run(t, "flotilla history works -n $NS --revision 1", masking.Marker) +
		viewer.run(t, "flotilla status works -n $NS; flotilla tree works -n $NS; kubectl describe fb,fbrev -n $NS", "Secret/inline")
	expectNoMark(t, "the CLI", printed, carried, kept)

	screens := []string{"", "members", "clusterbundles/platform", "bundles/" + p.namespace + "/works?from=1&to=2"}
	for _, name := range p.members {
		screens = append(screens, "members/"+name)
	}
	for _, name := range p.bundles {
		screens = append(screens, "bundles/"+p.namespace+"/"+name, "bundles/"+p.namespace+"/"+name+"/members/eu-2")
	}
	for kubeconfig, marks := range map[string][]string{viewer.kubeconfig: {carried, kept}, p.Host.Kubeconfig: {kept}} {
		address, stop, err := browser.Serve(kubeconfig)
		must(t, err)
		defer stop()
		var all strings.Builder
		for _, screen := range screens {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address+screen, nil)
			must(t, err)
			code, page := read(t, http.DefaultClient, request)
			if code != http.StatusOK {
				t.Errorf("the screen %q: %d %s", screen, code, page)
			}
			expectNoMark(t, "the screen "+screen, page, marks...)
			all.WriteString(page)
		}
		if told := strings.Contains(all.String(), "are hidden from you"); told != (kubeconfig == viewer.kubeconfig) {
			t.Errorf("the page of %s tells of hidden values: %t", kubeconfig, told)
		}
	}
}

func (p *planted) refuseMasked(t *testing.T) {
	viewer := p.as(t, "flotilla:viewer")
	masked := viewer.run(t, "kubectl get bundle works -n $NS -o yaml", masking.Marker)
	admin := p.as(t, "flotilla:admin")
	admin.write(t, "masked.yaml", masked)
	admin.exits(t, 1, "kubectl replace -f masked.yaml", "spec.resources[0]", "it holds the marker")

	kubectl(t, p.Host, "create", "clusterrole", "all-but-secrets", "--verb=get", "--resource=configmaps,namespaces")
	p.as(t, "all-but-secrets", "flotilla:viewer").exits(t, 1, "flotilla backup hub.backup; test -e hub.backup", "hidden from you", "flotilla:backup")
	p.as(t, "flotilla:backup").run(t, "flotilla backup hub.backup --credentials && grep -o carriedmark-one hub.backup", carried)
}

func (p *planted) searchWrites(t *testing.T) {
	kubectlApply(t, p.Host, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: janitor}, rules: [
  {apiGroups: [federation.flotilla.dev], resources: [bundles, bundlerevisions], verbs: [get, delete, deletecollection]},
  {apiGroups: [federation.flotilla.dev], resources: [bundles/status], verbs: [get, patch]},
  {apiGroups: [federation.flotilla.dev], resources: [bundles], resourceNames: [inline], verbs: [patch]}]}`)
	janitor, in := p.as(t, "janitor"), "/namespaces/"+p.namespace
	copies := `[{"op":"copy","from":"/spec/resources/0/stringData/a","path":"/status/conditions/0/message"}]`
	for _, request := range [][3]string{
		{http.MethodGet, "/bundles/works/status"},
		{http.MethodPatch, "/bundles/works/status?dryRun=All", copies},
		{http.MethodDelete, "/bundles/works?dryRun=All"},
		{http.MethodDelete, "/bundles?dryRun=All&fieldSelector=metadata.name=works"},
		{http.MethodDelete, "/bundlerevisions?dryRun=All&fieldSelector=metadata.name=works-1"},
	} {
		code, answer := janitor.send(t, request[0], in+request[1], request[2], http.Header{"Content-Type": {"application/json-patch+json"}})
		if code != http.StatusOK || !strings.Contains(answer, masking.Marker) {
			t.Errorf("%s: %d %s", request, code, answer)
		}
		expectNoMark(t, fmt.Sprint(request), answer, carried, kept)
	}
	// The right to change one Bundle shows the secrets of that one.
	janitor.run(t, "kubectl get bundle/inline bundlerevision/inline-1 -n $NS -o yaml | grep -c carriedmark-refused", "2")
}
