package apply

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// No Job gets its TTL before the ledger has it, so none can vanish unrecorded, whenever the hub dies.
// A Job that runs once has no TTL in its manifest's body, and gets it by a patch when it has succeeded. Any other
// Job with a TTL is first applied without it, under the hash of that manifest. After a crash it then simply looks
// like an object that has yet to be updated.

// carryOutWithoutTTL is carryOut for a Job with a TTL that the ledger lacks. recordJobs does the rest.
func (d *deliverer) carryOutWithoutTTL(ctx context.Context, t *task, live *member.Object, r ruling) (outcome, error) {
	whole := t.want
	lasting, err := whole.WithoutTTL(d.marks())
	if err != nil {
		return outcome{}, err
	}
	if r.Action == verdict.Update && live.Hash == lasting.Hash {
		// An earlier sync has come this far.
		t.awaitsTTL = true
		return outcome{}, nil
	}
	if last := t.memory.failed; last != nil && last.hash == whole.Hash {
		// The failure was that of this manifest, whose dry runs need not be repeated.
		last.hash = lasting.Hash
	}
	t.want = lasting
	result, err := d.carryOut(ctx, t, live, r)
	t.want = whole
	t.awaitsTTL = t.wrote
	return result, err
}

// recordJobs puts the Jobs of a step in the ledger, before anything goes ahead because they have run.
// It then gives them their TTL.
func (d *deliverer) recordJobs(ctx context.Context, tasks []*task) {
	if !d.Record.Writable() {
		return
	}
	jobs := filter(tasks, func(t *task) bool {
		_, ran := d.ledger.runOf(t)
		return ran && !t.held
	})
	err := d.ledger.noteRuns(ctx, jobs)
	d.each(jobs, func(t *task) {
		// A Job that has its TTL already waits for nothing, and status remembers it until writing is allowed.
		canBeRecordedLater := t.want.Expires && !t.awaitsTTL && halted(err)
		switch {
		case canBeRecordedLater:
		case err != nil && !d.ledger.isRecorded(t):
			t.outcome = outcomeOfError(t.ID, err)
		case t.awaitsTTL:
			d.attempt(ctx, t, d.deliver)
		case t.want.TTL != nil && d.Halt == "":
			d.letSucceededJobExpire(ctx, t)
		}
	})
}

func (d *deliverer) letSucceededJobExpire(ctx context.Context, t *task) {
	live := d.cluster.Lookup(t.ID)
	if live == nil || live.Terminating {
		return
	}
	if err := d.writer.letExpire(ctx, t, live); err != nil {
		t.outcome = outcomeOfError(t.ID, err)
	}
}

// replaceJob takes away a Job whose manifest is not the one that is to run, and creates that unless it has run.
func (d *deliverer) replaceJob(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if err := d.ledger.noteDeletion(ctx, t, live); err != nil {
		return outcome{}, err
	}
	if !d.ledger.hasRun(t) {
		return d.writer.recreate(ctx, t, live, "to run its new manifest")
	}
	t.memory.Hash = ""
	_, err := d.writer.delete(ctx, t, live)
	return outcome{}, err
}

// expire returns the outcome of a Job that has removed itself. If live is set, that last state says how it ended.
func (d *deliverer) expire(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if live != nil {
		if err := d.examiner.examine(ctx, t, live); err != nil {
			return outcome{}, err
		}
	}
	if run, _ := d.ledger.expiringRun(t); run.State == record.Failed {
		return failed(v1alpha1.ReasonUnhealthy,
			"the Job failed and removed itself; change its manifest to run it again"), nil
	}
	return outcome{}, nil
}
