package sampler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/flotilla-dev/flotilla/pkg/check"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ask puts a query to an Integration for the Bundles of a namespace.
func ask(ctx context.Context, directory *call.Directory, name, namespace, query string) ([]check.Series, error) {
	i, err := directory.Integrations.Get(name)
	// A tenant is not told which of these it is.
	if err != nil || i.Spec.Type != v1alpha1.IntegrationPrometheus || !directory.Offers(i, namespace) {
		return nil, fmt.Errorf("no Integration of type Prometheus called %s is offered to the Bundle", name)
	}
	endpoint, err := directory.Open(i)
	var answer model.Value
	if err == nil {
		answer, err = send(ctx, endpoint, query)
	}
	if refusal, ok := errors.AsType[*prometheus.Error](err); ok && (refusal.Type == prometheus.ErrBadData || refusal.Type == prometheus.ErrExec) {
		// That is the fault of the query, and not of the Integration.
		call.Report(ctx, directory.API, i, nil)
		return nil, errors.New("Prometheus refuses the query: " + refusal.Msg)
	}
	if call.Report(ctx, directory.API, i, err); err != nil {
		return nil, fmt.Errorf("the Integration %s: %w", name, err)
	}
	return seriesOf(answer)
}

func send(ctx context.Context, endpoint call.Endpoint, query string) (model.Value, error) {
	client, err := api.NewClient(api.Config{Address: endpoint.URL, Client: endpoint.Client})
	if err != nil {
		return nil, call.Cause(err)
	}
	// With no time, Prometheus goes by its own clock.
	answer, _, err := prometheus.NewAPI(client).Query(ctx, query, time.Time{})
	return answer, call.Cause(err)
}

func seriesOf(answer model.Value) (series []check.Series, _ error) {
	switch answer := answer.(type) {
	case *model.Scalar:
		return []check.Series{{Value: float64(answer.Value)}}, nil
	case model.Vector:
		for _, sample := range answer {
			if sample == nil || sample.Histogram != nil {
				return nil, errors.New("the query gives a histogram; take a quantile or a count of it")
			}
			one := check.Series{Value: float64(sample.Value)}
			if len(sample.Metric) > 0 {
				one.Labels = sample.Metric.String()
			}
			series = append(series, one)
		}
		return series, nil
	}
	return nil, errors.New("the query gives no single number for each series; put a range within a function such as max_over_time")
}
