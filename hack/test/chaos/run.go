// Package chaos throws a seeded random mix of edits and faults at a local fleet, and checks
// the members against a model. The seed fixes the steps; their timing is the machine's.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
)

const (
	// roundLength is after how many faults the fleet is healed and compared with the model.
	roundLength = 20
	// patience is generous, because only a failing run waits for all of it.
	patience = 3 * time.Minute
	manager  = "chaos"
)

// Options shape a run.
type Options struct {
	Seed   uint64
	Faults int
	// Namespace is an empty namespace of the host that every member admits.
	Namespace string
	// Log is given each step as it is taken.
	Log func(format string, arguments ...any)
}

// run is the state of one run. Only the ledger, the audit and the journal are shared with other goroutines.
type run struct {
	fleet *fleet.Fleet
	// api writes the Bundles, and owner is another user, who may therefore approve them for a member.
	api, owner federation.FederationV1alpha1Interface
	namespace  string
	log        func(format string, arguments ...any)
	began      time.Time

	model   *model
	apps    []*app
	ledger  *ledger
	audit   *audit
	journal *fleet.Journal
	// archive is the chart of an app, and hostSecret the content of the Secret that one copies.
	archive, hostSecret string
	// step numbers the faults. Each has a generator of its own, so that no outcome shifts the later draws.
	step int
	rand *rand.Rand
	// serial numbers names and values.
	serial int
	// known are the objects that Bundles have listed or may list, and promoted those that a ClusterBundle has.
	known    []key
	promoted map[key]bool
	// cut has the function that heals each troubled link, stopped the members that are down, and gated the kind of each closed gate.
	cut         map[string]func()
	stopped     map[string]bool
	gated       map[string]string
	stoppedEtcd *fleet.EtcdNode
}

// Run runs the faults against a hub of its own, whose members have proxies and are otherwise idle. It leaves the
// members running, without the run's objects. An error names the seed and the differences.
func Run(ctx context.Context, f *fleet.Fleet, options Options) error {
	r := &run{
		fleet: f, namespace: options.Namespace, log: options.Log, began: time.Now(), apps: newApps(), audit: newAudit(),
		model:    &model{colours: map[string]string{}, bundles: map[string]*bundle{}, foreign: holdings{}},
		promoted: map[key]bool{}, cut: map[string]func(){}, stopped: map[string]bool{}, gated: map[string]string{},
	}
	r.ledger = newLedger(r.model, nil)
	owner, _, err := f.Host.User("owner", "system:masters")
	if err != nil {
		return err
	}
	r.api, r.owner = federation.NewForConfigOrDie(f.Host.Config), federation.NewForConfigOrDie(owner)
	if r.archive, err = chartArchive(); err != nil {
		return err
	}
	if r.journal, err = f.OpenJournal(ctx, r.namespace, r.record); err != nil {
		return err
	}
	defer r.journal.Close()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go r.watchClaims(watching, newApps())

	err = r.play(ctx, options)
	r.audit.with(func() {
		r.log("checked %d writes to members, and %d claims of Ready", r.audit.writes, r.audit.claims)
		if err != nil {
			err = fmt.Errorf("at step %d of SEED=%d FAULTS=%d: %w\n%s", r.step, options.Seed, options.Faults, err, saveHistory(r.audit.history))
		}
	})
	if err != nil {
		// Tidying up after a failure is a courtesy to whoever uses the members next.
		return errors.Join(err, r.dismantle(ctx))
	}
	return nil
}

// saveHistory returns a line that says where the history is.
func saveHistory(history []string) string {
	file, err := os.CreateTemp("", "flotilla-chaos-*.txt")
	if err == nil {
		_, err = file.WriteString(strings.Join(history, "\n"))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return "cannot save the history: " + err.Error()
	}
	return "the whole history is in " + file.Name()
}

func (r *run) play(ctx context.Context, options Options) error {
	r.rand = rand.New(rand.NewPCG(options.Seed, 0))
	if err := r.populate(ctx); err != nil {
		return err
	}
	for r.step < options.Faults {
		if r.step%roundLength == 0 {
			if err := r.settle(ctx); err != nil {
				return err
			}
		}
		r.step++
		r.rand = rand.New(rand.NewPCG(options.Seed, uint64(r.step)))
		if err := r.inject(ctx); err != nil {
			return err
		}
		// The pause varies how far the hub has come when the next fault meets it.
		time.Sleep(time.Duration(pick(r, []int{0, 0, 10, 30, 100, 300})) * time.Millisecond)
	}
	// With the names free, nothing may be left over; with the Bundles gone, only foreign objects.
	for _, phase := range []func(context.Context) error{r.settle, r.clearCollisions, r.settle, r.dismantle, r.settle} {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	return r.evict(ctx, slices.Collect(maps.Keys(r.model.foreign))...)
}

func (r *run) populate(ctx context.Context) error {
	for i, member := range r.fleet.Members {
		if err := r.paint(ctx, member.Name, colours[i%2]); err != nil {
			return err
		}
	}
	for i := range 2 * len(colours) {
		if err := r.create(ctx, colours[i/2], i%2 == 0); err != nil {
			return err
		}
	}
	return errors.Join(r.shipGood(ctx), r.changeHostSecret(ctx))
}

func (r *run) clearCollisions(ctx context.Context) error {
	return r.evict(ctx, slices.SortedFunc(maps.Keys(r.model.collisions()), place.compare)...)
}

// dismantle heals the fleet, deletes every Bundle and takes the run's labels off the members.
func (r *run) dismantle(ctx context.Context) error {
	r.note("delete every Bundle")
	errs := []error{r.healAll(ctx)}
	for _, b := range r.model.bundles {
		errs = append(errs, r.discard(ctx, b))
	}
	r.audit.with(func() { r.audit.over = true })
	for _, a := range r.apps {
		errs = append(errs, persist(ctx, func() error { return r.deleteApp(ctx, a) }))
	}
	r.apps = nil
	for member := range r.model.colours {
		errs = append(errs, r.paint(ctx, member, ""))
	}
	return errors.Join(errs...)
}

func (r *run) round() int { return (r.step + roundLength - 1) / roundLength }

func (r *run) violations() []string { return slices.Concat(r.ledger.verdict(), r.audit.verdict()) }

// settle ends a round: it heals the fleet, approves what is held, and waits until all is as in the model.
func (r *run) settle(ctx context.Context) error {
	if err := errors.Join(r.healAll(ctx), r.mendApps(ctx)); err != nil {
		return err
	}
	var state hubState
	var have holdings
	err := persist(ctx, func() (err error) {
		if len(r.violations()) > 0 {
			return nil
		}
		if state, err = r.readHub(ctx); err != nil {
			return err
		}
		if err := r.approveHeld(ctx, state); err != nil {
			return err
		}
		if err := r.approveRestored(ctx, state); err != nil {
			return err
		}
		if have, err = r.survey(ctx); err != nil {
			return err
		}
		found := slices.Concat(r.model.differences(have), r.model.hubDifferences(r.namespace, state))
		return failure("the fleet differs from the model", append(found, r.appsAtRest(ctx, state)...))
	})
	if err == nil && len(r.violations()) == 0 {
		if have, err = r.survey(ctx); err == nil {
			err = errors.Join(r.journal.CatchUp(ctx), failure("the fleet did not stay at rest", r.model.differences(have)))
		}
	}
	if err = errors.Join(err, failure("a safety rule was broken", r.violations())); err != nil {
		return fmt.Errorf("%w\n%s", err, statuses(state))
	}
	for _, b := range r.model.bundles {
		b.good = maps.Clone(b.delivers())
	}
	r.note("at rest: %d Bundles, %d objects, of which %d foreign", len(r.model.bundles), len(have), len(r.model.foreign))
	r.ledger.beginRound(r.model, have)
	return nil
}

func failure(what string, details []string) error {
	if len(details) == 0 {
		return nil
	}
	return fmt.Errorf("%s:\n  %s", what, strings.Join(details, "\n  "))
}

func statuses(state hubState) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(state.bundles)) {
		status := state.bundles[name].Status
		status.Conditions = nil
		raw, _ := yaml.Marshal(status) // It was decoded a moment ago.
		fmt.Fprintf(&text, "--- status of %s\n%s", name, raw)
	}
	return text.String()
}

func (r *run) note(format string, arguments ...any) {
	line := fmt.Sprintf("%3d %5.1fs  %s", r.step, time.Since(r.began).Seconds(), strings.ReplaceAll(fmt.Sprintf(format, arguments...), r.namespace+"-", ""))
	r.audit.with(func() { r.audit.history = append(r.audit.history, line) })
	r.log("%s", line)
}

// persist repeats a request or a check until it passes. What is invalid will not.
func persist(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := try()
		if err == nil || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || ctx.Err() != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", patience, err)
		}
		time.Sleep(pause)
	}
}
