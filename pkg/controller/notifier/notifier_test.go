package notifier

import (
	"context"
	"crypto/aes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/pkg/controller/notifier/notice"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/storage/etcd"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	hubfake "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/fake"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// testHub has a real etcd, and one Webhook, which is down at first.
type testHub struct {
	t       *testing.T
	options Options
	api     *hubfake.Clientset
	clock   *clocktesting.FakeClock
	up      atomic.Bool
	// requests has the body of each, also while the Webhook is down.
	requests chan string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTestHub(t *testing.T) *testHub {
	t.Parallel()
	h := &testHub{t: t, requests: make(chan string, 100)}
	h.clock = clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !h.up.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
		body, _ := io.ReadAll(r.Body)
		h.requests <- string(body)
	}))
	t.Cleanup(webhook.Close)
	h.api = hubfake.NewSimpleClientset(&v1alpha1.Integration{
		ObjectMeta: metav1.ObjectMeta{Name: "hook"},
		Spec:       v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationWebhook, URL: webhook.URL},
	})
	fail := func(err error) { t.Error(err) }
	etcd, err := etcd.Start(t.Context(), etcd.Options{Dir: t.TempDir(), Size: 64 << 20, Fail: fail, Abort: fail})
	must(t, err)
	t.Cleanup(etcd.Stop)
	client, err := etcd.Client(t.Context(), storagebackend.TransportConfig{})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	h.options = Options{
		HubName: "hub", Recorder: &record.FakeRecorder{}, Watchdog: &watchdog.Watchdog{}, Clock: h.clock,
		Etcd: client, Prefix: "/notifications/",
	}
	return h
}

// lead starts a notifier, as a new leader does.
func (h *testHub) lead() (n *Notifier, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	factory := hubinformers.NewSharedInformerFactory(h.api, 0)
	options := h.options
	options.Informers = factory.Federation().V1alpha1()
	options.Directory = &call.Directory{
		API: h.api.FederationV1alpha1().Integrations(), Integrations: options.Informers.Integrations().Lister(),
	}
	options.Informers.ClusterBundles().Informer()
	options.Informers.MemberClusters().Informer()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	n, err := Start(ctx, options)
	stop = func() {
		cancel()
		n.Wait()
	}
	must(h.t, err)
	h.t.Cleanup(stop)
	return n, stop
}

// encryptWith gives the next leader some keys, each named by a letter. It writes with the first.
func (h *testHub) encryptWith(keys ...string) {
	var all []value.PrefixTransformer
	for _, key := range keys {
		block, err := aes.NewCipher([]byte(strings.Repeat(key, 32)))
		must(h.t, err)
		all = append(all, value.PrefixTransformer{
			Prefix: []byte(key), Transformer: aestransformer.NewCBCTransformer(block),
		})
	}
	h.options.Encryption = value.NewPrefixTransformers(nil, all...)
}

// declare stores a ClusterBundle that has an emergency.
func (h *testHub) declare(name string) {
	must(h.t, h.api.Tracker().Add(&v1alpha1.ClusterBundle{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Status:     v1alpha1.BundleStatus{Emergency: &v1alpha1.Emergency{Revision: 1, User: "erin", Reason: "fire"}},
	}))
}

// stored returns the keys and values of the notices in etcd.
func (h *testHub) stored() (all []string) {
	answer, err := h.options.Etcd.Get(h.t.Context(), h.options.Prefix+noticesFolder, clientv3.WithPrefix())
	must(h.t, err)
	for _, stored := range answer.Kvs {
		all = append(all, fmt.Sprintf("%s %s", stored.Key, stored.Value))
	}
	return all
}

func (h *testHub) await(what string, done func() bool) {
	h.t.Helper()
	err := wait.PollUntilContextTimeout(h.t.Context(), 5*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		h.t.Fatalf("waiting until %s: %v", what, err)
	}
}

// next lets time pass until a request comes, and expects it to hold a text.
func (h *testHub) next(text string) string {
	h.t.Helper()
	h.await("a request comes", func() bool {
		if len(h.requests) == 0 {
			h.clock.Step(pace)
		}
		return len(h.requests) > 0
	})
	body := <-h.requests
	if !strings.Contains(body, text) {
		h.t.Fatalf("got %s, want one with %s", body, text)
	}
	return body
}

// drain forgets the requests so far.
func (h *testHub) drain() {
	for len(h.requests) > 0 {
		<-h.requests
	}
}

func (h *testHub) post(n *Notifier, member string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.post(&notice.Notice{Event: v1alpha1.NotifyMemberDown, Time: h.clock.Now(), Members: []string{member}}, nil)
}

func TestWhatWaitsAtARestartIsSentAfterItUnchangedInOrderAndOnce(t *testing.T) {
	h := newTestHub(t)
	h.encryptWith("a")
	n, stop := h.lead()
	h.declare("web")
	refused := h.next("ClusterBundle/web")
	h.post(n, "eu-1")
	h.await("both are stored while the server runs", func() bool { return len(h.stored()) == 2 })
	if stored := fmt.Sprint(h.stored()); strings.Contains(stored, "fire") {
		t.Errorf("etcd has %s in the clear", stored)
	}
	stop()

	// The key is rotated meanwhile.
	h.encryptWith("b", "a")
	_, stop = h.lead()
	stop()
	h.encryptWith("b")

	h.drain()
	h.up.Store(true)
	_, stop = h.lead()
	h.next(refused)
	h.next("MemberCluster/eu-1")
	stop()
	if stored := h.stored(); len(stored) > 0 {
		t.Errorf("etcd still has %q", stored)
	}

	n, _ = h.lead()
	h.post(n, "eu-2")
	h.next("MemberCluster/eu-2")
}

func TestAnEmergencyThatNoLeaderSawIsToldButNotOneFromBeforeAnUpgrade(t *testing.T) {
	h := newTestHub(t)
	h.up.Store(true)
	h.declare("old")
	_, stop := h.lead()
	stop()
	h.declare("unseen")
	n, _ := h.lead()
	h.next("ClusterBundle/unseen")
	h.post(n, "eu-1")
	h.next("MemberCluster/eu-1")
}

func TestEachEmergencyThroughAProxyIsToldOnceWhicheverReplicaLeads(t *testing.T) {
	h := newTestHub(t)
	h.up.Store(true)
	members := h.api.FederationV1alpha1().MemberClusters()
	edge := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "edge", UID: "edge"}}
	must(t, h.api.Tracker().Add(edge))
	pass := func(user string) {
		emergency := v1alpha1.ProxyEmergency{User: user, Time: metav1.NewTime(h.clock.Now())}
		edge.Status.ProxyEmergencies = append(edge.Status.ProxyEmergencies, emergency)
		_, err := members.UpdateStatus(t.Context(), edge, metav1.UpdateOptions{})
		must(t, err)
	}
	pass("ann")
	_, stop := h.lead()
	h.next("ann passes its closed gate through the proxy")
	h.await("it has arrived", func() bool { return len(h.stored()) == 0 })
	stop()

	pass("bob")
	pass("cem")
	h.lead()
	h.next("bob passes")
	h.next(`"type":"dev.flotilla.Emergency","subject":"MemberCluster/edge"`)
}

func TestANoticeAsItIsStoredStaysReadableAndADamagedOneIsDropped(t *testing.T) {
	h := newTestHub(t)
	h.up.Store(true)
	for key, data := range map[string]string{
		"notices/hook/00000000000000000001": "damaged",
		"notices/gone/00000000000000000002": `{"event":"MemberUp","notice":{"members":["a"]}}`,
		"notices/hook/00000000000000000003": `{"event":"MemberUp","letter":"L","notice":{"time":"2030-01-01T00:00:00Z","members":["b"]}}`,
	} {
		_, err := h.options.Etcd.Put(t.Context(), h.options.Prefix+key, data)
		must(t, err)
	}
	h.lead()
	h.next(`"id":"L","source":"/flotilla/hub","type":"dev.flotilla.MemberUp","subject":"MemberCluster/b"`)
	h.await("all are gone", func() bool { return len(h.stored()) == 0 })
}

func TestWhatIsStoredForAWebhookThatStaysDownIsBounded(t *testing.T) {
	h := newTestHub(t)
	n, stop := h.lead()
	h.post(n, "first")
	h.next("MemberCluster/first")
	for i := range maxWaiting + 10 {
		h.post(n, fmt.Sprint("member-", i))
	}
	stop()
	stored := h.stored()
	if len(stored) != 1+maxWaiting || !strings.Contains(stored[1], `"member-10"`) {
		t.Fatalf("etcd has %d notices, and the second is %s", len(stored), stored[1])
	}
	h.drain()
	h.clock.Step(maxAge + time.Hour)
	h.lead()
	h.next("MemberCluster/first")
	h.next(fmt.Sprintf(`"count":%d`, maxWaiting))
	h.await("all are dropped", func() bool { return len(h.stored()) == 0 })
}

func TestAReplicaThatNoLongerLeadsSendsAndStoresNothing(t *testing.T) {
	h := newTestHub(t)
	h.options.MayWrite = func() error { return errors.New("the Lease has run out") }
	n, stop := h.lead()
	h.post(n, "eu-1")
	// This is what the outbox's own goroutine does, and here the test can wait for it.
	n.outboxes["hook"].run()
	stop()
	if len(h.requests) > 0 || len(h.stored()) > 0 {
		t.Errorf("it sent %d requests, and stored %q", len(h.requests), h.stored())
	}
}
