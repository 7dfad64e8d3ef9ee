package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// operatedHub is a hub of its own with the members a, and b behind a tunnel.
type operatedHub struct {
	*hub
	sh              *shell
	a, b            *fleet.Cluster
	tunnel          *tunnel
	name, namespace string
	workloads       map[*fleet.Cluster]string
}

// The steps share one host, which is what takes time to start. Each leaves what the next needs.
func TestCLIRunsAHubFromJoinToUninstall(t *testing.T) {
	t.Parallel()
	o := &operatedHub{a: shared.Member("eu-1"), b: shared.Member("us-1"), name: uniqueName(t), namespace: uniqueName(t)}
	o.hub = newHub(t, fleet.Options{Borrow: shared.Members, NoJoin: true, Values: map[string]any{"hubName": o.name}})
	o.tunnel = newTunnel(t, o.b)
	o.sh = newShell(t, o.Kubeconfig).with("NS", o.namespace).with("TUNNEL", o.tunnel.kubeconfig)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"join can be repeated and refuses a second name", o.join},
		{"joining again revokes the earlier token", o.revoke},
		{"an older copy of the data writes nothing until it is resumed, and prunes nothing until that is approved", o.rewind},
		{"a restored backup recreates nothing", o.restore},
		{"a stale backup waits to be compared", o.restoreStale},
		{"unjoin and join bring a chart back with no edit", o.rejoin},
		{"unjoin leaves workloads and finishes for a member that is down", o.unjoin},
		{"uninstall with a dead server unblocks namespaces", o.uninstallDead},
		{"uninstall releases everything", o.uninstall},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (o *operatedHub) join(t *testing.T) {
	o.sh.run(t, "flotilla join a --member-context eu-1 --labels tier=one --paused --taint new:NoSchedule", "a has joined and is Paused", "--tenant NAMESPACE")
	o.sh.run(t, "flotilla join a --member-context eu-1 --labels zone=z --tenant $NS --paused=false; flotilla status", "a Ready", "tier=one,zone=z new:NoSchedule")
	o.sh.run(t, `kubectl patch mc a --type merge -p '{"spec": {"taints": null, "deletionPolicy": "Delete"}}'`)
	o.sh.exits(t, 1, "flotilla join twin --member-context eu-1", "already joined as a")
	o.sh.exits(t, 1, "flotilla join a --member-context eu-2", "add --replace")

	// The caller goes through the tunnel, and the hub straight to the member.
	o.sh.run(t, "flotilla join b --member-kubeconfig $TUNNEL --member-proxy-url '' --member-server "+o.b.Config.Host, "b has joined and is Ready")
	o.sh.run(t, "kubectl get secret -n "+fleet.Namespace+" "+access.SecretName("b")+" -o jsonpath='{.data."+access.SecretKey+"}' | base64 -d", "server: "+o.b.Config.Host)

	o.sh.run(t, "flotilla join b --member-context eu-2 --replace")
	o.sh.run(t, "flotilla join b --member-kubeconfig $TUNNEL --replace --tenant '*'", "b has joined and is Ready")
	// The hub keeps the way that works for it, although the caller now takes another.
	o.sh.run(t, "flotilla join b --member-context us-1 --labels tier=two")
	o.sh.run(t, "flotilla unjoin old --member-context eu-2", "Removed the hub's account")
	o.waitAccountGone(t, shared.Member("eu-2"))
	secret, err := o.Host.Client.CoreV1().Secrets(fleet.Namespace).Get(t.Context(), access.SecretName("b"), metav1.GetOptions{})
	must(t, err)
	if stored := string(secret.Data[access.SecretKey]); !strings.Contains(stored, "proxy-url") || strings.Contains(stored, "client-key") ||
		secret.Annotations[v1alpha1.AnnotationRenewToken] != "true" {
		t.Error("the Secret lacks the proxy or the mark for renewal, or has the caller's key")
	}

	o.sh.write(t, "web.yaml", cliApp("web:1"))
	o.sh.run(t, "kubectl create namespace $NS; kubectl label namespace $NS team=shop; flotilla apply web -n $NS -f web.yaml --all-clusters --wait", "ready in 2 of 2")
	o.sh.run(t, "sed 's/value: one/value: two/' web.yaml | flotilla apply web -n $NS -f - --wait")
	o.sh.run(t, `kubectl create configmap idle --dry-run=client -o yaml | flotilla apply idle --cluster-scoped --default-namespace $NS -f - --clusters a --wait
		flotilla suspend idle`)
	o.workloads = map[*fleet.Cluster]string{o.a: workloadOf(t, o.a, o.namespace), o.b: workloadOf(t, o.b, o.namespace)}
}

func (o *operatedHub) revoke(t *testing.T) {
	account := access.AccountName(o.name)
	awaitRevoked := func(token string) {
		t.Helper()
		config := rest.AnonymousClientConfig(o.a.Config)
		config.BearerToken = token
		eventually(t, func() error {
			if _, err := access.ClusterID(t.Context(), config); !apierrors.IsUnauthorized(err) {
				return fmt.Errorf("the earlier token gets: %w", err)
			}
			return nil
		})
	}
	// The first release bound its tokens to nothing.
	unbound := kubectl(t, o.a, "-n", access.Namespace, "create", "token", account)
	kubectl(t, o.a, "-n", access.Namespace, "annotate", "serviceaccount", account, "flotilla.dev/bound-tokens-")
	o.sh.run(t, "flotilla join a --member-context eu-1", "is Ready")
	secret, err := o.Host.Client.CoreV1().Secrets(fleet.Namespace).Get(t.Context(), access.SecretName("a"), metav1.GetOptions{})
	must(t, err)
	_, bound, err := access.Stored(secret)
	must(t, err)
	o.sh.run(t, "flotilla join a --member-context eu-1", "is Ready")
	awaitRevoked(strings.TrimSpace(unbound))
	awaitRevoked(bound)
	o.waitMember(t, "a", v1alpha1.ReasonConnected)
}

func (o *operatedHub) rewind(t *testing.T) {
	apply := "kubectl create configmap %s --dry-run=client -o yaml | flotilla apply moving -n $NS -f - --clusters a --wait"
	o.sh.run(t, fmt.Sprintf(apply, "first"))
	older := filepath.Join(o.Dir, "older")
	must(t, o.Server.Stop())
	must(t, os.CopyFS(older, os.DirFS(o.Server.DataDir)))
	must(t, o.Server.Start(t.Context()))
	o.sh.run(t, fmt.Sprintf(apply, "second"))
	must(t, o.Server.Stop())
	o.Server.DataDir = older
	must(t, o.Server.Start(t.Context()))

	o.sh.until(t, "flotilla status moving -n $NS", "is Suspended", "older copy")
	o.sh.until(t, "flotilla diff moving -n $NS || [ $? = 1 ]", "- prune ConfigMap "+o.namespace+"/second")
	o.sh.exits(t, 1, "flotilla resume --restored --wait", "--prunes")
	waitObject(t, o.a, configMaps, o.namespace, "second")
	o.sh.run(t, "flotilla approve moving -n $NS --prunes --wait; flotilla status idle", "moving is Ready", "idle is Suspended")
	waitGone(t, o.a, configMaps, o.namespace, "second")

	o.sh.run(t, "flotilla backup one.backup; kubectl delete fb moving -n $NS")
	o.sh.exits(t, 1, "flotilla restore one.backup nothing", "has no Bundle nothing")
	if text := o.sh.run(t, "flotilla restore one.backup moving -n $NS", "moving restored"); strings.Contains(text, "exists") {
		t.Errorf("more than one Bundle was tried:\n%s", text)
	}
	o.sh.run(t, "flotilla resume moving -n $NS --wait; kubectl delete fb moving -n $NS")
}

func (o *operatedHub) expectWorkloadsUntouched(t *testing.T) {
	t.Helper()
	for member, before := range o.workloads {
		if after := workloadOf(t, member, o.namespace); after != before {
			t.Errorf("the workload in %s changed from\n%s\nto\n%s", member.Name, before, after)
		}
	}
}

func (o *operatedHub) waitAccountGone(t *testing.T, member *fleet.Cluster) {
	t.Helper()
	waitGone(t, member, rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"), "", access.AccountName(o.name))
	waitGone(t, member, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), access.Namespace, access.AccountName(o.name))
}

// loseEverything brings the server back with no data and no credentials.
func (o *operatedHub) loseEverything(t *testing.T) {
	t.Helper()
	o.Server.Kill()
	o.sh.run(t, "kubectl delete secret -n flotilla-system member-a member-b")
	o.Server.DataDir = filepath.Join(o.Dir, uniqueName(t))
	must(t, o.Server.Start(t.Context()))
}

func (o *operatedHub) restore(t *testing.T) {
	o.sh.run(t, "kubectl label fb web -n $NS from=git --field-manager gitops")
	o.sh.run(t, "flotilla backup plain.backup", "2 Bundles, 2 members and 0 credentials")
	o.sh.run(t, "flotilla backup full.backup --credentials", "2 credentials")
	if info, err := os.Stat(filepath.Join(o.sh.dir, "full.backup")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the backup: %v, %v", info, err)
	}
	o.sh.exits(t, 1, "flotilla restore full.backup --kubeconfig "+shared.Kubeconfig, "Nothing was changed", "--hub-name="+o.name)
	version := waitObject(t, o.a, configMaps, o.namespace, "settings").GetResourceVersion()

	o.loseEverything(t)
	o.sh.run(t, "flotilla restore full.backup", "web restored at revision 2, suspended")
	o.sh.run(t, "flotilla restore - < full.backup", "web exists, and is left as it is")
	o.sh.until(t, "flotilla diff web -n $NS")
	o.sh.run(t, "flotilla resume --restored --wait", "web is Ready")
	o.sh.run(t, "flotilla status idle", "is Suspended")
	o.sh.run(t, "flotilla history web -n $NS", "2 latest, last good a, b ~ConfigMap/settings")
	o.sh.run(t, "kubectl get fb web -n $NS -o jsonpath='{.metadata.managedFields[*].manager}'", "gitops")
	o.expectWorkloadsUntouched(t)
	if now := waitObject(t, o.a, configMaps, o.namespace, "settings").GetResourceVersion(); now != version {
		t.Errorf("the ConfigMap was written: version %s became %s", version, now)
	}
	o.sh.run(t, "flotilla rollback web -n $NS --to-revision 1 --wait")
	waitField(t, o.a, configMaps, o.namespace, "settings", "one", "data", "value")
}

func (o *operatedHub) restoreStale(t *testing.T) {
	o.loseEverything(t)
	o.sh.run(t, "kubectl delete namespace $NS")
	o.sh.run(t, "flotilla restore plain.backup", "a has no credentials")
	o.sh.run(t, "kubectl get namespace $NS --show-labels", "team=shop")

	// This is what a restore leaves that is interrupted between two steps.
	o.sh.run(t, "kubectl annotate fb web -n $NS --overwrite flotilla.dev/restore=Incomplete; kubectl delete bundlerevisions web-1 -n $NS")
	o.sh.exits(t, 1, "flotilla resume web -n $NS", "only partly restored")
	o.sh.run(t, "flotilla restore plain.backup; flotilla history web -n $NS --revision 1", "web restored at revision 2", "value: one")

	o.sh.run(t, "flotilla join a --member-context eu-1; flotilla join b --member-kubeconfig $TUNNEL")
	o.sh.until(t, "flotilla diff web -n $NS || [ $? = 1 ]", `a, b ~ change ConfigMap`, `data: - value: one + value: two`)
	o.sh.run(t, "flotilla apply web -n $NS -f web.yaml; flotilla diff web -n $NS; flotilla resume web -n $NS --wait")
	o.expectWorkloadsUntouched(t)
}

func (o *operatedHub) rejoin(t *testing.T) {
	name := uniqueName(t)
	deliverChart := func(values string) {
		chart := chartSpec(t, chartFolder(t, "app"), "namespace: "+name+", values: {"+values+"}")
		o.applyBundle(t, "", name, "placement: {clusters: [a]}\n"+chart)
		o.waitReady(t, "", name)
	}
	deliverChart("migration: migrate, service: true")
	password := passwordIn(t, o.a, name)
	hook := inOne(t, jobsResource, name, "migrate")
	uid := hook.get().GetUID()

	o.sh.run(t, "flotilla unjoin a", "Removed the hub's account")
	o.waitAccountGone(t, o.a)
	hook.awaitOwner("")
	o.sh.run(t, "flotilla join a --member-context eu-1 --tenant $NS")
	hook.awaitOwner("ClusterBundle/" + name)
	o.waitReady(t, "", name)
	o.waitState(t, o.namespace, "web", "a", v1alpha1.StateReady)
	hook.expect("metadata.uid", uid)
	if passwordIn(t, o.a, name) != password {
		t.Error("the password has changed")
	}

	deliverChart("")
	inOne(t, servicesResource, name, "app").expectAbsent()
	o.deleteBundle(t, "", name)
	inOne(t, deployments, name, "app").expectAbsent()
}

func (o *operatedHub) unjoin(t *testing.T) {
	o.sh.run(t, "flotilla unjoin a", "a has left the fleet", "Removed the hub's account")
	waitField(t, o.a, deployments, o.namespace, "web", nil, "metadata", "labels", v1alpha1.LabelHub)
	o.waitAccountGone(t, o.a)
	o.sh.exits(t, 1, "flotilla unjoin a", "there is no member a")

	o.tunnel.cut()
	o.waitMember(t, "b", v1alpha1.ReasonUnreachable)
	o.sh.exits(t, 1, "flotilla uninstall --yes", "b is NotReady", "Nothing was changed")
	o.sh.exits(t, 2, "flotilla diff web -n $NS", "1 member could not be examined")
	o.sh.run(t, "flotilla unjoin b", "b has left the fleet", "kubectl delete clusterrolebinding "+access.AccountName(o.name))
	o.tunnel.mend()
	o.sh.run(t, "flotilla join b --member-kubeconfig $TUNNEL --tenant $NS")
	o.waitState(t, o.namespace, "web", "b", v1alpha1.StateReady)
	o.expectWorkloadsUntouched(t)
}

func (o *operatedHub) uninstallDead(t *testing.T) {
	o.sh.run(t, "kubectl get apiservice "+fleet.APIService+" -o yaml > apiservice.yaml; kubectl create namespace stuck")
	o.Server.Kill()
	o.sh.run(t, "kubectl delete namespace stuck --wait=false")
	o.sh.exits(t, 1, "flotilla unjoin b", "The host cannot reach Flotilla's server")
	o.sh.exits(t, 1, "flotilla uninstall --yes", "Nothing was changed", "flotilla uninstall --force")
	o.sh.run(t, "flotilla uninstall --yes --force", "Removed the APIService")
	// An edit makes the host try the namespace again at once.
	_, err := o.Host.Client.CoreV1().Namespaces().Patch(t.Context(), "stuck", types.MergePatchType, []byte(`{"metadata":{"labels":{"try":"again"}}}`), metav1.PatchOptions{})
	mustBeDeleted(t, err)
	waitGone(t, o.Host, corev1.SchemeGroupVersion.WithResource("namespaces"), "", "stuck")

	o.sh.run(t, "kubectl create -f apiservice.yaml")
	must(t, o.Server.Start(t.Context()))
	o.sh.until(t, "flotilla diff web -n $NS && flotilla status web -n $NS", "is Ready")
}

func (o *operatedHub) uninstall(t *testing.T) {
	o.sh.exits(t, 1, "flotilla uninstall", "This deletes 2 Bundles and 1 member", "Add --yes")
	o.sh.run(t, "flotilla uninstall --yes", "Removed the APIService")
	if labels := waitObject(t, o.b, deployments, o.namespace, "web").GetLabels(); labels[v1alpha1.LabelHub] != "" {
		t.Errorf("the Deployment was not released: %v", labels)
	}
	o.waitAccountGone(t, o.b)
	o.sh.exits(t, 1, "kubectl get secret -n flotilla-system member-b", "NotFound")
	o.sh.exits(t, 1, "flotilla status", "does not run Flotilla")
	o.expectWorkloadsUntouched(t)
}
