package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
)

// aTalker is a Deployment whose container prints a text first.
func aTalker(name, image, log string) string {
	return strings.Replace(aDeployment(name, image, ""), "name: app,", fmt.Sprintf("name: app, env: [{name: %s, value: %q}],", fleet.LogVariable, log), 1)
}

// askLog is a request for a log of the Bundle app. Each parameter is followed by its value.
func askLog(client federation.FederationV1alpha1Interface, namespace string, parameters ...string) *rest.Request {
	request := client.RESTClient().Get().Namespace(namespace).Resource("bundles").Name("app").SubResource("log")
	for pair := range slices.Chunk(parameters, 2) {
		request.Param(pair[0], pair[1])
	}
	return request
}

func podIn(t *testing.T, member *fleet.Cluster, namespace, app string) string {
	return kubectl(t, member, "get", "pods", "-n", namespace, "-l", "pod-template-hash,app="+app, "-o=jsonpath={.items[0].metadata.name}")
}

func awaitOpenLogs(t *testing.T, member *fleet.Cluster, namespace string, want int) {
	t.Helper()
	eventually(t, func() error {
		if open := member.OpenLogs(namespace); open != want {
			return fmt.Errorf("%s is sending %d logs, want %d", member.Name, open, want)
		}
		return nil
	})
}

func TestTreesAndLogsShowWhatIsTheBundlesAndNothingElse(t *testing.T) {
	t.Parallel()
	namespace, eu := shared.namespace(t), shared.Member("eu-1")
	tenant, viewer := shared.shellOf(t, uniqueName(t), namespace, []string{"flotilla:tenant"}, nil), shared.shellOf(t, uniqueName(t), namespace, []string{"flotilla:viewer"}, nil)
	shared.applyBundle(t, namespace, "app", specOf(everywhere, aTalker("web", "web:1", "hello \x1b]0;owned\a"), aTalker("worker", fleet.CrashingImage, "FATAL no queue"),
		`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hush}}`))
	shared.applyBundle(t, namespace, "other", specOf(onOne, aDeployment("web-other", "web:1", "")))
	shared.waitReady(t, namespace, "other")
	// It has the labels and the marks of the Bundle's pods, a name like theirs, and an owner with the name of their Deployment.
	byHand(t, eu, namespace, `{apiVersion: v1, kind: Pod, metadata: {name: web-stranger, labels: {app: web}, annotations: {flotilla.dev/owner: Bundle/`+namespace+`/app},
  finalizers: [example.com/stay], ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: another}]}, spec: {containers: [{name: app, image: "web:1"}]}}`)
	defer kubectl(t, eu, "patch", "pod/web-stranger", "-n", namespace, "--type=merge", `-p={"metadata":{"finalizers":null}}`)

	viewer.until(t, "flotilla tree app -n $NS | grep -c 'Pod/worker.* Failed  *[1-9] '", "3")
	viewer.until(t, "flotilla tree app -n $NS | grep -m1 -c 'BackOff: Back-off restarting'", "1")
	shown := viewer.run(t, "flotilla tree app -n $NS; flotilla tree app -n $NS -o yaml", "eu-1", "us-1", "Deployment/worker", "└─ ReplicaSet/web-", "└─ Pod/web-", "container app exits with code 1", "Secret/login Ready")
	for _, hidden := range []string{"stranger", "web-other", "hush", "aHVzaA", "warning"} {
		if strings.Contains(shown, hidden) {
			t.Errorf("the tree shows %q", hidden)
		}
	}
	viewer.exits(t, 1, "flotilla logs app -n $NS", "bundles/log", "forbidden")
	tenant.until(t, "flotilla logs app -n $NS | grep -c -e 'FATAL no queue' -e 'hello .u001b]0;owned'", "6")
	tenant.run(t, "flotilla logs app -n $NS --member us-1 --pod worker --previous --timestamps --tail 1 | grep -cx 'us-1 worker-.* app 20.*Z FATAL no queue'", "1")
	tenant.exits(t, 1, "flotilla tree other -n $NS --member us-1,eu-1", "Deployment/web-other", "us-1: the Bundle is not placed on a member called us-1")

	admin, pod := federation.NewForConfigOrDie(shared.Host.Config), podIn(t, eu, namespace, "web")
	refused := func(code int32, text string, parameters ...string) {
		t.Helper()
		apiRefused(t, askLog(admin, namespace, append(parameters, "member", "eu-1")...).Do(t.Context()).Error(), code, text)
	}
	for _, name := range []string{"web-stranger", podIn(t, eu, namespace, "web-other"), "missing"} {
		refused(http.StatusNotFound, "the Bundle has no pod "+name, "pod", name)
	}
	refused(http.StatusUnprocessableEntity, "pod: Invalid", "pod", "../../secrets/login")
	refused(http.StatusUnprocessableEntity, "podNamespace", "pod", pod, "podNamespace", metav1.NamespaceSystem)
	refused(http.StatusBadRequest, "tailLines", "pod", pod, "tailLines", "many")
	refused(http.StatusBadRequest, "container none is not valid", "pod", pod, "container", "none")
}

func TestATenantsTreeAndLogAreReadAsItsServiceAccount(t *testing.T) {
	t.Parallel()
	namespace, eu := shared.tenantNamespace(t, fleet.TenantRestricted), shared.Member("eu-1")
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace)
	grant := func(verbs, resources string) {
		name := uniqueName(t)
		sh.run(t, fmt.Sprintf("kubectl --context eu-1 -n $NS create role %[1]s --verb %s --resource %s; kubectl --context eu-1 -n $NS create rolebinding %[1]s --role %[1]s --serviceaccount $NS:deployer", name, verbs, resources))
	}
	sh.run(t, "kubectl --context eu-1 create namespace $NS")
	grant("get,create,patch,delete", "deployments")
	shared.applyBundle(t, namespace, "app", specOf(onOne, aTalker("web", "web:1", "hello")))
	shared.waitReady(t, namespace, "app")
	sh.exits(t, 1, "flotilla tree app -n $NS", "Deployment/web Ready", "cannot read the kind Pod", namespace+":deployer")
	grant("get,list", "pods,replicasets,events")
	sh.until(t, "flotilla tree app -n $NS", "Pod/web-")
	sh.exits(t, 1, "flotilla logs app -n $NS", `cannot get resource "pods/log"`)
	grant("get", "pods/log")
	sh.until(t, "flotilla logs app -n $NS", "hello")
	if own := eu.Proxy.Requests(func(r fleet.Request) bool { return strings.Contains(r.Path, namespace+"/pods") && r.User == "" }); len(own) > 0 {
		t.Errorf("the hub asked as itself: %v", own)
	}
}

func TestATreeGoesThroughCustomKinds(t *testing.T) {
	t.Parallel()
	namespace, group, eu := shared.namespace(t), uniqueName(t)+".example.com", shared.Member("eu-1")
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace).with("NAME", namespace)
	shared.applyBundle(t, "", namespace, "defaultNamespace: "+namespace+"\n"+specOf(onOne, aCRD(group, "Shop", "Cluster"), aCRD(group, "Till", "Namespaced"), aConfigMap("settings", "1"),
		`{apiVersion: `+group+`/v1, kind: Shop, metadata: {name: shop}}`))
	shared.waitReady(t, "", namespace)
	// The test is the operator.
	ownedBy := func(kind, name string) string {
		uid := kubectl(t, eu, "get", kind+"."+group, name, "-n", namespace, "-o=jsonpath={.metadata.uid}")
		return fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s/v1, kind: %s, name: %s, uid: %s}], ", group, kind, name, uid)
	}
	byHand(t, eu, namespace, `{apiVersion: `+group+`/v1, kind: Till, `+ownedBy("Shop", "shop")+`name: till}}`)
	byHand(t, eu, namespace, strings.Replace(aTalker("web", "web:1", "open"), "metadata: {", ownedBy("Till", "till"), 1))
	sh.until(t, "flotilla tree $NAME --cluster-scoped", "Shop/shop", "└─ Till/till "+namespace, "└─ Deployment/web", "└─ Pod/web-")
	sh.until(t, "flotilla logs $NAME --cluster-scoped", "app open")
}

func TestFollowedLogsOutlastAMemberAndEndWithTheirReader(t *testing.T) {
	namespace, eu := shared.namespace(t), shared.Member("eu-1")
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace)
	shared.applyBundle(t, namespace, "app", specOf(everywhere, aTalker("web", "web:1", "first")))
	shared.waitReady(t, namespace, "app")
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	follower := sh.command(ctx, "exec flotilla logs app -n $NS -f >followed 2>&1")
	must(t, follower.Start())
	sh.until(t, "grep -c ' first$' followed", "3")

	reconnect := darken(t, "us-1")
	sh.exits(t, 1, "flotilla tree app -n $NS", "eu-2", "Pod/web-", "us-1: the member is not Ready", "could not read everything in us-1")
	sh.exits(t, 1, "flotilla logs app -n $NS", "app first", "us-1: the member is not Ready")
	sh.until(t, "cat followed", "warning: us-1: the log of web-")
	reconnect()
	awaitOpenLogs(t, shared.Member("us-1"), namespace, 1)
	shared.applyBundle(t, namespace, "app", specOf(everywhere, aTalker("web", "web:2", "second")))
	sh.until(t, "grep -c ' second$' followed", "3")
	leave()
	_ = follower.Wait() // It was killed.
	sh.run(t, "! grep -v warning followed | sort | uniq -d | grep .")
	awaitOpenLogs(t, eu, namespace, 0)

	// One user's logs are bounded, and take none of another's.
	shared.waitReady(t, namespace, "app")
	sh.until(t, "kubectl --context eu-1 get pods -n $NS -o name | wc -l", "1")
	pod := podIn(t, eu, namespace, "web")
	ctx, leave = context.WithCancel(t.Context())
	defer leave()
	follow := func(config *rest.Config) (io.Closer, error) {
		return askLog(federation.NewForConfigOrDie(config), namespace, "member", "eu-1", "pod", pod, "follow", "true").Stream(ctx)
	}
	greedy, _, err := shared.Host.User("greedy", "system:masters")
	must(t, err)
	for range 100 {
		_, err := follow(greedy)
		must(t, err)
	}
	_, err = follow(greedy)
	apiRefused(t, err, http.StatusTooManyRequests, "100 logs")
	_, err = follow(shared.Host.Config)
	must(t, err)
	leave()
	awaitOpenLogs(t, eu, namespace, 0)
}

// followOnEachReplica opens a log through the host and on each replica. The function that it returns reads each for some seconds, a line in each.
func (c *calledHub) followOnEachReplica(t *testing.T) (readPast func(seconds int)) {
	c.applyBundle(t, c.namespace, "app", specOf(everywhere, aDeployment("web", "web:1", "")))
	c.waitReady(t, c.namespace, "app")
	clients := []federation.FederationV1alpha1Interface{federation.NewForConfigOrDie(c.Host.Config), replicaClient(t, c.hub, c.Servers[0]), replicaClient(t, c.hub, c.Servers[1])}
	var logs []io.ReadCloser
	for _, client := range clients {
		log, err := askLog(client, c.namespace, "member", "edge", "pod", podIn(t, c.edge, c.namespace, "web"), "follow", "true", "tailLines", "0").Stream(t.Context())
		must(t, err)
		logs = append(logs, log)
	}
	return func(seconds int) {
		for i, log := range logs {
			for lines, read := bufio.NewScanner(log), 0; read < seconds; read++ {
				if !lines.Scan() {
					t.Fatalf("log %d ends after %d lines: %v", i, read, lines.Err())
				}
			}
			must(t, log.Close())
		}
		awaitOpenLogs(t, c.edge, c.namespace, 0)
	}
}
