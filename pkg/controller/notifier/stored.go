package notifier

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/controller/notifier/notice"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// These are the keys in the store. They sort in the order in which they must be written, so that after a crash
// an emergency may be told twice, but is not lost.
const (
	// noticesFolder has a storedNotice under INTEGRATION/NUMBER for each that has not arrived yet.
	noticesFolder = "notices/"
	// toldFolder has, under the UID of a Bundle, the digest of the emergency that has been posted for it.
	toldFolder = "told/"
	// trackedKey is there once toldFolder is complete. The data of earlier releases lacks it.
	trackedKey = "tracked"
)

// storedNotice is a notice in the store. Later releases have to read it.
type storedNotice struct {
	Event  v1alpha1.NotificationEvent `json:"event"`
	Notice *notice.Notice             `json:"notice"`
	// Letter is the ID of the request that has the notice, once there is one.
	Letter string `json:"letter,omitempty"`
}

func noticeKey(integration string, number uint64) string {
	return fmt.Sprintf("%s%s/%020d", noticesFolder, integration, number)
}

func encodeNotice(one *notice.Notice, letter string) []byte {
	data, _ := json.Marshal(storedNotice{one.Event, one, letter}) // It holds only texts, numbers and times.
	return data
}

// restore takes up where the last leader stopped, given the Bundles and members that exist.
// It expects the lock to be held.
func (n *Notifier) restore(values []storedValue, bundles map[types.UID]*v1alpha1.Bundle, members sets.Set[types.UID]) {
	tracked := false
	for _, stored := range values {
		if uid, ok := strings.CutPrefix(stored.key, toldFolder); ok {
			bundle := bundles[types.UID(uid)]
			isNeeded := members.Has(types.UID(uid)) || bundle != nil && bundle.Status.Emergency != nil
			n.restoreTold(types.UID(uid), stored, isNeeded)
		} else if name, ok := strings.CutPrefix(stored.key, noticesFolder); ok {
			n.restoreNotice(name, stored)
		}
		tracked = tracked || stored.key == trackedKey
	}
	if !tracked {
		// An earlier release has told of these, and kept no record.
		for uid, bundle := range bundles {
			n.setTold(uid, digestOf(bundle.Status.Emergency))
		}
		n.store.put(trackedKey, []byte("true"))
	}
}

func (n *Notifier) restoreTold(uid types.UID, stored storedValue, isNeeded bool) {
	if !isNeeded {
		n.store.delete(stored.key)
		return
	}
	n.told[uid] = string(stored.data)
}

func (n *Notifier) restoreNotice(name string, stored storedValue) {
	integration, digits, _ := strings.Cut(name, "/")
	number, numberErr := strconv.ParseUint(digits, 10, 64)
	var found storedNotice
	err := json.Unmarshal(stored.data, &found)
	if numberErr != nil || err != nil || found.Notice == nil {
		klog.ErrorS(nil, "A stored notification cannot be read, and is dropped", "key", stored.key)
		metrics.Notifications.WithLabelValues("dropped").Inc()
		n.store.delete(stored.key)
		return
	}
	found.Notice.Event = found.Event
	n.lastNumber = max(n.lastNumber, number)
	n.outboxOf(integration).resume(found.Notice, stored.key, found.Letter)
}

// setTold records the emergency that has been posted for a Bundle or a member. It expects the lock to be held.
func (n *Notifier) setTold(uid types.UID, digest string) {
	switch digest {
	case n.told[uid]:
	case "":
		delete(n.told, uid)
		n.store.delete(toldFolder + string(uid))
	default:
		n.told[uid] = digest
		n.store.put(toldFolder+string(uid), []byte(digest))
	}
}

// digestOf tells emergencies apart. It is empty for none.
func digestOf(e *v1alpha1.Emergency) string {
	if e == nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, e.Revision, e.Clusters)))
}

func digestOfProxyEmergency(e v1alpha1.ProxyEmergency) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d %s", e.Time.Unix(), e.User)))
}
