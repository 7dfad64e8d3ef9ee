// Package release renders one chart for one member. It gives the chart what the member's record says it had
// before, asks the member only for what is new, and writes nothing.
package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Renderer renders the charts of one Bundle for one member.
type Renderer struct {
	Runner  *sandbox.Runner
	Turn    sandbox.Turn
	Cluster *member.Cluster
	// User is who to impersonate in the member, if anybody.
	User string
	// Revision is that of the Bundle, and RolledBack true if a rollback made it.
	Revision   int64
	RolledBack bool
	// Outdated is true if the revision is not the latest, or has come back from a backup.
	Outdated bool
	// Adopts is true if the Bundle may take over objects that exist.
	Adopts bool
	// Recovered is true if the record stands in for a lost one, so that the member may have any chart already.
	Recovered bool
	// KeepDraws and NewDraws are as in an assignment.
	KeepDraws, NewDraws bool
	// KubernetesVersion is the one that the member was last seen to have, or "".
	KubernetesVersion string
	// Now says which certificates are due.
	Now time.Time
}

// Release is a chart as it is to be in a member.
type Release struct {
	Name      string
	Documents []chart.Document
	// Shown are the documents with stand-ins for all that is secret. It is nil if the chart does not render with those.
	Shown []chart.Document
	// SawSecrets is true if the chart was given valuesFrom, or looked up data that must not be shown.
	SawSecrets bool
	// Values are what the chart was given, with stand-ins for valuesFrom, and Defaults what a packed chart brings.
	// A status must not quote their strings.
	Values, Defaults json.RawMessage
	// Notes is the chart's NOTES.txt, from the render with stand-ins.
	Notes string
	// State must be in the member's record before any of the documents is applied.
	State record.Chart
	// FromHelm is true if the release takes over from one that Helm made.
	FromHelm bool
	// Remark is what to say of a member that is Ready all the same. It may be empty.
	Remark Remark
	// Renewed has a sentence on each certificate that this render has renewed. They are true once State is stored.
	Renewed []string
	// RenewAt, unless zero, is when a certificate is due, so that the chart must be rendered again.
	RenewAt time.Time
}

// Remark is something that a member's status is to say, and that needs no action at once.
type Remark struct{ Reason, Message string }

// Refusal is why a chart cannot be delivered until somebody acts.
type Refusal struct {
	State           v1alpha1.ClusterState
	Reason, Message string
}

// Error returns the message.
func (r *Refusal) Error() string { return r.Message }

func failed(format string, arguments ...any) error {
	return &Refusal{v1alpha1.StateFailed, v1alpha1.ReasonRenderFailed, fmt.Sprintf(format, arguments...)}
}

// Render returns the release that an input leads to from an earlier state.
// An error that is no *Refusal may pass by itself.
// No error quotes a secret value.
func (r *Renderer) Render(ctx context.Context, in *template.ChartInput, was record.Chart) (*Release, error) {
	release := &Release{Name: in.Spec.Name, Values: in.StandInValues}
	if err := r.advance(ctx, in, was, release); err != nil {
		return nil, err
	}
	state := &release.State
	rendering := &rendering{Renderer: r, in: in, was: was, release: release, request: &chart.Request{
		Name: in.Spec.Name, Namespace: in.Namespace, Revision: state.Number, Upgrade: state.Event != record.Install,
		Values: in.Values, Integers: in.Integers, Capabilities: state.Capabilities, Packed: len(in.Spec.Archive) > 0,
		SkipSchemaValidation: in.Spec.SkipSchemaValidation, SkipCRDs: in.Spec.SkipCRDs,
		Draws: state.Draws, Originals: state.Draws.Originals(), Reseed: state.Reseed,
	}}
	if err := rendering.render(ctx); err != nil {
		return nil, err
	}
	if rendering.isReseeded() && reusesDraws(rendering.output) {
		// The chart has had this text before. Records of the second release tell that only by their draws.
		return r.Render(ctx, in, was.Retire(state.Reseed))
	}
	steps := []func(context.Context) error{
		rendering.settleDraws, rendering.renewCertificates, rendering.markSetOnce, rendering.remarkOnCapabilities,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	var err error
	if release.FromHelm || r.Recovered && !was.Present() {
		state.Aliases, err = r.aliases(ctx, in, release.Documents)
	}
	return release, err
}

// reusesDraws reports whether a render has used anything that the chart drew earlier.
func reusesDraws(output *chart.Output) bool {
	return slices.ContainsFunc(output.Calls, func(call chart.Call) bool { return !call.Fresh })
}

// advance gives a release its state, with the member's capabilities as they are now if the input is new.
func (r *Renderer) advance(
	ctx context.Context, in *template.ChartInput, was record.Chart, release *Release,
) (err error) {
	move := record.Move{
		Namespace: in.Namespace, Declared: in.Declared, Input: in.Digest(),
		Revision: r.Revision, RolledBack: r.RolledBack,
	}
	if r.Turn.Owner.Namespaced() && r.Cluster.Reserved(in.Namespace) {
		return &Refusal{
			v1alpha1.StateFailed, v1alpha1.ReasonOutsideNamespace,
			"the namespace is reserved in this member; only a ClusterBundle can deliver to it",
		}
	}
	recovers := r.Recovered && was.Event == ""
	if !recovers && was.IsNew(move) && (was.Input != move.Input || !was.Present()) {
		move.HelmRevision, err = r.helmRevision(ctx, in)
		if err != nil {
			return err
		}
	}
	release.FromHelm = move.HelmRevision > 0
	if release.FromHelm && !r.Adopts {
		return &Refusal{v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists, fmt.Sprintf(
			"Helm has a release of this name in namespace %s; "+
				"to take it over, set spec.adoption to IfIdentical or Always", in.Namespace)}
	}
	if recovers {
		// The chart has been installed before, as one of Helm's has.
		move.HelmRevision = 1
	}
	goingBack := r.RolledBack || r.Outdated && r.Revision < was.Revision
	release.State = was.WithReseed(in.Spec.Reseed, goingBack).Advance(move)
	if release.State.Input != was.Input || release.State.Number != was.Number || !was.Present() {
		release.State.Capabilities, err = r.Cluster.Capabilities(ctx, was.Capabilities)
	}
	return err
}

// Generic returns what renders charts for no member in particular, with stand-ins.
// Its error is a *Refusal if it is the fault of a chart.
func Generic(run *sandbox.Runner, turn sandbox.Turn) template.ChartRenderer {
	return func(ctx context.Context, in *template.ChartInput) (documents, shown []chart.Document, _ error) {
		output, err := run.Render(ctx, turn, in.Archive, &chart.Request{
			Name: in.Spec.Name, Namespace: in.Namespace, Revision: 1, Packed: len(in.Spec.Archive) > 0,
			Values: in.StandInValues, Integers: in.Integers, SkipCRDs: in.Spec.SkipCRDs, StandIn: true,
			// Values that only memberValues or an expression make right must not fail the schema here.
			SkipSchemaValidation: true,
		})
		if err == nil && output.Failure != nil {
			const needed = "spec.replicas needs a render without memberValues and lookup, which fails: %s"
			err = failed(needed, output.Failure.Message)
		}
		if err != nil {
			return nil, nil, About(in.Spec.Name, err)
		}
		return output.Documents, output.Documents, nil
	}
}

// About returns an error that names the chart.
func About(name string, err error) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return &Refusal{refusal.State, refusal.Reason, "chart " + name + ": " + refusal.Message}
	}
	return fmt.Errorf("chart %s: %w", name, err)
}
