package apply

import (
	"cmp"
	"context"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ledger reads and writes the Bundle's record in the member, above all its account of what has run.
type ledger struct {
	*scope
	// inStatus has the Jobs with a TTL that the Bundle's status lists. The record lacks them after an upgrade.
	inStatus record.Ledger
}

func (l *ledger) update(ctx context.Context, change func(*record.Record)) error {
	return l.Record.Update(ctx, l.mayWrite, change)
}

func (l *ledger) find(key record.RunKey) (record.Run, bool) { return l.Record.Get().Ledger.Find(key) }

// open writes the record that goes with the rendering. A sync that may not write goes on without that.
func (l *ledger) open(ctx context.Context) error {
	err := l.flush(ctx)
	if err == nil {
		err = l.forgetOutdated(ctx)
	}
	if halted(err) {
		return nil
	}
	return err
}

// flush puts a lost record back, writes what the rendering has proposed, and tells of what that makes true.
func (l *ledger) flush(ctx context.Context) error {
	if loss := l.Record.Loss(); loss != "" {
		if err := l.Record.PutBack(ctx, l.mayWrite); err != nil {
			return err
		}
		id := prepare.RecordID(l.cluster, l.Owner)
		l.warn("RecordRestored", id, "the Bundle's record "+string(loss)+", and is put back")
	}
	wrote, err := l.Record.Flush(ctx, l.mayWrite)
	if !wrote {
		return err
	}
	for _, chart := range l.Charts {
		if l.Held.HasChart(chart.Name) {
			continue
		}
		if chart.FromHelm {
			l.announceAdoption(chart)
		}
		for _, text := range chart.Renewed {
			metrics.CertificatesRenewed.Inc()
			text = message.Shorten("chart " + chart.Name + ": " + text)
			l.addEvent(assignment.Event{Reason: "CertificateRenewed", Message: text})
		}
	}
	return nil
}

// forgetOutdated drops the Jobs with a TTL that no rollback has to know of. A removal drops them all at once,
// because it may be called off before it closes the record.
func (l *ledger) forgetOutdated(ctx context.Context) error {
	runs := l.Record.Get().Ledger
	// A Job that a held change has altered or dropped is still the one that the member has had.
	if len(runs) == 0 || l.Held != nil {
		return nil
	}
	outdated := runs.Outdated(l.Objects)
	if l.Remove {
		outdated = runs.Expiring()
	}
	return l.forget(ctx, outdated...)
}

func (l *ledger) forget(ctx context.Context, keys ...record.RunKey) error {
	if len(keys) == 0 {
		return nil
	}
	return l.update(ctx, func(r *record.Record) { r.Ledger.Forget(keys) })
}

// hasRun reports whether a Job is not to be created, because the member has had this very manifest.
// One that runs once must have succeeded for that, and one with a TTL must only have been there.
func (l *ledger) hasRun(t *task) bool {
	found := false
	switch {
	case t.want.Once:
		_, found = l.find(record.OnceKey(t.ID.Namespace, t.want.Hash))
	case t.want.Expires:
		_, found = l.expiringRun(t)
	}
	return found
}

// expiringRun returns the latest that is known of a Job with a TTL, if the member has had it.
func (l *ledger) expiringRun(t *task) (record.Run, bool) {
	key := record.ExpiringKey(t.want)
	if t.hadManifest() {
		if t.memory.examined.health.State == health.Failed {
			return record.Run{Key: key, State: record.Failed}, true
		}
		return record.Run{Key: key, State: record.Started}, true
	}
	recorded, isRecorded := l.find(key)
	reported, isReported := l.inStatus.Find(key)
	// Status is ahead of the record if the Job failed while nothing could be written.
	if !isRecorded || reported.State == record.Failed {
		return reported, isReported
	}
	return recorded, true
}

// mustWithholdTTL reports whether an object is a Job that could remove itself before the ledger has it.
func (l *ledger) mustWithholdTTL(t *task) bool {
	return t.want.Expires && l.Record.Writable() && !l.hasRun(t)
}

// runOf returns the entry that the ledger should have for an assigned object, if it should have one.
func (l *ledger) runOf(t *task) (record.Run, bool) {
	switch {
	case t.want.Once:
		return record.Run{Key: record.OnceKey(t.ID.Namespace, t.want.Hash), State: record.Succeeded}, t.runs()
	case t.awaitsTTL:
		return record.Run{Key: record.ExpiringKey(t.want), State: record.Started}, true
	case t.want.Expires:
		return l.expiringRun(t)
	}
	return record.Run{}, false
}

// isRecorded reports whether the ledger has the entry that runOf returns.
func (l *ledger) isRecorded(t *task) bool {
	run, _ := l.runOf(t)
	recorded, _ := l.find(run.Key)
	return recorded == run
}

// noteRuns adds what is new of some Jobs, in one write.
func (l *ledger) noteRuns(ctx context.Context, jobs []*task) error {
	var news []record.Run
	for _, t := range jobs {
		if !l.isRecorded(t) {
			run, _ := l.runOf(t)
			news = append(news, run)
		}
	}
	return l.note(ctx, news...)
}

func (l *ledger) note(ctx context.Context, runs ...record.Run) error {
	if len(runs) == 0 {
		return nil
	}
	return l.update(ctx, func(r *record.Record) {
		for _, run := range runs {
			r.Ledger.Note(run)
		}
	})
}

// noteDeletion is called before an object is deleted. If that is a Job, it may have succeeded while nobody was
// looking, and a rollback must not run it again. One that is cut short has not run.
func (l *ledger) noteDeletion(ctx context.Context, t *task, live *member.Object) error {
	if l.Record == nil || t.ID.GroupKind() != manifest.Job || live.Hook != "" {
		return nil
	}
	expiring := record.ExpiringKeyOf(t.ID.Namespace, live.Hash)
	if _, started := l.find(expiring); started && (live.Running || live.Failed) {
		return l.forget(ctx, expiring)
	}
	released, _ := l.find(record.ReleasedKey(live.UID))
	hash := cmp.Or(live.Hash, released.Hash)
	key := record.OnceKey(t.ID.Namespace, hash)
	_, recorded := l.find(key)
	if hash == "" || recorded {
		return nil
	}
	content, err := l.contentOf(ctx, t, live)
	if err != nil {
		return err
	}
	if !manifest.RunsOnce(content) || health.JudgeRun(manifest.Job, content).State != health.Ready {
		return nil
	}
	return l.note(ctx, record.Run{Key: key, State: record.Succeeded})
}

// noteReleased puts on record that an object stays without its marks. live may be nil.
func noteReleased(r *record.Record, id manifest.ID, live *member.Object) {
	r.Leave(id)
	if id.GroupKind() != manifest.Job || live == nil {
		return
	}
	_, succeeded := r.Ledger.Find(record.OnceKey(id.Namespace, live.Hash))
	if live.Hook == "" && live.Hash != "" && !succeeded {
		r.Ledger.Note(record.Run{Key: record.ReleasedKey(live.UID), State: record.Started, Hash: live.Hash})
	}
}

// hookFailure returns the entry of a hook that has failed with this very manifest, and is to be deleted for that.
func (l *ledger) hookFailure(t *task) (record.Run, bool) {
	run, found := l.find(l.failedHookKey(t))
	return run, found && run.Hash == t.want.Hash
}

func (l *ledger) noteHookFailure(ctx context.Context, t *task, message string) error {
	return l.note(ctx, record.Run{Key: l.failedHookKey(t), State: record.Failed, Hash: t.want.Hash, Message: message})
}

func (l *ledger) failedHookKey(t *task) record.RunKey {
	return record.FailedHookKey(t.hookOf.chart, l.Record.Get().Charts[t.hookOf.chart])
}

// status returns the assigned Jobs with a TTL that the member has had, for status.clusters[].jobs.
func (l *ledger) status(tasks []*task) []v1alpha1.JobRecord {
	var jobs []v1alpha1.JobRecord
	for _, t := range tasks {
		if !t.want.Expires {
			continue
		}
		if run, had := l.expiringRun(t); had {
			jobs = append(jobs, run.Status(l.cluster.ID()))
		}
	}
	return jobs
}
