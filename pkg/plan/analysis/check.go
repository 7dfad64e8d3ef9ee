// Package analysis turns the samples of a stage's checks into verdicts. It reads no clock and talks to no server.
package analysis

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/google/cel-go/cel"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest/expression"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// MaxSeries is the most series that one sample may have.
const MaxSeries = 1000

// Key identifies one check of one member in one rollout. Editing a check changes its key, so it starts afresh.
type Key struct {
	Revision                       int64
	Stage, Member                  string
	Name, Integration, Query, Pass string
	Interval                       time.Duration
}

// KeyOf returns the key of a check.
func KeyOf(revision int64, stage, member string, spec v1alpha1.Check) Key {
	return Key{
		Revision:    revision,
		Stage:       stage,
		Member:      member,
		Name:        spec.Name,
		Integration: spec.Integration,
		Query:       spec.Query,
		Pass:        spec.Pass,
		Interval:    ptr.Deref(spec.Interval, metav1.Duration{Duration: time.Minute}).Duration,
	}
}

// Request asks for a check to be sampled at once, and then at its interval.
type Request struct {
	Key
	// Known is the check's stored status. The first sample is added to it.
	Known v1alpha1.CheckStatus
	// Final is the end of the soak. Unless it is zero, one more sample is taken then.
	Final time.Time
	// Deadline is when a check that still has no verdict fails. Unless it is zero, one more sample is taken then.
	Deadline time.Time
}

// Tally sums up the samples of a check.
type Tally struct {
	v1alpha1.CheckStatus
	// At is when the latest sample was asked for.
	At time.Time
}

// Due returns when the next sample is to be taken.
func (r Request) Due(last Tally) time.Time {
	next := last.At.Add(r.Interval)
	for _, needed := range []time.Time{r.Final, r.Deadline} {
		if last.At.Before(needed) && needed.Before(next) {
			next = needed
		}
	}
	return next
}

// Awaits reports whether a decision is waiting for the sample taken at the given time. Decisions wait for the first
// sample, and for the first one at or after Final or Deadline.
func (r Request) Awaits(last Tally, at time.Time) bool {
	isFirstFrom := func(moment time.Time) bool { return last.At.Before(moment) && !at.Before(moment) }
	return last.At.IsZero() || isFirstFrom(r.Final) || isFirstFrom(r.Deadline)
}

// Sample is the verdict on one answer.
type Sample struct {
	Verdict        v1alpha1.CheckVerdict
	Value, Message string
}

// Unknown returns the sample of a query that gave no answer.
func Unknown(cause error) Sample {
	return Sample{Verdict: v1alpha1.CheckUnknown, Message: message.Shorten(cause.Error())}
}

// Add returns the tally with one more sample.
func (t Tally) Add(key Key, s Sample, at time.Time) Tally {
	if s.Verdict != t.Verdict {
		// Status stores whole seconds. The time is rounded up, so that no wait is cut short.
		t.Since = metav1.NewTime(at.Add(time.Second - 1).Truncate(time.Second))
	}
	if s.Verdict == v1alpha1.CheckFailed {
		t.Failures++
	}
	t.Name = key.Name
	t.Cluster = key.Member
	t.Verdict = s.Verdict
	t.Value = s.Value
	t.Message = s.Message
	t.At = at
	return t
}

// IsNews reports whether the status of a check has changed in anything but its value.
func IsNews(before, after v1alpha1.CheckStatus) bool {
	return before.Verdict != after.Verdict ||
		before.Failures != after.Failures ||
		before.Message != after.Message ||
		!before.Since.Equal(&after.Since)
}

// Series is one value of an answer. Labels is empty for a scalar.
type Series struct {
	Labels string
	Value  float64
}

// The variable is of no fixed type, so that it can be compared with 0 as well as with 0.0.
var language = expression.NewLanguage(expression.Limits{Cost: 1000, Bytes: 4 << 10}, cel.Variable("value", cel.DynType))

// CheckPass returns what is wrong with the expression of a check.
func CheckPass(meter *budget.Meter, pass string) error {
	_, err := passes(meter, pass, 1)
	return err
}

func passes(meter *budget.Meter, pass string, value float64) (bool, error) {
	result, _, err := language.Eval(meter, pass, map[string]any{"value": value})
	if err != nil {
		return false, fmt.Errorf("%w; the only variable is value, a double", err)
	}
	passed, isBool := result.Value().(bool)
	if !isBool {
		return false, errors.New("must yield a bool, as value < 0.01 does")
	}
	return passed, nil
}

// Judge passes an answer only if it has series, and every one is a number that passes. One failing series fails
// the answer, even if others have no verdict.
func Judge(meter *budget.Meter, pass string, answer []Series) Sample {
	switch {
	case len(answer) == 0:
		return Unknown(errors.New("the query finds no data"))
	case len(answer) > MaxSeries:
		return Unknown(fmt.Errorf("the query finds more than %d series; aggregate them", MaxSeries))
	}
	format := func(value float64) string { return strconv.FormatFloat(value, 'g', 6, 64) }
	result := Sample{Verdict: v1alpha1.CheckPassed, Value: format(answer[0].Value)}
	for _, series := range answer {
		of := ""
		if series.Labels != "" {
			of = " of " + series.Labels
		}
		if math.IsNaN(series.Value) {
			result = Unknown(errors.New("the value" + of + " is NaN"))
			continue
		}
		passed, err := passes(meter, pass, series.Value)
		if err != nil {
			result = Unknown(fmt.Errorf("pass: %w", err))
			continue
		}
		if !passed {
			value := format(series.Value)
			text := fmt.Sprintf("the value %s%s does not pass `%s`", value, of, pass)
			return Sample{Verdict: v1alpha1.CheckFailed, Value: value, Message: message.Shorten(text)}
		}
	}
	return result
}
