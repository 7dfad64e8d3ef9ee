package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func memberKubeconfig(t *testing.T, name string) []byte {
	t.Helper()
	secret, err := shared.Host.Client.CoreV1().Secrets(fleet.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	return secret.Data["kubeconfig"]
}

func storeKubeconfig(t *testing.T, name string, kubeconfig []byte) {
	t.Helper()
	secrets := shared.Host.Client.CoreV1().Secrets(fleet.Namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"kubeconfig": kubeconfig}}
	_, err := secrets.Update(context.Background(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(context.Background(), secret, metav1.CreateOptions{})
	}
	must(t, err)
}

// editKubeconfig changes the one cluster and the one user of a kubeconfig.
func editKubeconfig(t *testing.T, kubeconfig []byte, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) []byte {
	t.Helper()
	config, err := clientcmd.Load(kubeconfig)
	must(t, err)
	current := config.Contexts[config.CurrentContext]
	edit(config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo])
	kubeconfig, err = clientcmd.Write(*config)
	must(t, err)
	return kubeconfig
}

// rejoinAfter has a member reached by a kubeconfig, and joined as it was and Ready again when the test ends.
func rejoinAfter(t *testing.T, name string) {
	must(t, shared.JoinByKubeconfig(t.Context(), shared.Member(name)))
	kubeconfig := memberKubeconfig(t, name)
	t.Cleanup(func() {
		storeKubeconfig(t, name, kubeconfig)
		must(t, shared.Join(context.Background(), shared.Member(name)))
		shared.waitMember(t, name, v1alpha1.ReasonConnected)
	})
}

func TestAMemberSaysWhatItIs(t *testing.T) {
	t.Parallel()
	status := shared.waitMember(t, "us-1", v1alpha1.ReasonConnected).Status
	id := inOne(t, namespacesResource, "", metav1.NamespaceSystem).in(shared.Member("us-1")).get().GetUID()
	cpus := status.Allocatable["cpu"]
	if status.ID != string(id) || status.KubernetesVersion != "v"+fleet.OldestKubernetes || status.Nodes != 1 || cpus.Value() != 16 {
		t.Errorf("the status is %+v", status)
	}
}

func TestABadKubeconfigShowsAsAReason(t *testing.T) {
	name, good := uniqueName(t), memberKubeconfig(t, "eu-2")
	kubectlApply(t, shared.Host, fmt.Sprintf("apiVersion: %s\nkind: MemberCluster\nmetadata: {name: %s}\nspec: {kubeconfigSecretRef: {name: %[2]s}}", v1alpha1.SchemeGroupVersion, name))
	defer kubectl(t, shared.Host, "delete", "mc", name, "--timeout=90s")
	shared.waitMember(t, name, v1alpha1.ReasonKubeconfigMissing)

	ran := filepath.Join(t.TempDir(), "ran")
	user := func(edit func(*clientcmdapi.AuthInfo)) []byte {
		return editKubeconfig(t, good, func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { edit(user) })
	}
	for _, c := range []struct {
		kubeconfig   []byte
		reason, says string
	}{
		{[]byte("{not: [yaml"), v1alpha1.ReasonKubeconfigInvalid, "does not parse"},
		{user(func(u *clientcmdapi.AuthInfo) { u.Token = "wrong" }), v1alpha1.ReasonUnauthorized, "refuses the credentials"},
		{user(func(u *clientcmdapi.AuthInfo) {
			u.Token, u.Exec = "", &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{ran}}
		}), v1alpha1.ReasonKubeconfigInvalid, "--allow-exec"},
		{editKubeconfig(t, good, func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { c.TLSServerName = "other.invalid" }), v1alpha1.ReasonUnreachable, "certificate"},
		{good, v1alpha1.ReasonDuplicateCluster, "eu-2"},
	} {
		storeKubeconfig(t, name, c.kubeconfig)
		status := shared.waitMember(t, name, c.reason).Status
		if expectText(t, status.Conditions[0].Message, c.says); status.Conditions[0].Status != metav1.ConditionFalse || status.ID != "" {
			t.Errorf("the status is %+v", status)
		}
	}
	if _, err := os.Stat(ran); err == nil {
		t.Error("the server ran the kubeconfig's program")
	}
	shared.waitMember(t, "eu-2", v1alpha1.ReasonConnected)
}

func TestNothingIsWrittenToAnotherClusterUnderAMembersName(t *testing.T) {
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	rejoinAfter(t, "eu-1")
	writes := countWrites(namespace, "eu-1", "eu-2")
	storeKubeconfig(t, "eu-1", memberKubeconfig(t, "eu-2"))
	shared.waitMember(t, "eu-1", v1alpha1.ReasonIdentityChanged)
	shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("settings", "2")))
	waitReason(t, namespace, "app", v1alpha1.StateUnknown, v1alpha1.ReasonMemberUnreachable)
	if writes() != 0 {
		t.Errorf("%d writes", writes())
	}
}

func TestRotatedCredentialsNeedNoRestart(t *testing.T) {
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	rejoinAfter(t, "eu-1")
	for _, account := range []string{"old", "new"} {
		kubectl(t, member, "create", "serviceaccount", "-n", fleet.Namespace, namespace+account)
		kubectl(t, member, "create", "clusterrolebinding", namespace+account, "--clusterrole=cluster-admin", "--serviceaccount="+fleet.Namespace+":"+namespace+account)
		kubeconfig, err := member.ServiceAccountKubeconfig(t.Context(), fleet.Namespace, namespace+account)
		must(t, err)
		storeKubeconfig(t, "eu-1", kubeconfig)
		deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", account)))
	}
	kubectl(t, member, "delete", "-n", fleet.Namespace, "clusterrolebinding/"+namespace+"old", "serviceaccount/"+namespace+"old")
	inOne(t, configMaps, namespace, "settings").edit("data: {value: drifted}")
	inOne(t, configMaps, namespace, "settings").await("data.value", "new")
}

func TestAnAgingTokenIsRenewed(t *testing.T) {
	rejoinAfter(t, "eu-1")
	var aged string
	storeKubeconfig(t, "eu-1", editKubeconfig(t, memberKubeconfig(t, "eu-1"), func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		var err error
		aged, err = shared.Member("eu-1").Backdate(user.Token)
		must(t, err)
		user.Token = aged
	}))
	kubectl(t, shared.Host, "annotate", "-n", fleet.Namespace, "secret/eu-1", v1alpha1.AnnotationRenewToken+"=true")
	eventually(t, func() error {
		if strings.Contains(string(memberKubeconfig(t, "eu-1")), aged) {
			return fmt.Errorf("the token is still the old one")
		}
		return nil
	})
	deliver(t, shared.namespace(t), "app", specOf(onOne, aConfigMap("settings", "1")))
}

func TestAPausedMemberKeepsItsPlaceAndIsNotWritten(t *testing.T) {
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(everywhere, aConfigMap("settings", "1"), aConfigMap("dropped", "1")))
	resume := shared.amendMember(t, "eu-1", "spec: {paused: true}", "spec: {paused: false}")
	eventually(t, func() error {
		// Only once the pause is in force does drift stay.
		inOne(t, configMaps, namespace, "dropped").edit("data: {value: drifted}")
		if state := apiGet(t, namespace, "app").Status.Clusters[0].State; state != v1alpha1.StateDrifted {
			return fmt.Errorf("eu-1 is %s", state)
		}
		return nil
	})
	writes := countWrites(namespace, "eu-1")
	shared.applyBundle(t, namespace, "app", specOf(everywhere, aConfigMap("settings", "2")))
	waitSetting(t, "eu-2", namespace, "value", "2")
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonMemberPaused)
	if writes() != 0 {
		t.Errorf("%d writes to a paused member", writes())
	}
	resume()
	shared.waitReady(t, namespace, "app")
	inOne(t, configMaps, namespace, "dropped").awaitGone()
}

func TestAMemberThatNeverAnswersDelaysNoOther(t *testing.T) {
	namespace := shared.namespace(t)
	deliver(t, namespace, "converged", specOf(everywhere, aConfigMap("converged", "1")))
	// Its probes still pass, so every delivery to it hangs for as long as it may.
	heal := shared.Member("eu-1").Proxy.Inject(fleet.Fault{BlackHole: true, Match: writesIn(namespace)})
	defer heal()
	const count = 40
	for i := range count {
		shared.applyBundle(t, namespace, fmt.Sprint("b", i), specOf(everywhere, aConfigMap(fmt.Sprint("b", i), "1")))
	}
	for i := range count {
		shared.waitState(t, namespace, fmt.Sprint("b", i), "us-1", v1alpha1.StateReady)
	}
	if sent := len(shared.Member("eu-1").Proxy.Requests(writesIn(namespace))); sent > count/2 {
		t.Errorf("the others were served only after %d requests to the silent member", sent)
	}
	heal()
	shared.waitReady(t, namespace, "b0")
}

func TestAStoppedMemberIsUnknownAndConvergesOnItsReturn(t *testing.T) {
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	deliver(t, namespace, "app", specOf(everywhere, aConfigMap("settings", "1")))
	uid := inOne(t, configMaps, namespace, "settings").get().GetUID()
	func() {
		member.Stop()
		defer func() { must(t, member.Start(context.Background())) }()
		waitReason(t, namespace, "app", v1alpha1.StateUnknown, v1alpha1.ReasonMemberUnreachable)
		expectNotReady(t, namespace, "app", v1alpha1.ReasonMemberUnreachable)
		shared.applyBundle(t, namespace, "app", specOf(everywhere, aConfigMap("settings", "2")))
	}()
	shared.waitReady(t, namespace, "app")
	inOne(t, configMaps, namespace, "settings").expect("data.value", "2")
	inOne(t, configMaps, namespace, "settings").expect("metadata.uid", uid)
}

func TestAMemberLeavesByItsPolicyAndGetsEverythingOnJoining(t *testing.T) {
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	rejoinAfter(t, "eu-1")
	group := uniqueGroup(t)
	deliver(t, "", namespace, specOf(everywhere+"adoption: Always\ndefaultNamespace: "+namespace,
		`{apiVersion: `+group+`/v1, kind: Widget, metadata: {name: one}}`, withMetadata(aCRD(group, "Widget", "Namespaced"), `annotations: {flotilla.dev/prune: "true"},`)))
	deliver(t, namespace, "deleted", specOf(everywhere, aConfigMap("deleted", "1")))
	deliver(t, namespace, "orphaned", specOf(everywhere+"deletionPolicy: Orphan\nadoption: Always", aConfigMap("orphaned", "1")))
	deleted, orphaned := inOne(t, configMaps, namespace, "deleted"), inOne(t, configMaps, namespace, "orphaned")
	bundles := [][2]string{{"", namespace}, {namespace, "deleted"}, {namespace, "orphaned"}}
	leave := func() { kubectl(t, shared.Host, "delete", "mc", "eu-1", "--timeout=90s") }
	join := func() {
		must(t, shared.Join(t.Context(), member))
		for _, bundle := range bundles {
			shared.waitState(t, bundle[0], bundle[1], "eu-1", v1alpha1.StateReady)
		}
	}

	kubectl(t, shared.Host, "patch", "mc", "eu-1", "-p", `{"spec":{"deletionPolicy":"Delete"}}`)
	leave()
	deleted.awaitGone()
	inOne(t, crdsResource, "", "widgets."+group).awaitGone()
	orphaned.awaitOwner("")
	waitPlacement(t, namespace, "deleted", "eu-2 us-1")
	join()

	// One that is gone cannot be waited for. Its objects keep their marks.
	heal := member.Proxy.Inject(fleet.Fault{Refuse: true})
	defer heal()
	leave()
	heal()
	// Until the statuses have caught up, they still say Ready of the member that has left.
	for _, bundle := range bundles {
		waitPlacement(t, bundle[0], bundle[1], "eu-2 us-1")
	}
	uid := deleted.get().GetUID()
	join()

	leave()
	deleted.awaitOwner("")
	deleted.expect("metadata.uid", uid)
	deleted.expect("data.value", "1")
}
