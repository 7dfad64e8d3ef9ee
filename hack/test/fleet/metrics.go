package fleet

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// APIGroupLabel selects the series of requests for Flotilla's own resources.
const APIGroupLabel = `group="federation.flotilla.dev"`

// Metrics are a server's series, each named with its labels as /metrics prints them.
type Metrics map[string]float64

// Metrics reads the server's /metrics.
func (s *Server) Metrics(ctx context.Context) (Metrics, error) {
	text, err := s.Get(ctx, "/metrics")
	if err != nil {
		return nil, fmt.Errorf("reading metrics: %w", err)
	}
	m := Metrics{}
	for line := range strings.Lines(string(text)) {
		if at := strings.LastIndexByte(line, ' '); at > 0 && line[0] != '#' {
			if m[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64); err != nil {
				return nil, fmt.Errorf("reading metrics: %w", err)
			}
		}
	}
	return m, nil
}

// Sum adds up the series of a metric that have all the labels, which are written as `verb="get"`.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for series, value := range m {
		metric, has, _ := strings.Cut(series, "{")
		if metric == name && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(","+has, ","+label) }) {
			sum += value
		}
	}
	return sum
}

// HubWrites counts the writes to Flotilla's API by clients and by the server itself, refused ones included.
func (m Metrics) HubWrites() float64 {
	return m.sumVerbs("apiserver_request_total", APIGroupLabel, "POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION")
}

// MemberWrites counts the requests that could change a member, refused ones included.
func (m Metrics) MemberWrites() float64 {
	return m.sumVerbs("flotilla_member_requests_total", "", "apply", "create", "patch", "delete")
}

func (m Metrics) sumVerbs(name, label string, verbs ...string) (sum float64) {
	for _, verb := range verbs {
		sum += m.Sum(name, label, fmt.Sprintf("verb=%q", verb))
	}
	return sum
}

// Resynchronised reports whether a restarted server had checked all of its Bundles in the members by the time
// of these metrics: it has that many watches on members, has decided on that many Bundles, and has empty
// queues. Later metrics must bear that out, and be over a second later, which is how old a gauge can be.
func (m Metrics) Resynchronised(later Metrics, bundles, watches int) bool {
	const requests = "flotilla_member_requests_total"
	idle := func(m Metrics) bool {
		return m.Sum("flotilla_member_queue_depth")+m.Sum("workqueue_depth", `name="bundle_`) == 0
	}
	return idle(m) && idle(later) &&
		m.Sum(requests, `verb="watch"`, `code="200"`) >= float64(watches) &&
		m.Sum("workqueue_work_duration_seconds_count", `name="bundle_decisions"`) >= float64(bundles) &&
		m.Sum(requests, `verb="list"`) == later.Sum(requests, `verb="list"`)
}
