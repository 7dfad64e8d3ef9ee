package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
)

// failoverLimit is how long a highly available hub may go without delivering.
const failoverLimit = 20 * time.Second

// It is serial so that other tests' load does not count against failoverLimit.
func TestReplicasOutliveTheirLeaderAndAnEtcdNode(t *testing.T) {
	h := newHub(t, fleet.Options{Replicas: 2, Borrow: shared.Members[:1]})
	namespace, member := h.namespace(t), h.Members[0]
	deliver := func(value string) {
		eventually(t, func() error { return h.tryBundle(t.Context(), namespace, "probe", configMapSpec("probe", value)) })
		waitField(t, member, configMaps, namespace, "probe", value, "data", "value")
	}
	survive := func(loss string, kill func()) {
		start := time.Now()
		kill()
		deliver(loss)
		took := time.Since(start)
		t.Logf("delivery resumed %s after the loss of %s", took, loss)
		if took > failoverLimit {
			t.Errorf("that is more than %s", failoverLimit)
		}
	}
	deliver("before")
	for _, server := range h.Servers {
		b := apiBundle("probe", apiSpec(apiConfigMap("new", "1")))
		b.Spec.Placement.Clusters = []string{member.Name}
		preview, err := replicaClient(t, h, server).Bundles(namespace).Preview(t.Context(), b.Name, b, metav1.CreateOptions{})
		must(t, err)
		expectText(t, strings.Join(outline(preview), "\n"), "Create new", "Prune probe")
	}
	stopWriting := keepWriting(t, h, namespace)

	leader := leaderOf(t, h)
	survive("the leader", leader.Kill)
	must(t, leader.Start(t.Context()))
	survive("etcd's leader", h.Etcd[slices.IndexFunc(h.Etcd, (*fleet.EtcdNode).IsLeader)].Stop)

	acknowledged := stopWriting()
	if len(acknowledged) == 0 {
		t.Fatal("no write was acknowledged")
	}
	for _, name := range acknowledged {
		h.waitReady(t, namespace, name)
		waitObject(t, member, configMaps, namespace, name)
	}
}

// replicaClient returns an administrator's client for one replica, where the host would pick any.
func replicaClient(t *testing.T, h *hub, server *fleet.Server) federation.FederationV1alpha1Interface {
	return federation.NewForConfigOrDie(replicaConfig(t, h, server))
}

func replicaConfig(t *testing.T, h *hub, server *fleet.Server) *rest.Config {
	log, err := server.Log()
	must(t, err)
	address := regexp.MustCompile(`Serving securely on (127\.0\.0\.1:\d+)`).FindStringSubmatch(log)
	if address == nil {
		t.Fatal("the replica has logged no address")
	}
	config := rest.CopyConfig(h.Host.Config)
	config.Host, config.ServerName = "https://"+address[1], "flotilla."+fleet.Namespace+".svc"
	config.CAData, err = base64.StdEncoding.DecodeString(strings.TrimSpace(kubectl(t, h.Host, "get", "apiservice", fleet.APIService, "-o=jsonpath={.spec.caBundle}")))
	must(t, err)
	return config
}

// keepWriting creates Bundles until stop is called, which returns those that the hub acknowledged.
func keepWriting(t *testing.T, h *hub, namespace string) (stop func() []string) {
	ctx, cancel := context.WithCancel(t.Context())
	var acknowledged []string
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			name := fmt.Sprint("write-", i)
			if h.tryBundle(ctx, namespace, name, configMapSpec(name, "kept")) == nil {
				acknowledged = append(acknowledged, name)
			}
			time.Sleep(100 * time.Millisecond) // A pace, not a wait.
		}
	})
	return func() []string {
		cancel()
		writer.Wait()
		return acknowledged
	}
}

func leaderOf(t *testing.T, h *hub) (leader *fleet.Server) {
	eventually(t, func() (err error) {
		leader, _, err = h.Leader(t.Context())
		return err
	})
	return leader
}
