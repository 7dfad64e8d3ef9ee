package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// TestMember checks the instruments that the end-to-end tests rely on, on one member with no hub.
func TestMember(t *testing.T) {
	f := &Fleet{Dir: t.TempDir(), options: Options{Members: []Member{{Name: "m"}}, Proxies: true}}
	f.Kubeconfig = f.Dir + "/kubeconfig"
	t.Cleanup(func() { must(t, f.Close()) })
	must(t, f.prepare(t.Context()))
	m := f.Member("m")
	must(t, m.Start(t.Context()))

	t.Run("workloads become ready, finish and go away", func(t *testing.T) {
		kubectl(t, m, "create", "deployment", "good", "--image=web", "--replicas=2")
		kubectl(t, m, "create", "job", "once", "--image=task")
		kubectl(t, m, "wait", "--for=condition=Available", "deployment/good", "--timeout=2m")
		kubectl(t, m, "wait", "--for=condition=Complete", "job/once", "--timeout=2m")
		kubectl(t, m, "delete", "deployment/good", "job/once", "--cascade=foreground", "--timeout=2m")
		if pods := kubectl(t, m, "get", "pods", "-o", "name"); pods != "" {
			t.Errorf("pods are left: %s", pods)
		}
	})
	t.Run("the bad image is reported as a kubelet would", func(t *testing.T) {
		kubectl(t, m, "run", "bad", "--image="+BadImage+":v2")
		kubectl(t, m, "wait", "pod/bad", "--timeout=2m",
			"--for=jsonpath={.status.containerStatuses[0].state.waiting.reason}=ImagePullBackOff")
		got := kubectl(t, m, "get", "pod/bad", "-o", "jsonpath={.status.phase} {.status.containerStatuses[0].state.waiting.reason}")
		if want := "Pending ImagePullBackOff"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
	t.Run("a container that exits is restarted, and then backs off", func(t *testing.T) {
		kubectl(t, m, "run", "exits", "--image="+ExitingImage)
		kubectl(t, m, "wait", "pod/exits", "--timeout=2m",
			"--for=jsonpath={.status.containerStatuses[0].state.waiting.reason}=CrashLoopBackOff")
	})
	t.Run("a container waits for the Secret of its environment", func(t *testing.T) {
		kubectl(t, m, "run", "waits", "--image=web", "--override-type=strategic",
			`--overrides={"spec":{"containers":[{"name":"waits","envFrom":[{"secretRef":{"name":"late"}}]}]}}`)
		kubectl(t, m, "wait", "pod/waits", "--timeout=2m",
			"--for=jsonpath={.status.containerStatuses[0].state.waiting.reason}=CreateContainerConfigError")
		kubectl(t, m, "create", "secret", "generic", "late")
		kubectl(t, m, "wait", "pod/waits", "--timeout=2m", "--for=condition=Ready")
	})
	t.Run("a user has a name, groups and no rights", func(t *testing.T) {
		_, kubeconfig, err := m.User("tenant", "team")
		must(t, err)
		got, err := Kubectl(t.Context(), kubeconfig, "", "auth", "whoami", "-o", "jsonpath={.status.userInfo.username} {.status.userInfo.groups[0]}")
		must(t, err)
		if got != "tenant team" {
			t.Errorf("known as %q", got)
		}
		if _, err := Kubectl(t.Context(), kubeconfig, "", "get", "pods"); err == nil || !strings.Contains(err.Error(), "Forbidden") {
			t.Errorf("got %v, want Forbidden", err)
		}
	})
	t.Run("proxy", func(t *testing.T) { testProxy(t, m) })
	t.Run("a restart keeps data and address", func(t *testing.T) {
		before := kubectl(t, m, "get", "pod/bad", "-o", "jsonpath={.metadata.uid}")
		m.Stop()
		if conn, err := net.Dial("tcp", m.port.address()); err == nil {
			must(t, conn.Close())
			t.Fatal("a stopped member still listens")
		}
		must(t, m.Start(t.Context()))
		if after := kubectl(t, m, "get", "pod/bad", "-o", "jsonpath={.metadata.uid}"); after != before {
			t.Errorf("UID went from %s to %s", before, after)
		}
	})
}

func testProxy(t *testing.T, m *Cluster) {
	ctx := t.Context()
	must(t, m.applyYAML(ctx, memberManifests))
	kubeconfig, err := m.ServiceAccountKubeconfig(ctx, Namespace, serviceAccount)
	must(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	must(t, err)
	config.Impersonate.UserName, config.Impersonate.Groups = "someone", []string{"system:masters"}
	client, err := kubernetes.NewForConfig(config)
	must(t, err)
	configMaps := client.CoreV1().ConfigMaps(Namespace)
	create := func(ctx context.Context, name string) error {
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{FieldManager: "test"})
		return err
	}

	t.Run("records requests", func(t *testing.T) {
		must(t, poll(ctx, func(ctx context.Context) error {
			_, err := configMaps.List(ctx, metav1.ListOptions{})
			return err
		}))
		must(t, create(ctx, "recorded"))
		want := []Request{{
			Method: http.MethodPost, Path: "/api/v1/namespaces/flotilla-system/configmaps",
			Query: map[string][]string{"fieldManager": {"test"}}, User: "someone",
		}}
		if diff := cmp.Diff(want, m.Proxy.Requests(Request.IsWrite)); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("fails chosen requests a number of times", func(t *testing.T) {
		defer m.Proxy.Inject(Fault{Match: Request.IsWrite, Code: http.StatusForbidden, Times: 1})()
		_, err := configMaps.List(ctx, metav1.ListOptions{})
		must(t, err)
		if err := create(ctx, "second-try"); !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want Forbidden", err)
		}
		must(t, create(ctx, "second-try"))
	})
	t.Run("swallows or delays a request", func(t *testing.T) {
		for i, fault := range []Fault{{BlackHole: true}, {Delay: time.Hour}} {
			name := fmt.Sprint("held-", i)
			held, giveUp := context.WithCancel(ctx)
			fault.Times = 1
			fault.Match = func(Request) bool {
				time.AfterFunc(200*time.Millisecond, giveUp)
				return true
			}
			defer m.Proxy.Inject(fault)()
			if err := create(held, name); !errors.Is(err, context.Canceled) {
				t.Errorf("%+v: got %v, want no answer", fault, err)
			}
			must(t, create(ctx, name))
		}
	})
	t.Run("silences, resumes and cuts an open watch", func(t *testing.T) {
		watch, err := configMaps.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=watched"})
		must(t, err)
		defer watch.Stop()
		heal := m.Proxy.Inject(Fault{Match: Request.IsWatch, BlackHole: true})
		must(t, create(ctx, "watched"))
		select {
		case event := <-watch.ResultChan():
			t.Fatalf("%v came out of a black hole", event)
		case <-time.After(300 * time.Millisecond):
		}
		heal()
		if event := <-watch.ResultChan(); event.Type != "ADDED" {
			t.Errorf("after healing, got %v", event)
		}
		defer m.Proxy.Inject(Fault{Refuse: true})()
		if event, open := <-watch.ResultChan(); open && event.Type != "ERROR" {
			t.Errorf("after refusing, got %v", event)
		}
		if err := create(ctx, "refused"); err == nil {
			t.Error("a refused request succeeded")
		}
	})
}

func kubectl(t *testing.T, c *Cluster, args ...string) string {
	t.Helper()
	out, err := c.Kubectl(t.Context(), args...)
	must(t, err)
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
