package notifier

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/controller/notifier/notice"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// never stands for the wait before a letter that is not to be tried again, because the receiver refuses its content.
const never time.Duration = -1

// send makes one request. If that fails, it says how long the next is to wait at least.
func (n *Notifier) send(
	ctx context.Context, i *v1alpha1.Integration, letter notice.Letter,
) (retryAfter time.Duration, _ error) {
	endpoint, err := n.Directory.Open(i)
	if err != nil {
		return 0, err
	}
	var body []byte
	var contentType string
	if i.Spec.Type == v1alpha1.IntegrationWebhook {
		body = letter.CloudEvent(n.HubName)
		contentType = "application/cloudevents+json"
	} else {
		body = letter.Slack()
		contentType = "application/json"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.URL, bytes.NewReader(body))
	if err != nil {
		return never, call.Cause(err)
	}
	request.Header.Set("Content-Type", contentType)
	if len(endpoint.SigningKey) > 0 {
		request.Header.Set("X-Flotilla-Signature", notice.Sign(endpoint.SigningKey, body))
	}
	response, err := endpoint.Client.Do(request)
	if err != nil {
		// If the answer is not HTTP, the error quotes it, and it may hold a secret.
		return 0, errors.New(endpoint.Conceal(call.Cause(err).Error()))
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return 0, nil
	}
	err = fmt.Errorf("the server answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	return waitFor(response, n.Clock.Now()), err
}

// waitFor returns how long a failed request is to wait at least.
// A wrong address or password can be mended, and so is tried again.
func waitFor(response *http.Response, now time.Time) time.Duration {
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return never
	}
	return min(call.RetryAfter(response.Header, now), longestRetryAfter)
}
