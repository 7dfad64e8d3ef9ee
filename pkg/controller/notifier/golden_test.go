package notifier

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestEveryFieldOfAWaitingNoticeIsKeptAndSent(t *testing.T) {
	stored := golden.Read(t, golden.Release+"-notice.json", func() []byte {
		var filled storedNotice
		golden.Fill(t, &filled)
		filled.Notice.Event = v1alpha1.NotifyEmergency
		return encodeNotice(filled.Notice, filled.Letter)
	})
	var found storedNotice
	must(t, json.Unmarshal(stored, &found))
	golden.ExpectEveryField(t, found)

	// The name is spelt out, so that this file is still sent once there is one of a later release.
	stored, err := os.ReadFile("testdata/release-3-notice.json")
	must(t, err)
	h := newTestHub(t)
	h.up.Store(true)
	_, err = h.options.Etcd.Put(t.Context(), h.options.Prefix+"notices/hook/00000000000000000001", string(stored))
	must(t, err)
	h.lead()
	golden.Expect(t, "release-3-letter.json", h.next("Emergency"))
}

// With other keys or another digest, an upgrade would tell of each emergency again.
func TestWhatHasBeenToldIsStoredAsBefore(t *testing.T) {
	h := newTestHub(t)
	must(t, h.api.Tracker().Add(&v1alpha1.ClusterBundle{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "uid"},
		Status:     v1alpha1.BundleStatus{Emergency: &v1alpha1.Emergency{Revision: 2, Clusters: []string{"a", "b"}}},
	}))
	n, _ := h.lead()
	must(t, n.store.flush(t.Context()))
	all, err := h.options.Etcd.Get(t.Context(), h.options.Prefix, clientv3.WithPrefix())
	must(t, err)
	var got strings.Builder
	for _, stored := range all.Kvs {
		fmt.Fprintf(&got, "%s %s\n", stored.Key, stored.Value)
	}
	golden.Expect(t, "release-3-told.txt", got.String())
}
