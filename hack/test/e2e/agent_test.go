package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	agenttunnel "github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// calledHub is a hub of two replicas whose one member, edge, calls it through a relay.
type calledHub struct {
	*hub
	sh              *shell
	edge            *fleet.Cluster
	relay           *fleet.Relay
	agent           *fleet.Agent
	name, namespace string
	changes         int
}

// The steps share one host, which is what takes time to start. Each leaves what the next needs.
func TestAnAgentFromJoinToUnjoin(t *testing.T) {
	t.Parallel()
	c := &calledHub{edge: shared.Member("us-1"), name: uniqueName(t)}
	c.hub = newHub(t, fleet.Options{Replicas: 2, Borrow: shared.Members[1:], NoJoin: true, Values: map[string]any{"hubName": c.name}})
	var err error
	c.relay, err = fleet.StartRelay(c.Host)
	must(t, err)
	defer c.relay.Close()
	c.namespace = c.hub.namespace(t)
	c.sh = newShell(t, c.Kubeconfig).with("NS", c.namespace).with("RELAY", c.relay.URL()).with("AGENT", access.AgentName(c.name))
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a member moves to an agent with no write", c.move},
		{"an agent that cannot connect replaces none that can", c.failToReplace},
		{"any replica uses the tunnel, and nobody else", c.share},
		{"the tunnel and a log outlast the host's minute and hold no seat", c.last},
		{"it comes back by itself", c.recover},
		{"an aging token is renewed", c.renew},
		{"another cluster with the token gets nothing, and keeps no tunnel", c.impostor},
		{"revoking and unjoining end it", c.revoke},
		{"uninstall removes it through its own tunnel", c.uninstall},
	} {
		if !t.Run(step.name, step.run) {
			if c.agent != nil {
				t.Log(c.agent.Log())
			}
			return
		}
	}
}

// deliver shows that the hub reaches the member.
func (c *calledHub) deliver(t *testing.T) {
	t.Helper()
	c.changes++
	eventually(t, func() error {
		return c.tryBundle(t.Context(), c.namespace, "app", configMapSpec("settings", fmt.Sprint(c.changes)))
	})
	waitField(t, c.edge, configMaps, c.namespace, "settings", c.changes, "data", "value")
	c.waitReady(t, c.namespace, "app")
}

func (c *calledHub) startAgent(t *testing.T) {
	t.Helper()
	var err error
	c.agent, err = c.StartAgent(t.Context(), c.edge)
	must(t, err)
}

// sum adds up a metric over the replicas.
func (c *calledHub) sum(t *testing.T, name string, servers ...*fleet.Server) (sum float64) {
	t.Helper()
	for _, server := range servers {
		metrics, err := server.Metrics(t.Context())
		must(t, err)
		sum += metrics.Sum(name)
	}
	return sum
}

func (c *calledHub) awaitTunnels(t *testing.T, want float64) {
	t.Helper()
	eventually(t, func() error {
		if got := c.sum(t, "flotilla_tunnels", c.Servers...); got != want {
			return fmt.Errorf("%v tunnels are open, want %v", got, want)
		}
		return nil
	})
}

// awaitUnready waits until an agent's log has a text, and expects that it then fails its readiness probe.
func awaitUnready(t *testing.T, agent *fleet.Agent, text string) {
	t.Helper()
	eventually(t, func() error {
		log, err := agent.Log()
		if err == nil && !strings.Contains(log, text) {
			err = fmt.Errorf("the agent's log lacks %q", text)
		}
		return err
	})
	if ready, err := agent.Ready(t.Context()); ready || err != nil {
		t.Errorf("the agent says %q, and its probe gives %t, %v", text, ready, err)
	}
}

// storedSecret returns the one that the agent's Deployment names.
func (c *calledHub) storedSecret(t *testing.T) *corev1.Secret {
	deployment, err := c.edge.Client.AppsV1().Deployments(access.Namespace).Get(t.Context(), access.AgentName(c.name), metav1.GetOptions{})
	must(t, err)
	name := access.SecretOfAgent(&deployment.Spec.Template.Spec)
	secret, err := c.edge.Client.CoreV1().Secrets(access.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	return secret
}

// storedKubeconfig returns the agent's own.
func (c *calledHub) storedKubeconfig(t *testing.T) []byte {
	return c.storedSecret(t).Data["kubeconfig"]
}

// joinWithAgent plays the kubelet meanwhile: it starts an agent once the member has a new token for one.
func (c *calledHub) joinWithAgent(t *testing.T, flags string) {
	t.Helper()
	stored := func() int64 {
		deployment, _ := c.edge.Client.AppsV1().Deployments(access.Namespace).Get(t.Context(), access.AgentName(c.name), metav1.GetOptions{})
		return deployment.Generation
	}
	before, old, started := stored(), c.agent, make(chan error, 1)
	go func() {
		err := wait.PollUntilContextCancel(t.Context(), 50*time.Millisecond, true, func(context.Context) (bool, error) { return stored() != before, nil })
		if err == nil {
			c.agent, err = c.StartAgent(t.Context(), c.edge)
		}
		if old != nil {
			old.Kill()
		}
		started <- err
	}()
	c.sh.run(t, "flotilla join edge --member-context us-1 --agent "+flags, "edge has joined and is Ready")
	must(t, <-started)
}

func (c *calledHub) move(t *testing.T) {
	c.sh.run(t, "flotilla join edge --member-context us-1 --tenant $NS --agent=false")
	c.deliver(t)
	settings := inOne(t, configMaps, c.namespace, "settings").in(c.edge)
	before := settings.get().GetResourceVersion()
	c.joinWithAgent(t, "--host-server $RELAY --agent-pull-secret registry")
	c.sh.exits(t, 1, "flotilla join edge --member-context us-1 --tenant $NS", "edge has an agent", "--agent=false")
	c.sh.run(t, "kubectl get mc -o wide", "agent")
	c.sh.exits(t, 1, "kubectl get secret member-edge -n flotilla-system", "NotFound")
	c.sh.exits(t, 1, "kubectl --context us-1 get clusterrolebinding "+access.AccountName(c.name), "NotFound")
	c.sh.run(t, "flotilla diff app -n $NS")
	settings.expect("metadata.resourceVersion", before)

	c.joinWithAgent(t, "--labels site=harbour")
	expectText(t, string(c.storedKubeconfig(t)), c.relay.URL())
}

func (c *calledHub) failToReplace(t *testing.T) {
	working := c.storedSecret(t)
	closed, err := fleet.StartRelay(c.Host)
	must(t, err)
	closed.Close()
	c.sh.exits(t, 1, "flotilla join edge --member-context us-1 --agent --timeout 5s --host-server "+closed.URL()+" --agent-image "+fleet.BadImage,
		"goes on with its earlier agent", "image "+fleet.BadImage+" cannot be pulled", "--agent-image", "--agent-pull-secret")
	failing, err := c.StartAgent(t.Context(), c.edge)
	must(t, err)
	defer failing.Kill()
	awaitUnready(t, failing, "connection refused")
	if ready, err := c.agent.Ready(t.Context()); !ready {
		t.Errorf("the agent that works fails its probe: %v", err)
	}
	inOne(t, secretsResource, access.Namespace, working.Name).in(c.edge).expect("metadata.resourceVersion", working.ResourceVersion)
	// One pod is the working agent's, and one the failing one's. None is left of the agent before them.
	c.sh.run(t, "kubectl --context us-1 -n flotilla-system get replicasets -l app.kubernetes.io/name=$AGENT "+
		"-o 'jsonpath={.items[*].spec.replicas}' | grep -x '1 1'")

	// The next join keeps the settings of the agent that works, and removes the Secrets of both.
	c.joinWithAgent(t, "")
	expectText(t, string(c.storedKubeconfig(t)), c.relay.URL())
	c.sh.run(t, "kubectl --context us-1 -n flotilla-system get deployment $AGENT -o jsonpath={.spec.template.spec}",
		`"image":"flotilla-apiserver:`, `"imagePullSecrets":[{"name":"registry"}]`)
	c.sh.run(t, "kubectl --context us-1 -n flotilla-system get secrets -o name | grep -c $AGENT | grep -x 1")
}

func (c *calledHub) share(t *testing.T) {
	// The host gives the agent no choice of replica, so it calls until the one answers that does not lead.
	for leader := leaderOf(t, c.hub); c.sum(t, "flotilla_tunnels", leader) > 0; c.awaitTunnels(t, 1) {
		c.agent.Kill()
		c.awaitTunnels(t, 0)
		c.startAgent(t)
	}
	c.deliver(t)
	for _, server := range c.Servers {
		b := apiBundle("app", apiSpec(apiConfigMap("new", "1")))
		b.Spec.Placement.Clusters = []string{"edge"}
		preview, err := replicaClient(t, c.hub, server).Bundles(c.namespace).Preview(t.Context(), b.Name, b, metav1.CreateOptions{})
		must(t, err)
		expectText(t, strings.Join(outline(preview), "\n"), "Create new", "Prune settings")

		administrator, err := rest.TLSConfigFor(c.Host.Config)
		must(t, err)
		administrator.InsecureSkipVerify = true
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+server.PeerAddress()+"/version", nil)
		must(t, err)
		if response, err := (&http.Transport{TLSClientConfig: administrator}).RoundTrip(request); err == nil {
			t.Errorf("a replica gives the host's administrator %s, %v", response.Status, response.Body.Close())
		}
	}

	c.sh.run(t, "flotilla join other --agent --output other.yaml; grep -q 'image: \"flotilla-apiserver:' other.yaml", "once its agent runs")
	c.waitMember(t, "other", v1alpha1.ReasonAgentNotConnected)
	config, err := clientcmd.RESTConfigFromKubeConfig(c.storedKubeconfig(t))
	must(t, err)
	asAgent := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient()
	apiRefused(t, asAgent.Post().AbsPath(agenttunnel.Path("other")).Do(t.Context()).Error(), http.StatusForbidden, "only system:serviceaccount:flotilla-system:agent-other")
	apiRefused(t, asAgent.Get().AbsPath(agenttunnel.Path("edge")).Do(t.Context()).Error(), http.StatusForbidden)
	apiRefused(t, asAgent.Get().Namespace(fleet.Namespace).Resource("secrets").Do(t.Context()).Error(), http.StatusForbidden)
	apiRefused(t, c.Host.Client.CoreV1().RESTClient().Post().AbsPath(agenttunnel.Path("edge")).Do(t.Context()).Error(), http.StatusForbidden, "only system")
	c.sh.run(t, "flotilla unjoin other", "To remove the agent, run in other")
}

func (c *calledHub) last(t *testing.T) {
	const pastTheMinute = 70
	readLogs, opened := c.followOnEachReplica(t), c.sum(t, "flotilla_tunnels_opened_total", c.Servers...)
	taken := regexp.MustCompile(`apiserver_flowcontrol_current_executing_seats\{flow_schema="service-accounts".*\} [1-9]`)
	for _, metrics := range []func(context.Context, string) ([]byte, error){c.Servers[0].Get, c.Servers[1].Get, func(ctx context.Context, path string) ([]byte, error) {
		return c.Host.Client.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(ctx)
	}} {
		eventually(t, func() error {
			text, err := metrics(t.Context(), "/metrics")
			if err == nil && (taken.Match(text) || !strings.Contains(string(text), `executing_seats{flow_schema="`)) {
				err = fmt.Errorf("a seat is taken, or none is counted: %s", taken.Find(text))
			}
			return err
		})
	}
	readLogs(pastTheMinute)
	c.deliver(t)
	if now := c.sum(t, "flotilla_tunnels_opened_total", c.Servers...); now != opened {
		t.Errorf("%v more tunnels were opened", now-opened)
	}
}

func (c *calledHub) recover(t *testing.T) {
	c.relay.Forget()
	c.deliver(t)

	leader := leaderOf(t, c.hub)
	leader.Kill()
	c.deliver(t)
	must(t, leader.Start(t.Context()))

	c.Host.Stop()
	must(t, c.Host.Start(t.Context()))
	c.deliver(t)

	// With two agents, one can go at no cost.
	c.awaitTunnels(t, 1)
	first := c.agent
	c.startAgent(t)
	c.awaitTunnels(t, 2)
	first.Kill()
	c.deliver(t)
}

func (c *calledHub) renew(t *testing.T) {
	var aged string
	var err error
	secret := c.storedSecret(t)
	secret.Data["kubeconfig"] = editKubeconfig(t, secret.Data["kubeconfig"], func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		aged, err = c.Host.Backdate(user.Token)
		must(t, err)
		user.Token = aged
	})
	_, err = c.edge.Client.CoreV1().Secrets(access.Namespace).Update(t.Context(), secret, metav1.UpdateOptions{})
	must(t, err)
	c.agent.Kill()
	c.startAgent(t)
	eventually(t, func() error {
		if strings.Contains(string(c.storedKubeconfig(t)), aged) {
			return errors.New("the token is still the old one")
		}
		return nil
	})
	c.agent.Kill()
	c.startAgent(t)
	c.deliver(t)
}

func (c *calledHub) impostor(t *testing.T) {
	other := shared.Member("eu-2")
	c.sh.run(t, "flotilla join edge --agent --output - | kubectl --context eu-2 apply --server-side -f -")
	defer func() { must(t, access.RemoveAgent(context.Background(), other.Config, c.name)) }()
	// That is as many as a member may have tunnels on one replica.
	var impostors []*fleet.Agent
	for range 8 {
		impostor, err := c.StartAgent(t.Context(), other)
		must(t, err)
		defer impostor.Kill()
		impostors = append(impostors, impostor)
	}
	for _, impostor := range impostors {
		awaitUnready(t, impostor, "the hub refuses it: another cluster has joined as edge")
	}
	c.awaitTunnels(t, 1)
	c.deliver(t)
	c.agent.Kill()
	c.waitMember(t, "edge", v1alpha1.ReasonIdentityChanged)
	c.startAgent(t)
	c.deliver(t)
	inOne(t, namespacesResource, "", c.namespace).in(other).expectAbsent()
}

func (c *calledHub) revoke(t *testing.T) {
	c.awaitTunnels(t, 1)
	c.sh.run(t, "kubectl delete secret -n flotilla-system -l flotilla.dev/account=agent-edge")
	c.awaitTunnels(t, 0)
	// The host still remembers the old token when the account is there again.
	c.sh.run(t, "kubectl delete serviceaccount agent-edge -n flotilla-system; flotilla join edge --agent --output edge.yaml")
	c.awaitTunnels(t, 0)
	awaitUnready(t, c.agent, "the token has expired or was revoked")
	c.waitMember(t, "edge", v1alpha1.ReasonAgentNotConnected)
	if info, err := os.Stat(filepath.Join(c.sh.dir, "edge.yaml")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the manifests are in %v, %v", info, err)
	}
	c.sh.run(t, "kubectl --context us-1 apply --server-side --force-conflicts -f edge.yaml")
	c.agent.Kill()
	c.startAgent(t)
	c.deliver(t)

	c.sh.run(t, "flotilla unjoin edge --member-context us-1", "Removed the agent from edge")
	c.awaitTunnels(t, 0)
	inOne(t, configMaps, c.namespace, "settings").in(c.edge).awaitOwner("")
	inOne(t, deployments, access.Namespace, access.AgentName(c.name)).in(c.edge).awaitGone()
	c.awaitAgentGone(t)
}

func (c *calledHub) uninstall(t *testing.T) {
	c.joinWithAgent(t, "")
	c.sh.run(t, "flotilla uninstall --yes", "Removed the agent from edge")
	c.awaitAgentGone(t)
}

func (c *calledHub) awaitAgentGone(t *testing.T) {
	t.Helper()
	c.sh.until(t, "kubectl --context us-1 -n flotilla-system get clusterrolebindings,serviceaccounts,secrets,deployments,pods -o name >left; ! grep $AGENT left")
}

func TestAMemberThatCannotBeDialledGetsItsBundles(t *testing.T) {
	t.Parallel()
	site, err := fleet.NewNetwork()
	if err != nil {
		t.Skipf("this machine gives no network namespace: %v", err)
	}
	t.Cleanup(func() { must(t, site.Close()) })
	h := newHub(t, fleet.Options{Members: []fleet.Member{{Name: "edge", Agent: true, Network: site}}})
	edge, namespace := h.Member("edge"), h.namespace(t)
	if connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(edge.Config.Host, "https://")); err == nil {
		t.Fatalf("the member can be dialled, %v", connection.Close())
	}
	h.applyBundle(t, namespace, "app", specOf(everywhere, aDeployment("web", "web:1", "")))
	h.waitReady(t, namespace, "app")

	// A restart of the server is no news of the member.
	before := h.waitMember(t, "edge", v1alpha1.ReasonConnected).Status.Conditions[0]
	h.restart(t)
	web := object{t, edge, deployments, namespace, "web"}
	web.delete()
	web.await("status.readyReplicas", 1)
	if after := h.waitMember(t, "edge", v1alpha1.ReasonConnected).Status.Conditions[0]; !after.LastTransitionTime.Equal(&before.LastTransitionTime) {
		t.Errorf("the member was %+v, and is %+v", before, after)
	}
}
