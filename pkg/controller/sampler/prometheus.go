package sampler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ask puts a query to an Integration for the Bundles of a namespace.
func ask(ctx context.Context, directory *call.Directory, name, namespace, query string) ([]analysis.Series, error) {
	i, err := directory.Integrations.Get(name)
	// A tenant is not told which of these it is.
	if err != nil || i.Spec.Type != v1alpha1.IntegrationPrometheus || !directory.Offers(i, namespace) {
		return nil, fmt.Errorf("no Integration of type Prometheus called %s is offered to the Bundle", name)
	}
	endpoint, err := directory.Open(i)
	var answer reply
	if err == nil {
		answer, err = send(ctx, endpoint, query)
	}
	if refusal, ok := errors.AsType[*prometheus.Error](err); ok &&
		(refusal.Type == prometheus.ErrBadData || refusal.Type == prometheus.ErrExec) {
		// That is the fault of the query, and not of the Integration.
		call.Report(ctx, directory.API, i, nil)
		return nil, errors.New("Prometheus refuses the query: " + endpoint.Conceal(refusal.Msg))
	}
	if err != nil {
		err = errors.New(endpoint.Conceal(err.Error()))
	}
	call.Report(ctx, directory.API, i, err)
	if err != nil {
		return nil, fmt.Errorf("the Integration %s: %w", name, err)
	}
	if answer.doubt != "" {
		// The series that are missing may be the very ones that would fail.
		return nil, errors.New("the answer may be incomplete: " + answer.doubt)
	}
	return seriesOf(answer.value)
}

// reply is the answer to a query.
type reply struct {
	value model.Value
	// doubt is why the value may lack data, as when a store behind Thanos is down.
	doubt string
}

func send(ctx context.Context, endpoint call.Endpoint, query string) (reply, error) {
	plain, err := api.NewClient(api.Config{Address: endpoint.URL, Client: endpoint.Client})
	if err != nil {
		return reply{}, call.Cause(err)
	}
	client := &partialClient{Client: plain}
	// With no time, Prometheus goes by its own clock.
	value, warnings, err := prometheus.NewAPI(client).Query(ctx, query, time.Time{})
	if err != nil {
		return reply{}, call.Cause(err)
	}
	// Some releases of Prometheus 2 list advice on a query's style as warnings. Later ones list it apart, as infos.
	warnings = slices.DeleteFunc(warnings, func(w string) bool { return strings.HasPrefix(w, "PromQL info:") })
	switch {
	case len(warnings) > 0:
		// Their order differs from one answer to the next, and status should not.
		return reply{value, fmt.Sprintf("the server warns %q", endpoint.Conceal(slices.Min(warnings)))}, nil
	case client.partial:
		return reply{value, "the server marks it as partial"}, nil
	}
	return reply{value: value}, nil
}

// partialClient notes the field with which VictoriaMetrics marks an answer that lacks the data of some of its nodes.
type partialClient struct {
	api.Client
	partial bool
}

func (c *partialClient) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	response, body, err := c.Client.Do(ctx, request)
	c.partial = gjson.GetBytes(body, "isPartial").Bool()
	return response, body, err
}

func seriesOf(answer model.Value) (series []analysis.Series, _ error) {
	switch answer := answer.(type) {
	case *model.Scalar:
		return []analysis.Series{{Value: float64(answer.Value)}}, nil
	case model.Vector:
		for _, sample := range answer {
			if sample == nil || sample.Histogram != nil {
				return nil, errors.New("the query gives a histogram; take a quantile or a count of it")
			}
			one := analysis.Series{Value: float64(sample.Value)}
			if len(sample.Metric) > 0 {
				one.Labels = sample.Metric.String()
			}
			series = append(series, one)
		}
		return series, nil
	}
	return nil, errors.New("the query gives no single number for each series; put a range within a function such as max_over_time")
}
