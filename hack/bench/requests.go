package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// requestCounts has the number of requests for each verb and resource, such as "POST events".
type requestCounts map[string]float64

var requestSeries = regexp.MustCompile(`(?m)^apiserver_request_total\{.*,resource="(\w+)",.*,verb="(\w+)",.*\} (\S+)$`)

// countRequests adds up what some clusters have served so far. That leaves out what the host passes on to Flotilla.
func countRequests(ctx context.Context, clusters ...*fleet.Cluster) (requestCounts, error) {
	counts := requestCounts{}
	for _, cluster := range clusters {
		text, err := cluster.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the metrics of %s: %w", cluster.Name, err)
		}
		counts.add(string(text))
	}
	return counts, nil
}

func (c requestCounts) add(metrics string) {
	for _, match := range requestSeries.FindAllStringSubmatch(metrics, -1) {
		c[match[2]+" "+match[1]] += number(match[3])
	}
}

// since lists the requests that have been made since an earlier count, the most frequent first.
func (c requestCounts) since(before requestCounts) string {
	made := func(kind string) float64 { return c[kind] - before[kind] }
	kinds := slices.SortedFunc(maps.Keys(c), func(a, b string) int {
		return cmp.Or(cmp.Compare(made(b), made(a)), cmp.Compare(a, b))
	})
	var parts []string
	for _, kind := range kinds {
		if made(kind) > 0 {
			parts = append(parts, fmt.Sprintf("%.0f %s", made(kind), kind))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// startCounting returns a function that prints what the host and the real members have been asked since now.
func (b *bench) startCounting(ctx context.Context) (finish func() error, err error) {
	if !b.requests {
		return func() error { return nil }, nil
	}
	hostBefore, err := countRequests(ctx, b.fleet.Host)
	if err != nil {
		return nil, err
	}
	membersBefore, err := countRequests(ctx, b.fleet.Members...)
	if err != nil {
		return nil, err
	}
	return func() error {
		host, err := countRequests(ctx, b.fleet.Host)
		if err != nil {
			return err
		}
		members, err := countRequests(ctx, b.fleet.Members...)
		if err != nil {
			return err
		}
		progress("  requests to the host: %s", host.since(hostBefore))
		progress("  requests to the members: %s", members.since(membersBefore))
		return nil
	}, nil
}
