package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// proxiedHub has two replicas and two members. It dials eu-2, and us-1 has an agent.
type proxiedHub struct {
	*hub
	namespace string
	// admin is the shell of the host's administrator, and dana that of a developer, as in artifacts/examples/proxy.
	admin, dana *shell
	danaConfig  *rest.Config
}

// The steps share one host, which is what takes time to start. Each leaves what the next needs.
func TestKubectlAndHelmReachMembersThroughTheHub(t *testing.T) {
	t.Parallel()
	p := &proxiedHub{}
	p.hub = newHub(t, fleet.Options{
		Replicas: 2, Borrow: shared.Members[1:], NoJoin: true, Values: map[string]any{"hubName": uniqueName(t)},
	})
	p.namespace = p.hub.namespace(t)
	helm, err := fleet.Tool("helm", "")
	must(t, err)
	chart, err := filepath.Abs("../../../artifacts/examples/chart/notes")
	must(t, err)
	config, kubeconfig, err := p.Host.User("dana", "shop-developers")
	must(t, err)
	p.danaConfig = config
	p.admin = newShell(t, p.Kubeconfig).with("NS", p.namespace)
	p.dana = newShell(t, kubeconfig).with("NS", p.namespace).with("HELM", helm).with("CHART", chart)

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"it is off until it is turned on", p.turnOn},
		{"the host and the member both have a say", p.grant},
		{"kubectl and Helm work", p.work},
		{"the member's audit log has the real person", p.audit},
		{"get asks all members", p.get},
		{"sessions work on each replica", p.openSessions},
		{"no request has other rights than its caller's", p.keepRights},
		{"a closed gate lets only reads pass", p.closeGate},
		{"a member that does not answer is named", p.loseMember},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// through returns a configuration for the host as one for a member.
func through(host *rest.Config, member string) *rest.Config {
	config := rest.CopyConfig(host)
	config.Host += v1alpha1.ProxyPath(member)
	return config
}

func (p *proxiedHub) turnOn(t *testing.T) {
	_, err := p.JoinByAgent(t.Context(), p.Member("us-1"))
	must(t, err)
	p.waitMember(t, "us-1", v1alpha1.ReasonConnected)
	p.admin.exits(t, 1, "flotilla kubeconfig", "the proxy is off for us-1", "--proxy")
	p.admin.exits(t, 1, "flotilla kubeconfig --member us-1 >off.yaml; kubectl --kubeconfig off.yaml get pods",
		"the proxy of us-1 is off")

	p.admin.run(t, "flotilla join eu-2 --member-context eu-2 --labels region=eu --proxy",
		"Its proxy is on. It knows you as flotilla:user:admin", "kubectl create clusterrolebinding")
	p.admin.run(t, "flotilla kubeconfig -o one.yaml; kubectl --kubeconfig one.yaml auth whoami; stat -c %a one.yaml",
		"leaving out us-1", "flotilla:user:admin", "flotilla:group:system:masters", "600")
	// The host's administrator is nobody in a member.
	p.admin.exits(t, 1, "kubectl --kubeconfig one.yaml get secrets -A", `User "flotilla:user:admin" cannot list`)
	p.admin.run(t, `kubectl patch membercluster us-1 --type merge -p '{"spec":{"proxy":{}}}'`)

	p.admin.exits(t, 1, "flotilla kubeconfig --merge", "another cluster named eu-2", "--prefix")
	p.admin.exits(t, 1, "flotilla kubeconfig -o $KUBECONFIG", "holds something else", "--merge")
	p.admin.run(t, `cp $KUBECONFIG own.yaml; export KUBECONFIG=own.yaml
		flotilla kubeconfig --merge --prefix fleet-; flotilla kubeconfig --merge --prefix fleet-
		kubectl --context fleet-us-1 auth whoami; kubectl config current-context`, "flotilla:user:admin", "host")
}

func (p *proxiedHub) grant(t *testing.T) {
	p.dana.exits(t, 1, "flotilla get pods --member eu-2", `User "dana" cannot get resource "memberclusters/proxy"`)
	kubectlApply(t, p.Host, readFromRoot(t, "artifacts/examples/proxy/host.yaml"))
	example := readFromRoot(t, "artifacts/examples/proxy/bundle.yaml")
	kubectlApply(t, p.Host, strings.Replace(example, "namespace: shop", "namespace: "+p.namespace, 1))
	p.waitReady(t, "", "shop-developers")
	p.dana.until(t, "flotilla kubeconfig -n $NS -o fleet.yaml && flotilla get pods -n $NS", "No resources found")
	p.dana.exits(t, 1, "flotilla get pods -n kube-system", "2 of 2 members could not be read",
		`eu-2, us-1: pods is forbidden: User "flotilla:user:dana"`)
}

func (p *proxiedHub) work(t *testing.T) {
	for _, member := range p.Members {
		p.dana.run(t, `export KUBECONFIG=fleet.yaml; member=`+member.Name+`
			$HELM --kube-context $member install notes $CHART --no-hooks --wait
			kubectl --context $member create configmap note --from-literal=from=$member
			kubectl --context $member get configmap note -o yaml | kubectl --context $member apply -f -
			kubectl --context $member rollout status deployment/notes
			kubectl --context $member logs deployment/notes
			kubectl --context $member explain pod.spec.nodeName`,
			"STATUS: deployed", "configmap/note configured",
			"successfully rolled out", "starting nginx", "FIELD: nodeName")
	}
}

func (p *proxiedHub) audit(t *testing.T) {
	for _, member := range p.Members {
		dana := p.dana.with("MEMBER", member.Name).with("NAME", fleet.AuditedName).with("LOG", member.AuditLog())
		dana.run(t, "kubectl --kubeconfig fleet.yaml --context $MEMBER get configmap $NAME --ignore-not-found")
		dana.until(t, "grep $NS $LOG",
			`"impersonatedUser":{"username":"flotilla:user:dana"`, "flotilla:group:shop-developers")
	}
}

const listServiceCIDRs = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [{apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "flotilla:user:dana"}]
`

func (p *proxiedHub) get(t *testing.T) {
	p.dana.run(t, "flotilla get deploy -n $NS",
		"MEMBER NAME READY UP-TO-DATE AVAILABLE AGE eu-2 notes 1/1", "us-1 notes 1/1")
	p.dana.run(t, "flotilla get pods -n $NS -o wide --show-labels", "NODE", "LABELS")
	p.dana.run(t, "flotilla get cm/note -n $NS -o custom-columns=FROM:.data.from,TO:.data.to",
		"MEMBER FROM TO eu-2 eu-2 <none> us-1 us-1 <none>")
	p.dana.run(t, "flotilla get deployments.apps -n $NS -o name --member-selector region=us",
		"us-1 deployment.apps/notes")
	p.dana.run(t, "flotilla get configmap -n $NS --field-selector metadata.name=note -o yaml",
		"kind: ConfigMap", "flotilla.dev/member: eu-2", "flotilla.dev/member: us-1")
	p.dana.run(t, "flotilla get cm note -n $NS -o jsonpath='{.items[*].data.from}'", "eu-2 us-1")
	p.dana.run(t, "flotilla get pods -n $NS -l no=such", "No resources found in the namespace "+p.namespace)
	p.dana.exits(t, 1, "flotilla get cm other -n $NS", `no member has cm "other"`)
	p.dana.exits(t, 1, "flotilla get podz", `no member serves a kind called "podz"`)
	p.dana.exits(t, 1, "flotilla get pods -n $NS --member eu-2,nowhere",
		"eu-2 notes-", "nowhere: memberclusters", "not found")

	// Kubernetes 1.30 does not serve this kind.
	for _, member := range p.Members {
		kubectlApply(t, member, fmt.Sprintf(listServiceCIDRs, p.namespace))
	}
	p.dana.until(t, "flotilla get servicecidrs", "eu-2 kubernetes", `there is no kind called "servicecidrs" in us-1`)
}

func (p *proxiedHub) podIn(t *testing.T, member *fleet.Cluster) string {
	return kubectl(t, member, "get", "pods", "-n", p.namespace, "-o", "jsonpath={.items[0].metadata.name}")
}

// One of the replicas does not hold the tunnel, and goes through the other.
func (p *proxiedHub) openSessions(t *testing.T) {
	ways := []*rest.Config{p.danaConfig}
	for _, server := range p.Servers {
		way := replicaConfig(t, p.hub, server)
		way.Impersonate = rest.ImpersonationConfig{UserName: "dana", Groups: []string{"shop-developers"}}
		ways = append(ways, way)
	}
	sent := make([]byte, 2<<20)
	_, _ = rand.Read(sent) // It never fails.
	for _, member := range p.Members {
		pod := p.podIn(t, member)
		for _, way := range ways {
			for _, protocol := range []string{"websocket", "SPDY/3.1"} {
				session, err := fleet.OpenEcho(t.Context(), through(way, member.Name), protocol, p.namespace, pod)
				must(t, err)
				go session.Write(sent) //nolint:errcheck // What comes back shows whether it was sent.
				got := make([]byte, len(sent))
				if _, err := io.ReadFull(session, got); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("%s by %s at %s sends back something else: %v", member.Name, protocol, way.Host, err)
				}
				must(t, session.Close())
			}
		}
		_, err := fleet.OpenEcho(t.Context(), through(p.danaConfig, member.Name), "SPDY/3.1", "kube-system", pod)
		expectText(t, fmt.Sprint(err), "403", "flotilla:user:dana")
	}
	eventually(t, func() error {
		for _, server := range p.Servers {
			metrics, err := server.Metrics(t.Context())
			if open := metrics.Sum("flotilla_proxy_streams"); err != nil || open > 0 {
				return fmt.Errorf("%v streams are still open: %w", open, err)
			}
		}
		return nil
	})
}

func (p *proxiedHub) keepRights(t *testing.T) {
	// Only HTTP/1.1 has the header Connection, which asks each proxy to remove the headers that it names.
	config := rest.CopyConfig(p.danaConfig)
	config.NextProtos = []string{"http/1.1"}
	client := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient()
	for _, member := range p.Members {
		secrets := v1alpha1.ProxyPath(member.Name) + "/api/v1/secrets"
		for name, value := range map[string]string{
			"Connection":    "Impersonate-User, Impersonate-Group",
			"X-Remote-User": "admin",
			"Authorization": "Bearer none",
		} {
			err := client.Get().AbsPath(secrets).SetHeader(name, value).Do(t.Context()).Error()
			apiRefused(t, err, http.StatusForbidden, `User "flotilla:user:dana" cannot list`)
		}
	}

	// A role in one namespace of the host is no right to a member.
	p.admin.run(t, "kubectl create rolebinding eve -n $NS --clusterrole flotilla:proxy --user eve")
	eve, _, err := p.Host.User("eve")
	must(t, err)
	inNamespace := strings.Replace(v1alpha1.ProxyPath("eu-2"), "/memberclusters",
		"/namespaces/"+p.namespace+"/memberclusters", 1)
	asEve := kubernetes.NewForConfigOrDie(eve).CoreV1().RESTClient()
	eventually(t, func() error {
		var code int
		if asEve.Get().AbsPath(inNamespace, "version").Do(t.Context()).StatusCode(&code); code != http.StatusNotFound {
			return fmt.Errorf("the answer is %d", code)
		}
		return nil
	})

	// A WebSocket begins with a GET, and is still no read.
	p.admin.run(t, "kubectl create clusterrolebinding rita --clusterrole flotilla:proxy-reader --user rita")
	rita, _, err := p.Host.User("rita")
	must(t, err)
	p.admin.until(t, "kubectl auth can-i get memberclusters.federation.flotilla.dev --subresource proxy --as rita")
	_, err = fleet.OpenEcho(t.Context(), through(rita, "eu-2"), "websocket", p.namespace, "any")
	expectText(t, fmt.Sprint(err), "403", "needs the verb create on memberclusters/proxy")
}

func (p *proxiedHub) closeGate(t *testing.T) {
	p.gateMember(t, "us-1", freezeUntil(time.Now().Add(time.Hour)))
	const inMember = "kubectl --kubeconfig fleet.yaml --context us-1 "
	p.dana.exits(t, 1, inMember+"delete configmap note", "us-1 is frozen (holidays)", "only reads pass")
	p.dana.exits(t, 1, inMember+"exec deployment/notes -- true", "us-1 is frozen (holidays)")
	p.dana.run(t, inMember+"delete configmap note --dry-run=server; "+
		inMember+"label configmap note a=b --dry-run=server;"+
		inMember+"auth can-i delete configmaps", "(server dry run)", "yes")

	// An API server ignores the query of a deletion that has a body.
	member := kubernetes.NewForConfigOrDie(through(p.danaConfig, "us-1")).CoreV1()
	err := member.RESTClient().Delete().Namespace(p.namespace).Resource("configmaps").Name("note").
		Param("dryRun", metav1.DryRunAll).Body([]byte("{}")).Do(t.Context()).Error()
	apiRefused(t, err, http.StatusForbidden, "frozen")
	must(t, member.ConfigMaps(p.namespace).Delete(t.Context(), "note",
		metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))

	// The verb emergency gets a request as far as the member, and gives no right there.
	p.admin.exits(t, 1, "kubectl --kubeconfig own.yaml --context fleet-us-1 delete configmap note -n $NS",
		"this passes because you have the verb emergency", `User "flotilla:user:admin" cannot delete`)
	p.admin.run(t, "kubectl get membercluster us-1 -o 'jsonpath={.status.proxyEmergencies[*].user}'", "admin")
}

func (p *proxiedHub) loseMember(t *testing.T) {
	heal := p.Member("us-1").Proxy.Inject(fleet.Fault{
		BlackHole: true, Match: func(r fleet.Request) bool { return r.User == v1alpha1.ProxyUserPrefix+"dana" },
	})
	defer heal()
	out := p.dana.exits(t, 1, "flotilla get deployments -n $NS --timeout 4s", "us-1: no answer within 4s")
	expectText(t, out[:max(0, strings.Index(out, "still waiting for us-1"))], "notes")
}
