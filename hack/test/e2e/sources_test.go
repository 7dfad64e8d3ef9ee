package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// sourceCRD stands for one of another project's, whose schema does not matter here.
func sourceCRD(group, kind, plural, version string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]s.%[1]s, annotations: {api-approved.kubernetes.io: "unapproved, a test"}},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]s},
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, kind, plural, version)
}

// newAdministrator returns a way into a member as an account of its own, and the function that revokes it.
func newAdministrator(t *testing.T, member *fleet.Cluster) (kubeconfig []byte, config *rest.Config, revoke func()) {
	name := uniqueName(t)
	kubectl(t, member, "create", "serviceaccount", name)
	kubectl(t, member, "create", "clusterrolebinding", name, "--clusterrole=cluster-admin", "--serviceaccount=default:"+name)
	kubeconfig, err := member.ServiceAccountKubeconfig(t.Context(), metav1.NamespaceDefault, name)
	must(t, err)
	config, err = clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	must(t, err)
	return kubeconfig, config, func() { kubectl(t, member, "delete", "clusterrolebinding", name) }
}

func TestSourcesBringMembersAndTakeThemAway(t *testing.T) {
	t.Parallel()
	encode := base64.StdEncoding.EncodeToString
	_, profiled, _ := newAdministrator(t, shared.Member("eu-2"))
	plugin := filepath.Join(t.TempDir(), "plugin")
	must(t, os.WriteFile(plugin, []byte(`#!/bin/sh
[ "$1" = --for=two ] && echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"`+profiled.BearerToken+`"}}'`), 0o700))
	hubName := uniqueName(t)
	h := newHub(t, fleet.Options{Borrow: shared.Members, NoJoin: true, Values: map[string]any{
		"hubName": hubName, "clusterProfileProviderSecret": "providers", "memberSources": []map[string]string{
			{"kind": "clusterapi", "namespace": "default"}, {"kind": "clusterprofile", "namespace": "default"}, {"kind": "argocd", "namespace": "default"},
		},
	}, Secrets: map[string]map[string][]byte{"providers": {"providers.json": fmt.Appendf(nil,
		`{"providers":[{"name":"site","profileSourcedCLIArgsPolicy":"Append","execConfig":{"apiVersion":"client.authentication.k8s.io/v1","command":%q}}]}`, plugin)}}})
	sh, namespace := newShell(t, h.Kubeconfig), uniqueName(t)
	sh.with("NS", namespace)

	argo := func(name, server, config string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: cluster-%[1]s, labels: {argocd.argoproj.io/secret-type: cluster, region: us}},
  stringData: {name: %[1]s, server: %[2]q, config: %[3]q}}`, name, server, config)
	}
	_, us, _ := newAdministrator(t, shared.Member("us-1"))
	kubectlApply(t, h.Host, "# Argo CD\n"+argo("three", us.Host, fmt.Sprintf(`{"bearerToken":%q,"tlsClientConfig":{"insecure":false,"caData":%q}}`, us.BearerToken, encode(us.CAData))))
	kubectlApply(t, h.Host, "# Argo CD\n"+argo("eks", "https://eks.invalid", `{"awsAuthConfig":{"clusterName":"eks"}}`))
	h.waitMember(t, "three", v1alpha1.ReasonConnected)
	expectText(t, h.waitMember(t, "eks", v1alpha1.ReasonKubeconfigInvalid).Status.Conditions[0].Message, "awsAuthConfig")
	sh.run(t, "kubectl delete secret cluster-eks; kubectl wait mc/eks --for=delete --timeout=90s")

	// A cluster that turns out to be a project's loses its member, and gets no other.
	kubectlApply(t, h.Host, "# Argo CD\n"+argo("dev", "https://dev.invalid", `{}`))
	h.waitMember(t, "dev", v1alpha1.ReasonKubeconfigMissing)
	sh.run(t, `kubectl patch secret cluster-dev -p '{"stringData":{"project":"shop"}}'`)
	sh.until(t, "kubectl get events", "secret/cluster-dev", "NotJoined", "it has the key project")
	sh.exits(t, 1, "kubectl get mc dev", "NotFound")

	// The server has started without these.
	byHand(t, h.Host, "", sourceCRD("cluster.x-k8s.io", "Cluster", "clusters", "v1beta2"), sourceCRD("multicluster.x-k8s.io", "ClusterProfile", "clusterprofiles", "v1alpha2"))
	sh.run(t, "kubectl wait crd --all --for=condition=Established")
	cluster := func(name, labels string) string {
		return `{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: ` + name + `, labels: {` + labels + `}}, spec: {controlPlaneEndpoint: {host: one.invalid, port: 6443}}}`
	}
	byHand(t, h.Host, "", cluster("one", "region: eu, tier: test"), cluster("three", ""), fmt.Sprintf(`{apiVersion: multicluster.x-k8s.io/v1alpha2, kind: ClusterProfile, metadata: {name: two},
  spec: {clusterManager: {name: site}}, status: {accessProviders: [{name: unknown, cluster: {server: "https://unknown.invalid"}}, {name: site, cluster: {server: %q, certificate-authority-data: %q,
  extensions: [{name: clusterprofiles.multicluster.x-k8s.io/exec/additional-args, extension: [--for=two]}]}}]}}`, profiled.Host, encode(profiled.CAData)))
	h.waitMember(t, "two", v1alpha1.ReasonConnected)
	h.waitMember(t, "one", v1alpha1.ReasonKubeconfigMissing)
	sh.until(t, "kubectl get events", "cluster/three", "the name three is that of another member")
	rotate := func() (revoke func()) {
		kubeconfig, _, revoke := newAdministrator(t, shared.Member("eu-1"))
		byHand(t, h.Host, "", `{apiVersion: v1, kind: Secret, type: cluster.x-k8s.io/secret, metadata: {name: one-kubeconfig, labels: {cluster.x-k8s.io/cluster-name: one}}, data: {value: `+encode(kubeconfig)+`}}`)
		return revoke
	}
	revoke := rotate()
	h.waitMember(t, "one", v1alpha1.ReasonConnected)
	deliver := func(value string) {
		must(t, h.tryBundle(t.Context(), "", "app", "defaultNamespace: "+namespace+configMapSpec("settings", value)))
		h.waitReady(t, "", "app")
	}
	deliver("1")
	sh.run(t, "flotilla diff app")

	watches := func() int {
		return len(shared.Member("eu-1").Proxy.Requests(func(r fleet.Request) bool {
			return r.IsWatch() && r.Query.Get("labelSelector") == v1alpha1.LabelHub+"="+hubName
		}))
	}
	before := watches()
	rotate()
	// The labels come after the credential, so it is in use once they are.
	sh.run(t, "kubectl label mc one own=label")
	byHand(t, h.Host, "", cluster("one", "region: eu, tier: prod"))
	byHand(t, h.Host, "", cluster("one", "tier: prod"))
	sh.until(t, "kubectl get mc one -o jsonpath={.metadata.labels}", `{"own":"label","tier":"prod"}`)
	revoke()
	deliver("2")
	settings := inOne(t, configMaps, namespace, "settings")
	settings.edit("data: {value: drifted}")
	if settings.await("data.value", "2"); watches() != before {
		t.Errorf("the rotation cost %d watches", watches()-before)
	}

	// One that was edited stays, and the other leaves its objects.
	sh.run(t, "kubectl delete cluster/one clusterprofile/two; kubectl wait mc/two --for=delete --timeout=90s")
	expectText(t, h.waitMember(t, "one", v1alpha1.ReasonSourceUnavailable).Status.Conditions[0].Message, "Cluster default/one is gone")
	settings.in(shared.Member("eu-2")).expect("data.value", "2")

	// A source is quicker to make a member than a restore is.
	sh.run(t, `kubectl patch mc three --type merge -p '{"spec":{"paused":true}}'; flotilla backup hub.backup; flotilla unjoin three`, "joins again")
	h.waitMember(t, "three", v1alpha1.ReasonConnected)
	sh.run(t, "flotilla restore hub.backup; kubectl get mc three -o jsonpath={.spec.paused}", "Member three restored", "true")

	// A source that cannot be listed removes nobody.
	byHand(t, h.Host, "", cluster("four", ""))
	h.waitMember(t, "four", v1alpha1.ReasonKubeconfigMissing)
	sh.run(t, `kubectl get clusterrole flotilla:server -o yaml | sed 's/- clusters$/- nothing/' | kubectl replace -f -`)
	h.restart(t)
	h.waitMember(t, "one", v1alpha1.ReasonConnected)
	expectText(t, h.waitMember(t, "four", v1alpha1.ReasonSourceUnavailable).Status.Conditions[0].Message, "cannot be read", "forbidden")
	byHand(t, h.Host, "", `{apiVersion: federation.flotilla.dev/v1alpha1, kind: MemberCluster, metadata: {name: five}, spec: {source: {kind: Secret, namespace: kube-system, name: a}}}`)
	expectText(t, h.waitMember(t, "five", v1alpha1.ReasonSourceUnavailable).Status.Conditions[0].Message, "--member-source does not list")
}
