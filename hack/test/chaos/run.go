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
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
	// Steps, if there are any, name the kinds of step to take in turn, in place of drawing them.
	Steps []string
	// Log is given each step as it is taken.
	Log func(format string, arguments ...any)
}

// run is the state of one run. Only the ledger, the audit, the journal and commits are shared with other goroutines.
type run struct {
	fleet   *fleet.Fleet
	members []string
	sources *sourceServers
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

	// step numbers the faults. Each has a generator of its own, so that no outcome shifts the later draws.
	step int
	rand *rand.Rand
	// serial numbers names, values and changes.
	serial int
	// taken counts the steps of each kind.
	taken map[string]int

	// known are the objects that Bundles have listed or may list, and promoted those that a ClusterBundle has.
	known    []key
	promoted map[key]bool
	// hostSecret is the content of the Secret that an app copies.
	hostSecret string

	// commits maps each ID to its *commit. head is the one that the branch has, or had before it was deleted.
	commits sync.Map
	head    *commit
	// rewound is true if the branch has been moved back in this round.
	branchIsGone, rewound bool
	// chart is the highest version, and images has each tag with its digest, the highest last.
	chart  string
	images []string
	// takenImage is the one that staging had when the round began.
	takenImage string
	// inProduction is the last release that a person has asked for. That request may have been lost if it is in doubt.
	inProduction     string
	promotionInDoubt bool
	// everRestored is true once the hub has been restored from a backup.
	everRestored bool

	records map[delivery]*recordCopies
	// lostIn has the last round in which each app lost a record.
	// approvesLoss is true of an app that is then to go on without it, and not to get it back.
	lostIn       map[string]int
	approvesLoss map[string]bool

	// cut and troubled have the function that heals each failing link to a member, and each failing repository.
	cut, troubled map[string]func()
	// stopped has the members that are down, and gated the kind of each closed gate.
	stopped     map[string]bool
	gated       map[string]string
	stoppedEtcd *fleet.EtcdNode
}

func newRun(f *fleet.Fleet, options Options) (*run, error) {
	owner, _, err := f.Host.User("owner", "system:masters")
	if err != nil {
		return nil, err
	}
	r := &run{
		fleet: f, namespace: options.Namespace, log: options.Log, began: time.Now(),
		api: federation.NewForConfigOrDie(f.Host.Config), owner: federation.NewForConfigOrDie(owner),
		model: &model{colours: map[string]string{}, bundles: map[string]*bundle{}, foreign: holdings{}},
		taken: map[string]int{}, promoted: map[key]bool{},
		records: map[delivery]*recordCopies{}, lostIn: map[string]int{}, approvesLoss: map[string]bool{},
		cut: map[string]func(){}, troubled: map[string]func(){}, stopped: map[string]bool{}, gated: map[string]string{},
	}
	for _, member := range f.Members {
		r.members = append(r.members, member.Name)
	}
	r.apps = newApps(r.members)
	r.ledger = newLedger(r.model, nil)
	r.audit = newAudit(r.app(stagingApp).members)
	return r, nil
}

// Run runs the faults against a hub of its own, whose three members have proxies and are otherwise idle. It leaves
// the members running, without the run's objects. An error names the seed and the differences.
func Run(ctx context.Context, f *fleet.Fleet, options Options) error {
	r, err := newRun(f, options)
	if err != nil {
		return err
	}
	if r.sources, err = startSources(ctx, f); err != nil {
		return err
	}
	defer r.sources.stop()
	if r.journal, err = f.OpenJournal(ctx, r.namespace, r.record); err != nil {
		return err
	}
	defer r.journal.Close()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go r.watchClaims(watching, newApps(r.members))

	err = r.play(ctx, options)
	r.log("took these steps:%s", counts(r.taken))
	r.audit.with(func() {
		r.log("judged:%s", counts(r.audit.tally))
		if err != nil {
			const format = "at step %d of SEED=%d FAULTS=%d: %w\n%s"
			err = fmt.Errorf(format, r.step, options.Seed, options.Faults, err, saveHistory(r.audit.history))
		}
	})
	if err != nil {
		// Tidying up after a failure is a courtesy to whoever uses the members next, and not worth a long wait.
		tidying, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		return errors.Join(err, r.dismantle(tidying))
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
		var err error
		if len(options.Steps) == 0 {
			err = r.inject(ctx)
		} else {
			err = r.injectNamed(ctx, options.Steps[(r.step-1)%len(options.Steps)])
		}
		if err != nil {
			return err
		}
		// The pause varies how far the hub has come when the next fault meets it.
		time.Sleep(time.Duration(pick(r, []int{0, 0, 10, 30, 100, 300})) * time.Millisecond)
	}
	// With the names free, nothing may be left over; with the Bundles gone, only foreign objects.
	for _, phase := range []step{r.settle, r.clearCollisions, r.settle, r.dismantle, r.settle} {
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
	first := firstCommit(newValue("v", r.next()))
	for _, folder := range slices.Repeat(folders, 2) {
		r.addFile(first, folder)
	}
	return errors.Join(
		r.shipGood(ctx), r.changeHostSecret(ctx), r.label(ctx, r.app(overflowApp).holder, labelHome, "true"),
		r.offerSources(ctx), r.push(ctx, first), r.publishImage(ctx), r.publishChart(ctx),
	)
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
	errs = append(errs, persist(ctx, func() (err error) {
		for _, a := range r.apps {
			err = errors.Join(err, r.deleteApp(ctx, a))
		}
		return err
	}))
	r.apps = nil
	for member := range r.model.colours {
		errs = append(errs, r.paint(ctx, member, ""))
	}
	return errors.Join(errs...)
}

func (r *run) round() int { return (r.step + roundLength - 1) / roundLength }

func (r *run) note(format string, arguments ...any) {
	text := strings.ReplaceAll(fmt.Sprintf(format, arguments...), r.namespace+"-", "")
	line := fmt.Sprintf("%3d %5.1fs  %s", r.step, time.Since(r.began).Seconds(), text)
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
