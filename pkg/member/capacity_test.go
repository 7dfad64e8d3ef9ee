package member

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

const podsPerNode = 30

func cpus(count int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(count, resource.DecimalSI)}
}

// crowdedMember makes up nodes of 32 CPUs, each with podsPerNode pods of one CPU. Each object has labels of its own,
// and about 6 KiB of other data, as real ones do.
type crowdedMember struct {
	nodes int
	// onPage is called before each page of nodes or pods is made.
	onPage func()
}

func (m crowdedMember) metadata(kind string, i int) metav1.ObjectMeta {
	name := fmt.Sprint(kind, i)
	return metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"name": name},
		Annotations: map[string]string{"bulk": strings.Repeat("x", 6<<10)},
	}
}

func (m crowdedMember) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	first, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	page := func(total int) (end int, list metav1.ListMeta) {
		m.onPage()
		if end = min(first+limit, total); end < total {
			list.Continue = strconv.Itoa(end)
		}
		return end, list
	}
	var answer apiruntime.Object
	switch path.Base(r.URL.Path) {
	case "nodes":
		end, meta := page(m.nodes)
		list := &corev1.NodeList{ListMeta: meta}
		for i := first; i < end; i++ {
			node := corev1.Node{ObjectMeta: m.metadata("node", i)}
			node.Status.Allocatable = cpus(32)
			node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			list.Items = append(list.Items, node)
		}
		answer = list
	case "pods":
		end, meta := page(m.nodes * podsPerNode)
		list := &corev1.PodList{ListMeta: meta}
		for i := first; i < end; i++ {
			pod := corev1.Pod{ObjectMeta: m.metadata("pod", i)}
			pod.Spec.NodeName = fmt.Sprint("node", i%m.nodes)
			pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(1)}}}
			list.Items = append(list.Items, pod)
		}
		answer = list
	case "resourcequotas":
		if strings.Contains(r.URL.Path, "/closed/") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		answer = &corev1.ResourceQuotaList{}
	default:
		answer = &corev1.LimitRangeList{}
	}
	w.Header().Set("Content-Type", apiruntime.ContentTypeProtobuf)
	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	_ = scheme.Codecs.EncoderForVersion(encoder, corev1.SchemeGroupVersion).Encode(answer, w) // The client reports it.
}

func (m crowdedMember) connect(t testing.TB) *Client {
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	client, err := NewClient(&rest.Config{Host: server.URL}, 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func aboutRoom(t testing.TB, namespace string, request int64) assignment.Question {
	var pod corev1.PodTemplateSpec
	pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(request)}}}
	pods, err := room.Describe(namespace, labels.SelectorFromSet(labels.Set{"app": "web"}), pod)
	if err != nil {
		t.Fatal(err)
	}
	return assignment.Question{Pods: pods, Room: true}
}

func TestQuestionsAboutRoomShareOnePassAndFailOneByOne(t *testing.T) {
	var pages atomic.Int32
	client := crowdedMember{nodes: 40, onPage: func() { pages.Add(1) }}.connect(t)
	answers := client.Answer(t.Context(), aboutRoom(t, "shop", 1), aboutRoom(t, "closed", 1), aboutRoom(t, "shop", 3))
	if answers[0].Count.Room != 80 || answers[2].Count.Room != 0 || answers[0].Failure+answers[2].Failure != "" {
		t.Errorf("got %+v", answers)
	}
	if !strings.Contains(answers[1].Failure, "listing quotas") {
		t.Errorf("the closed namespace has %+v", answers[1])
	}
	if pages.Load() != 4 {
		t.Errorf("%d pages were read, want one of nodes and three of pods", pages.Load())
	}
}

func TestATenantGetsACountOnlyForAWorkloadThatItCouldDeliver(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			fmt.Fprintf(w, `{"status":{"allowed":%t}}`, r.Header.Get("Impersonate-User") == "deployer")
			return
		}
		crowdedMember{nodes: 1, onPage: func() {}}.ServeHTTP(w, r)
	}))
	defer server.Close()
	client, err := NewClient(&rest.Config{Host: server.URL}, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	kind := schema.GroupKind{Group: "apps", Kind: "Deployment"}
	versions := map[schema.GroupKind][]*Resource{kind: {{Kind: kind, Plural: "deployments"}}}
	client.served.Store(&served{kinds: &kinds{versions: versions}})
	cluster := &Cluster{Client: client}
	for _, c := range []struct{ tenant, namespace, user, failure string }{
		{"", "bank", "", ""},
		{"shop", "shop", "", ""},
		{"shop", "shop", "deployer", ""},
		{"shop", "shop", "reader", "reader may not create deployments"},
		{"shop", "bank", "", errNotItsNamespace.Error()},
		{"kube-system", "kube-system", "", errNotItsNamespace.Error()},
	} {
		question := aboutRoom(t, c.namespace, 1)
		question.Owner.Namespace = c.tenant
		if c.user != "" {
			question.Account = unique.Make(assignment.Account{User: c.user, Kind: kind})
		}
		got := cluster.Answer(t.Context(), question)[0]
		if got.Failure != c.failure || (got.Count.Room > 0) != (c.failure == "") {
			t.Errorf("%+v gets the room %d, and the failure %q", c, got.Count.Room, got.Failure)
		}
	}
}

// The figure is all the memory that the process has from the system, the made-up member's included.
func BenchmarkCountRoomOf5000NodesAnd150000Pods(b *testing.B) {
	const nodes, budget = 5000, 200 << 20
	var peak atomic.Uint64
	client := crowdedMember{nodes: nodes, onPage: func() {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		peak.Store(max(peak.Load(), stats.Sys-stats.HeapReleased))
	}}.connect(b)
	question := aboutRoom(b, "shop", 1)
	debug.FreeOSMemory()
	for b.Loop() {
		if answer := client.Answer(b.Context(), question)[0]; answer.Count.Room != 2*nodes {
			b.Fatalf("got %+v", answer)
		}
	}
	b.ReportMetric(float64(peak.Load())/(1<<20), "peak-MiB")
	if peak.Load() > budget {
		b.Errorf("counting takes %d MiB", peak.Load()>>20)
	}
}
