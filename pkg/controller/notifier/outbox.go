package notifier

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/metrics"
	"github.com/flotilla-dev/flotilla/pkg/notice"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxWaiting bounds the notices in one outbox.
	maxWaiting = 5000
	// pace is the time between two letters, which is what Slack asks for. Notices gather meanwhile.
	pace = time.Second
	// A letter is tried again after twice as long each time, or when the receiver says, until giveUpAfter.
	longestRetry, longestRetryAfter, giveUpAfter = 30 * time.Second, 5 * time.Minute, time.Hour
	// lastTry is how long letters may delay the end of the controllers.
	lastTry = 2 * time.Second
)

// outbox sends the letters of one Integration, one at a time and in order.
type outbox struct {
	*Notifier
	integration string
	// waiting is guarded by the notifier's lock.
	waiting []*notice.Notice
}

// add expects the lock to be held. A flood of other notices cannot crowd out an emergency.
func (o *outbox) add(one *notice.Notice) {
	if len(o.waiting) == maxWaiting {
		oldest := max(0, slices.IndexFunc(o.waiting, func(n *notice.Notice) bool { return n.Event != v1alpha1.NotifyEmergency }))
		o.waiting = slices.Delete(o.waiting, oldest, oldest+1)
		metrics.Notifications.WithLabelValues("dropped").Inc()
	}
	o.waiting = append(o.waiting, one)
}

// next returns the next letter. If there is none, the outbox is closed.
func (o *outbox) next() (letter notice.Letter, found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) == 0 {
		delete(o.outboxes, o.integration)
		return letter, false
	}
	letter.ID = rand.Text()
	letter.Notices, o.waiting = notice.Take(o.waiting)
	return letter, true
}

func (o *outbox) run() {
	ctx, cancel := context.WithCancel(context.WithoutCancel(o.life))
	defer cancel()
	defer context.AfterFunc(o.life, func() { time.AfterFunc(lastTry, cancel) })()
	for letter, found := o.next(); found; letter, found = o.next() {
		result := "sent"
		if err := o.deliver(ctx, letter); err != nil {
			result = "dropped"
			klog.ErrorS(err, "A notification is dropped", "integration", o.integration, "event", letter.Notices[0].Event, "subject", letter.Notices[0].Subject())
		}
		metrics.Notifications.WithLabelValues(result).Add(float64(len(letter.Notices)))
		o.pause(pace)
	}
}

// pause returns at once, and false, if the controllers are ending.
func (o *outbox) pause(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-o.life.Done():
		return false
	}
}

// deliver tries until the letter has arrived, or never will.
func (o *outbox) deliver(ctx context.Context, letter notice.Letter) error {
	for began, backoff := time.Now(), pace; ; backoff = min(2*backoff, longestRetry) {
		i, err := o.Directory.Integrations.Get(o.integration)
		if err != nil || !takesNotices(i) {
			return fmt.Errorf("the Integration %s no longer takes any", o.integration)
		}
		retryAfter, err := o.send(ctx, i, letter)
		call.Report(ctx, o.Directory.API, i, err)
		if err == nil || retryAfter == never || time.Since(began) > giveUpAfter || !o.pause(max(backoff, retryAfter)) {
			return err
		}
	}
}

// never is the wait for a letter that the receiver refuses for what it is.
const never time.Duration = -1

func (o *outbox) send(ctx context.Context, i *v1alpha1.Integration, letter notice.Letter) (retryAfter time.Duration, _ error) {
	endpoint, err := o.Directory.Open(i)
	if err != nil {
		return 0, err
	}
	body, contentType := letter.Slack(), "application/json"
	if i.Spec.Type == v1alpha1.IntegrationWebhook {
		body, contentType = letter.CloudEvent(o.HubName), "application/cloudevents+json"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.URL, bytes.NewReader(body))
	if err != nil {
		return never, call.Cause(err)
	}
	if request.Header.Set("Content-Type", contentType); len(endpoint.SigningKey) > 0 {
		request.Header.Set("X-Flotilla-Signature", notice.Sign(endpoint.SigningKey, body))
	}
	response, err := endpoint.Client.Do(request)
	if err != nil {
		return 0, call.Cause(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return 0, nil
	}
	return waitFor(response), fmt.Errorf("the server answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
}

// waitFor returns how long a failed request is to wait at least. A wrong address or password can be mended, and so is tried again.
func waitFor(response *http.Response) time.Duration {
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return never
	}
	return min(call.RetryAfter(response.Header, time.Now()), longestRetryAfter)
}
