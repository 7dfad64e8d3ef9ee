// Package analysis says what the samples of a stage's checks come to. It reads no clock and talks to no server.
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

// MaxSeries bounds those of one sample.
const MaxSeries = 1000

// Key is one check of one member in one rollout. A check that is edited has another, and so starts afresh.
type Key struct {
	Revision                       int64
	Stage, Member                  string
	Name, Integration, Query, Pass string
	Interval                       time.Duration
}

// KeyOf returns the key of a check.
func KeyOf(revision int64, stage, member string, spec v1alpha1.Check) Key {
	return Key{
		Revision: revision, Stage: stage, Member: member, Name: spec.Name, Integration: spec.Integration, Query: spec.Query, Pass: spec.Pass,
		Interval: ptr.Deref(spec.Interval, metav1.Duration{Duration: time.Minute}).Duration,
	}
}

// Request asks for a check to be sampled at once, and then at its interval.
type Request struct {
	Key
	// Known is what status has of it, which a first sample adds to.
	Known v1alpha1.CheckStatus
	// Final is the end of the soak, and Deadline is when a lack of a verdict fails. Each, unless zero, needs one more sample.
	Final, Deadline time.Time
}

// Tally is what the samples of a check have come to.
type Tally struct {
	v1alpha1.CheckStatus
	// At is when the latest was asked for.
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

// Awaits reports whether a decision waits for the sample that is taken at some time, after the last.
func (r Request) Awaits(last Tally, at time.Time) bool {
	return last.At.IsZero() || last.At.Before(r.Final) && !at.Before(r.Final) || last.At.Before(r.Deadline) && !at.Before(r.Deadline)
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
		// Status has whole seconds, and no wait is to be cut short.
		t.Since = metav1.NewTime(at.Add(time.Second - 1).Truncate(time.Second))
	}
	if s.Verdict == v1alpha1.CheckFailed {
		t.Failures++
	}
	t.Name, t.Cluster, t.Verdict, t.Value, t.Message, t.At = key.Name, key.Member, s.Verdict, s.Value, s.Message, at
	return t
}

// IsNews reports whether a check stands otherwise than before, in more than its value.
func IsNews(before, after v1alpha1.CheckStatus) bool {
	return before.Verdict != after.Verdict || before.Failures != after.Failures || before.Message != after.Message || !before.Since.Equal(&after.Since)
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

// Judge passes an answer only if it has series, and every one is a number that passes. One that fails decides.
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
		} else if passed, err := passes(meter, pass, series.Value); err != nil {
			result = Unknown(fmt.Errorf("pass: %w", err))
		} else if !passed {
			value := format(series.Value)
			return Sample{v1alpha1.CheckFailed, value, message.Shorten(fmt.Sprintf("the value %s%s does not pass `%s`", value, of, pass))}
		}
	}
	return result
}
