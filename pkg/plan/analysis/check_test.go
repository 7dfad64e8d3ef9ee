package analysis_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOnlyNumbersThatAllPassAreAPass(t *testing.T) {
	nan := math.NaN()
	for _, c := range []struct {
		pass   string
		values []float64
		want   string
	}{
		{"value < 0.01", []float64{0.001, 0}, "Passed 0.001"},
		{"value == 0", []float64{0}, "Passed 0"},
		{"value < 0.01", []float64{0.25, 0}, "Failed 0.25 the value 0.25 of {n} does not pass `value < 0.01`"},
		{"value < 0.01", []float64{nan, math.Inf(1)}, "Failed +Inf"},
		{"value < 0.01", nil, "Unknown  the query finds no data"},
		{"!(value > 0.01)", []float64{nan, 0}, "Unknown  the value of {n} is NaN"},
		{"value", []float64{1}, "Unknown  pass: must yield a bool"},
		{"true", make([]float64, analysis.MaxSeries+1), "Unknown  the query finds more than 1000 series"},
	} {
		var answer []analysis.Series
		for _, value := range c.values {
			answer = append(answer, analysis.Series{Labels: "{n}", Value: value})
		}
		sample := analysis.Judge(nil, c.pass, answer)
		if got := string(sample.Verdict) + " " + sample.Value + " " + sample.Message; !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.pass, got, c.want)
		}
	}
}

func TestANewValueAloneIsNoNews(t *testing.T) {
	now := time.Unix(1e9, 0)
	var tally analysis.Tally
	for i, c := range []struct {
		sample analysis.Sample
		news   bool
	}{
		{analysis.Sample{Verdict: v1alpha1.CheckPassed, Value: "1"}, true},
		{analysis.Sample{Verdict: v1alpha1.CheckPassed, Value: "2"}, false},
		{analysis.Sample{Verdict: v1alpha1.CheckFailed, Value: "3"}, true},
		// Failures are counted in status, so that a restart forgives none.
		{analysis.Sample{Verdict: v1alpha1.CheckFailed, Value: "3"}, true},
	} {
		next := tally.Add(analysis.Key{}, c.sample, now.Add(time.Duration(i)*time.Minute))
		if analysis.IsNews(tally.CheckStatus, next.CheckStatus) != c.news {
			t.Errorf("sample %d: from %+v to %+v", i, tally, next)
		}
		tally = next
	}
}

func TestTheEndOfASoakGetsASampleOfItsOwn(t *testing.T) {
	now := time.Unix(1e9, 0)
	request := analysis.Request{Key: analysis.Key{Interval: time.Minute}, Final: now.Add(90 * time.Second)}
	for last, want := range map[int]int{0: 60, 60: 90, 90: 150} {
		if got := request.Due(analysis.Tally{At: now.Add(time.Duration(last) * time.Second)}).Sub(now); got != time.Duration(want)*time.Second {
			t.Errorf("after a sample at %d s, the next is at %s", last, got)
		}
	}
}
