package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// A template can put a secret anywhere, in any form, and can fail at a line that depends on it.
// So the chart is rendered a second time, with stand-ins for all that is secret. Every text that is shown comes
// from that render.

// Withheld ends the message about a failure that the render with stand-ins does not have.
const Withheld = "the cause is withheld, " +
	"because it depends on a random value, valuesFrom or something that was looked up"

// renderDiscreetly renders a chart, and gives the release its documents and its answers. No error quotes a secret.
// It returns the output of the real render, with the release's documents.
func (r *Renderer) renderDiscreetly(
	ctx context.Context, in *template.ChartInput, request *chart.Request, release *Release,
) (*chart.Output, error) {
	answers := map[string]json.RawMessage{}
	maps.Copy(answers, release.State.Answers)
	ask := func(q chart.Question) (json.RawMessage, error) { return r.lookup(ctx, in, q) }
	actual, err := r.renderWithAnswers(ctx, in, request, answers, ask)
	failedLookup, isLookup := errors.AsType[lookupError](err)
	if err != nil && !isLookup {
		return nil, err
	}

	standIns := r.standInsFor(answers)
	release.SawSecrets = !bytes.Equal(in.Values, in.StandInValues) || !maps.EqualFunc(answers, standIns, sameJSON)
	hasStandIns := release.SawSecrets || len(actual.Calls) > 0
	if isLookup && hasStandIns {
		return nil, r.explainLookup(ctx, in, request, standIns, failedLookup.error)
	}
	if isLookup {
		return nil, failedLookup.error
	}
	shown := actual
	if hasStandIns {
		shown, err = r.renderShown(ctx, in, request, standIns)
		if err != nil {
			return nil, err
		}
	}
	if actual.Failure != nil {
		return nil, failed("%s", describeFailure(actual.Failure, shown.Failure, release.SawSecrets))
	}

	marked := *actual
	marked.Documents, err = r.mark(ctx, in, request, actual, shown)
	if err != nil {
		return nil, err
	}
	if err := r.checkKinds(ctx, marked.Documents); err != nil {
		return nil, err
	}
	release.Documents, release.Shown, release.State.Answers = marked.Documents, shown.Documents, answers
	release.Defaults = actual.Defaults
	release.Notes = shown.Notes
	return &marked, nil
}

func sameJSON(a, b json.RawMessage) bool { return bytes.Equal(a, b) }

// renderShown renders with stand-ins. That render gets an answer to each of its own questions.
// If it had only those of the real render, it could tell which they were.
func (r *Renderer) renderShown(
	ctx context.Context, in *template.ChartInput, request *chart.Request, answers map[string]json.RawMessage,
) (*chart.Output, error) {
	output, err := r.renderWithAnswers(ctx, in, withStandIns(*request, in), answers,
		func(q chart.Question) (json.RawMessage, error) {
			answer, err := r.lookup(ctx, in, q)
			if isRefusal(err) {
				// A stand-in is no namespace in which the chart may look.
				return nothing, nil
			}
			return r.standInFor(q.Key(), answer), err
		})
	if isRefusal(err) {
		return &chart.Output{Failure: &chart.Failure{Message: err.Error()}}, nil
	}
	return output, err
}

// explainLookup returns what may be said of a lookup that failed. Any of its arguments may be made of a secret.
func (r *Renderer) explainLookup(
	ctx context.Context, in *template.ChartInput, request *chart.Request,
	answers map[string]json.RawMessage, cause error,
) error {
	_, err := r.renderWithAnswers(ctx, in, withStandIns(*request, in), answers,
		func(q chart.Question) (json.RawMessage, error) {
			answer, err := r.lookup(ctx, in, q)
			return r.standInFor(q.Key(), answer), err
		})
	if err != nil {
		return err
	}
	return withhold(cause, "a lookup fails; "+Withheld)
}

// describeFailure returns what may be said of the failure of a real render, given that of the one with stand-ins.
// It does not tell whether the two failed in the same place, which could depend on a secret.
func describeFailure(actual, shown *chart.Failure, sawSecrets bool) string {
	switch {
	case shown != nil && sawSecrets:
		return "with stand-ins for its secrets: " + shown.Message
	case shown != nil:
		return shown.Message
	case actual.Message == actual.Place:
		// A limit was exceeded. The name of the template comes before the last colon.
		return strings.TrimSpace(actual.Message[strings.LastIndex(actual.Message, ":")+1:])
	case actual.Place == chart.SchemaFile:
		return "its values do not fit " + chart.SchemaFile + "; " + Withheld
	}
	return "it fails to render; " + Withheld
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*Refusal](err)
	return is
}

// withhold returns an error of the same sort as the cause, with another message.
func withhold(cause error, message string) error {
	if refusal, is := errors.AsType[*Refusal](cause); is {
		return &Refusal{refusal.State, refusal.Reason, message}
	}
	return errors.New(message)
}

// quotes reports whether a message holds a key or a name that the chart has made from something secret.
func quotes(message string, documents []chart.Document) bool {
	return slices.ContainsFunc(documents, func(document chart.Document) bool {
		return slices.ContainsFunc(document.Origin.SecretTexts, func(text string) bool {
			return strings.Contains(message, text)
		})
	})
}
