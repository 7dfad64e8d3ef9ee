package record

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Ledger says what has run in a member, the oldest first: hooks, Jobs with `run: Once`, and Jobs with a TTL.
// All of those can be gone from the member without being due again. The worker therefore gives none of them its
// TTL, and deletes none, before the ledger has it.
type Ledger []Run

// Run is one entry of a ledger.
type Run struct {
	Key   RunKey   `json:"key"`
	State RunState `json:"state"`
	// Hash is that of the manifest, where the key does not stand for one.
	Hash string `json:"hash,omitempty"`
	// Message says why a hook failed.
	Message string `json:"message,omitempty"`
}

// RunState is how far a run is known to have come.
type RunState string

// The states of a run.
const (
	Started   RunState = "started"
	Succeeded RunState = "succeeded"
	Failed    RunState = "failed"
)

// RunKey names a run. How it begins says what has run, and so for how long the ledger keeps it.
type RunKey string

const (
	// A Job that runs once is kept among the latest maxOnce, so that a rollback finds it.
	oncePrefix = "once/"
	maxOnce    = 10_000
	// A released Job is kept among the latest maxReleased.
	releasedPrefix = "released/"
	maxReleased    = 100
	// A Job with a TTL is kept while the Bundle has its manifest in the member, and then among the latest maxExpired.
	expiringPrefix = "ttl/"
	maxExpired     = 1000
	// A hook is kept until its chart leaves the stage that it ran in.
	hookPrefix = "hook/"
)

func (k RunKey) has(prefix string) bool { return strings.HasPrefix(string(k), prefix) }

// OnceKey names the run of a Job with `run: Once`, by its namespace and the hash of its manifest.
func OnceKey(namespace, hash string) RunKey {
	return RunKey(fmt.Sprintf("%s%.10x", oncePrefix, sha256.Sum256([]byte(namespace+" "+hash))))
}

// ReleasedKey names the run of a Job that was released before its success was on record.
// Its marks are gone, so only the entry's Hash says which manifest it runs.
func ReleasedKey(uid string) RunKey { return RunKey(releasedPrefix + uid) }

// ExpiringKey names the run of a Job with a TTL.
func ExpiringKey(job *manifest.Object) RunKey { return ExpiringKeyOf(job.ID.Namespace, job.Hash) }

// ExpiringKeyOf is ExpiringKey for a Job that is known by its namespace and the hash of its manifest.
func ExpiringKeyOf(namespace, hash string) RunKey {
	return RunKey(fmt.Sprintf("%s%.6x", expiringPrefix, sha256.Sum256([]byte(namespace+"\x00"+hash))))
}

// stagePrefix returns how the keys begin of the hooks at the stage that a chart is at.
func stagePrefix(chart string, state Chart) string {
	return fmt.Sprintf("%s%s/%d/%s/", hookPrefix, chart, state.Begun, state.Stage)
}

// FailedHookKey names the run of a hook that failed at the stage that a chart is at, and was deleted for that.
// The entry's Hash says which manifest failed, because another is to be tried.
func FailedHookKey(chart string, state Chart) RunKey {
	return RunKey(stagePrefix(chart, state) + "failure")
}

// Find returns the entry with a key.
func (l Ledger) Find(key RunKey) (Run, bool) {
	for _, run := range l {
		if run.Key == key {
			return run, true
		}
	}
	return Run{}, false
}

// Note adds an entry, or replaces the one that has its key.
func (l *Ledger) Note(run Run) {
	i := slices.IndexFunc(*l, func(earlier Run) bool { return earlier.Key == run.Key })
	if i < 0 {
		*l = append(*l, run)
		return
	}
	(*l)[i] = run
}

func (l *Ledger) drop(unwanted func(RunKey) bool) {
	*l = slices.DeleteFunc(*l, func(run Run) bool { return unwanted(run.Key) })
}

// HooksPassed returns how many hooks need not run again, of those at the stage that a chart is at.
func (l Ledger) HooksPassed(chart string, state Chart) int {
	prefix := stagePrefix(chart, state)
	passed := 0
	for _, run := range l {
		if run.Key.has(prefix) && run.State == Succeeded {
			passed++
		}
	}
	return passed
}

// NoteHooksPassed notes that the first few hooks have passed at the stage that a chart is at.
// A hook is known by its place in the stage, so it does not run again if a Secret changes its manifest.
func (l *Ledger) NoteHooksPassed(chart string, state Chart, count int) {
	prefix := stagePrefix(chart, state)
	// The marks of interrupted events stay, because the hooks that passed in those count at the next edit too.
	l.drop(func(key RunKey) bool { return key.has(prefix) && key != interruptedKey(chart, state) })
	for place := range count {
		*l = append(*l, Run{Key: RunKey(prefix + strconv.Itoa(place)), State: Succeeded})
	}
}

// Outdated returns the keys to forget of the Jobs with a TTL that are not among some objects: of those that have
// failed, which may be tried again when they return, and of the oldest of too many. The others stay for a rollback.
func (l Ledger) Outdated(objects []*manifest.Object) []RunKey {
	listed := map[RunKey]bool{}
	for _, object := range objects {
		if object.Expires {
			listed[ExpiringKey(object)] = true
		}
	}
	var outdated, kept []RunKey
	for _, run := range l {
		switch {
		case !run.Key.has(expiringPrefix) || listed[run.Key]:
		case run.State == Failed:
			outdated = append(outdated, run.Key)
		default:
			kept = append(kept, run.Key)
		}
	}
	return append(outdated, kept[:max(0, len(kept)-maxExpired)]...)
}

// Expiring returns the keys of all Jobs with a TTL.
func (l Ledger) Expiring() (keys []RunKey) {
	for _, run := range l {
		if run.Key.has(expiringPrefix) {
			keys = append(keys, run.Key)
		}
	}
	return keys
}

// Forget drops the entries with some keys.
func (l *Ledger) Forget(keys []RunKey) {
	l.drop(func(key RunKey) bool { return slices.Contains(keys, key) })
}

// trimLedger drops the entries that can no longer matter, and the oldest of those that are too many.
func (r *Record) trimLedger() {
	var stages []string
	for name, state := range r.Charts {
		stages = append(stages, stagePrefix(name, state))
	}
	r.Ledger.drop(func(key RunKey) bool { return key.has(hookPrefix) && !slices.ContainsFunc(stages, key.has) })
	r.Ledger.keepLatest(oncePrefix, maxOnce)
	r.Ledger.keepLatest(releasedPrefix, maxReleased)
}

func (l *Ledger) keepLatest(prefix string, limit int) {
	excess := -limit
	for _, run := range *l {
		if run.Key.has(prefix) {
			excess++
		}
	}
	l.drop(func(key RunKey) bool {
		if excess <= 0 || !key.has(prefix) {
			return false
		}
		excess--
		return true
	})
}

// Status returns the run of a Job with a TTL as status.clusters[].jobs shows it.
func (r Run) Status(clusterID string) v1alpha1.JobRecord {
	return v1alpha1.JobRecord{
		Hash:    strings.TrimPrefix(string(r.Key), expiringPrefix),
		Failed:  r.State == Failed,
		Cluster: clusterDigest(clusterID),
	}
}

func clusterDigest(id string) string { return fmt.Sprintf("%.3x", sha256.Sum256([]byte(id))) }
