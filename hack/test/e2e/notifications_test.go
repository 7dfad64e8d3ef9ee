package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

func TestNotificationsOutlastReceiversThatAreSlowDownOrBusy(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	sh, proceed := newShell(t, shared.Kubeconfig), make(chan struct{})
	slow := newReceiver(t, func(_ http.ResponseWriter, r *http.Request, _ int) {
		select {
		case <-proceed:
		case <-r.Context().Done():
		}
	})
	busy := newReceiver(t, func(w http.ResponseWriter, _ *http.Request, number int) {
		if number == 1 {
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	down, mended, stranger := newReceiver(t, nil), newReceiver(t, nil), newReceiver(t, nil)
	down.Close()
	shared.addWebhook(t, namespace, slow.URL)
	shared.addWebhook(t, namespace, busy.URL)
	shared.addWebhook(t, "another", stranger.URL)
	sh.with("DOWN", shared.addWebhook(t, namespace, down.URL+"/password")).with("MENDED", mended.URL)

	// Deliveries go on while no receiver takes anything.
	const bundles = 12
	for i := range bundles {
		deliver(t, namespace, fmt.Sprint("app-", i), specOf(onOne, aConfigMap(fmt.Sprint("settings-", i), "1")))
	}
	close(proceed)
	sh.until(t, "kubectl get integration $DOWN -o yaml", "connection refused")
	if status := sh.run(t, "kubectl get integration $DOWN -o yaml"); strings.Contains(status, "password") {
		t.Errorf("status shows the address: %s", status)
	}
	sh.run(t, `kubectl patch secret $DOWN -n flotilla-system -p '{"stringData":{"url":"'$MENDED'"}}'`)

	for _, r := range []*receiver{slow, busy, mended} {
		for i := range bundles {
			r.await(t, 1, "dev.flotilla.Complete", fmt.Sprintf(`"name":"app-%d"`, i))
		}
	}
	if letters := mended.with(namespace); len(letters) > bundles/2 {
		t.Errorf("a storm took %d letters", len(letters))
	}
	tries := busy.with()
	if tries[0].body != tries[1].body || tries[1].at.Sub(tries[0].at) < 3*time.Second {
		t.Errorf("after a 429 came %v", tries[:2])
	}
	signature := hmac.New(sha256.New, []byte("key"))
	signature.Write([]byte(tries[0].body))
	if header := tries[0].header; header.Get("X-Flotilla-Signature") != fmt.Sprintf("sha256=%x", signature.Sum(nil)) || header.Get("Content-Type") != "application/cloudevents+json" {
		t.Errorf("the headers are %v", header)
	}
	if letters := stranger.with(namespace); len(letters) > 0 {
		t.Errorf("an Integration that is not offered to the namespace was told %v", letters)
	}
}

// troubles are the series of a hub in which all goes wrong. Each ? grows with every scrape.
const troubles = `aggregator_unavailable_apiservice{name="v1alpha1.federation.flotilla.dev"} 1
flotilla_notifications_total{result="dropped"} ?
flotilla_sources_failing{reason="SourceUnavailable"} 1
flotilla_notifications_waiting 3
flotilla_deliveries{state="Conflict"} 2
flotilla_delivery_duration_seconds_bucket{le="10"} 0
flotilla_delivery_duration_seconds_bucket{le="30"} ?
flotilla_delivery_duration_seconds_bucket{le="+Inf"} ?
flotilla_drift_total{action="corrected"} ?
flotilla_member_requests_total{code="500",verb="apply"} ?
flotilla_member_queue_depth 101
flotilla_store_used_bytes 71
flotilla_store_size_bytes 100
flotilla_damaged_objects 1
`

func (h *hub) testAlerts(t *testing.T) {
	namespace, hook := h.namespace(t), newReceiver(t, nil)
	h.addWebhook(t, namespace, hook.URL)
	h.applyBundle(t, namespace, "lost", specOf("placement: {clusters: [nowhere]}", aConfigMap("settings", "1")))
	kubectlApply(t, h.Host, `{apiVersion: federation.flotilla.dev/v1alpha1, kind: MemberCluster, metadata: {name: broken},
  spec: {kubeconfigSecretRef: {name: none}, taints: [{key: broken, effect: NoSchedule}]}}`)
	defer func() { must(t, h.api.MemberClusters().Delete(t.Context(), "broken", metav1.DeleteOptions{})) }()
	hook.await(t, 1, "dev.flotilla.MemberDown", "MemberCluster/broken")
	hook.await(t, 1, "dev.flotilla.Stalled", `"name":"lost"`, "NotPlaced")

	// The series that name something are the server's own. They are read ahead, because a busy server takes longer than a scrape may.
	var states string
	eventually(t, func() error {
		_, metrics, err := h.Leader(t.Context())
		states = ""
		for series, value := range metrics {
			if strings.HasPrefix(series, "flotilla_bundle_state{") || strings.HasPrefix(series, "flotilla_member_state{") {
				states += fmt.Sprintln(series, value)
			}
		}
		if err == nil && (metrics.Sum("flotilla_bundle_state", `bundle="lost"`, `state="stalled"`) == 0 || metrics.Sum("flotilla_member_state", `member="broken"`) == 0) {
			err = fmt.Errorf("the troubles are not among the states:\n%s", states)
		}
		return err
	})
	// No test can wait as long as the rules do.
	shipped, scrapes := readFromRoot(t, "artifacts/alerts.yaml"), 0
	prometheus := h.startPrometheus(t, regexp.MustCompile(`(?m)^ +for: .*$`).ReplaceAllString(shipped, ""), func(w io.Writer) {
		scrapes++
		fmt.Fprint(w, strings.ReplaceAll(troubles, "?", fmt.Sprint(scrapes)), states)
	})
	wanted := []string{"The member broken is not ready", "Bundle " + namespace + "/lost cannot go on"}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(shipped, -1) {
		wanted = append(wanted, alert[1]+": ")
	}
	eventually(t, func() error {
		alerts, err := firing(t.Context(), prometheus)
		for _, want := range wanted {
			if err == nil && !strings.Contains(alerts, want) {
				err = fmt.Errorf("%q is not among those that fire:\n%s", want, alerts)
			}
		}
		return err
	})
}

// TestAnEmergencyIsToldThoughTheServerCrashesWhileTheWebhookIsDown has a hub of its own, which it kills.
func TestAnEmergencyIsToldThoughTheServerCrashesWhileTheWebhookIsDown(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: shared.Members[:1]})
	namespace := h.namespace(t)
	var down atomic.Bool
	hook := newReceiver(t, func(w http.ResponseWriter, _ *http.Request, _ int) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	h.addWebhook(t, namespace, hook.URL)
	h.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	hook.await(t, 1, "dev.flotilla.Complete")

	down.Store(true)
	newShell(t, h.Kubeconfig).with("NS", namespace).run(t, "flotilla approve app -n $NS --emergency 'checkout is down'")
	refused := hook.await(t, 1, "dev.flotilla.Emergency", "checkout is down")[0].body
	h.Server.Kill()
	down.Store(false)
	tries := len(hook.with(refused))
	must(t, h.Server.Start(t.Context()))
	hook.await(t, tries+1, refused)
	eventually(t, func() error {
		metrics, err := h.Server.Metrics(t.Context())
		if err == nil && metrics.Sum("flotilla_notifications_waiting") > 0 {
			err = errors.New("notifications still wait")
		}
		return err
	})
	if all := hook.with(namespace); len(all) != 1+tries+1 {
		t.Errorf("something was told twice: %v", all)
	}
}
