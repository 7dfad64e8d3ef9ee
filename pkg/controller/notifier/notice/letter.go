package notice

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// storm is how many notices may wait for one Integration before they are merged.
	storm = 5
	// maxListed is how many notices of a letter are spelled out.
	maxListed = 20
)

// Letter is one request to an Integration: some notices of one event.
type Letter struct {
	// ID stays the same when the request is repeated.
	ID      string
	Notices []*Notice
}

// Take returns the notices for the next letter, and those that go on waiting. Normally it takes one. If many wait,
// it takes all that have the same event as the first, except any that would overtake an earlier notice about its
// subject. An emergency is always sent by itself.
func Take(waiting []*Notice) (taken, left []*Notice) {
	event := waiting[0].Event
	if len(waiting) <= storm || event == v1alpha1.NotifyEmergency {
		return waiting[:1:1], waiting[1:]
	}
	passed := map[string]bool{}
	for _, n := range waiting {
		subject := n.Subject()
		if n.Event == event && !passed[subject] {
			taken = append(taken, n)
		} else {
			left = append(left, n)
			passed[subject] = true
		}
	}
	return taken, left
}

// LeastMissed returns the index of the notice to drop when too many wait. That is the oldest of the namespace with
// the most, so a flood crowds out nobody else's. An emergency is dropped only if there is nothing else, or if
// the emergencies of one namespace are more than half of all that wait.
func LeastMissed(waiting []*Notice) int {
	emergency, count := oldestOfBusiest(waiting, true)
	ordinary, _ := oldestOfBusiest(waiting, false)
	if ordinary < 0 || count > len(waiting)/2 {
		return emergency
	}
	return ordinary
}

// oldestOfBusiest looks either at the emergencies or at the other notices. It returns the index of the first one
// of the namespace that has the most, or -1, and how many that has.
func oldestOfBusiest(waiting []*Notice, emergencies bool) (index, count int) {
	counts := map[string]int{}
	first := map[string]int{}
	index = -1
	for i, n := range waiting {
		if (n.Event == v1alpha1.NotifyEmergency) != emergencies {
			continue
		}
		namespace := n.namespace()
		if counts[namespace] == 0 {
			first[namespace] = i
		}
		counts[namespace]++
		if counts[namespace] > count {
			index = first[namespace]
			count = counts[namespace]
		}
	}
	return index, count
}

// namespace is empty for a notice about a member or a ClusterBundle.
func (n *Notice) namespace() string {
	if n.Bundle == nil {
		return ""
	}
	return n.Bundle.Namespace
}

func (l Letter) listed() []*Notice { return l.Notices[:min(len(l.Notices), maxListed)] }

// CloudEvent returns the letter as one event in the structured JSON form of CloudEvents 1.0.
func (l Letter) CloudEvent(hub string) []byte {
	type data struct {
		*Notice
		// Count is how many notices were merged, and Others has some of those after the first.
		Count  int       `json:"count"`
		Others []*Notice `json:"others,omitempty"`
	}
	first := l.Notices[0]
	body, _ := json.Marshal(struct { // It holds only texts, numbers and times.
		SpecVersion string    `json:"specversion"`
		ID          string    `json:"id"`
		Source      string    `json:"source"`
		Type        string    `json:"type"`
		Subject     string    `json:"subject"`
		Time        time.Time `json:"time"`
		ContentType string    `json:"datacontenttype"`
		Data        data      `json:"data"`
	}{
		SpecVersion: "1.0",
		ID:          l.ID,
		Source:      "/flotilla/" + hub,
		Type:        "dev.flotilla." + string(first.Event),
		Subject:     first.Subject(),
		Time:        first.Time,
		ContentType: "application/json",
		Data:        data{Notice: first, Count: len(l.Notices), Others: l.listed()[1:]},
	})
	return body
}

// Sign returns the value of the header that proves a body to be from the hub.
func Sign(key, body []byte) string {
	signature := hmac.New(sha256.New, key)
	signature.Write(body)
	return "sha256=" + hex.EncodeToString(signature.Sum(nil))
}

// slackText keeps a text from becoming a mention or a link.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Slack returns the letter for an incoming webhook, with all formatting turned off.
func (l Letter) Slack() []byte {
	var lines []string
	for _, n := range l.listed() {
		line := string(n.Event) + ": " + n.Subject()
		if n.Bundle != nil {
			line += fmt.Sprintf(", revision %d", n.Revision)
		}
		if n.Bundle != nil && len(n.Members) > 0 {
			line += ", in " + message.Some(n.Members)
		}
		lines = append(lines, line+": "+n.Message)
	}
	if more := len(l.Notices) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	body, _ := json.Marshal(struct { // It holds only a text and bools.
		Text        string `json:"text"`
		Markup      bool   `json:"mrkdwn"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: slackText.Replace(strings.Join(lines, "\n"))})
	return body
}
