package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
)

// runsToEnd reports whether an object is Ready only once it has succeeded.
func runsToEnd(o *manifest.Object) bool {
	kind := o.ID.GroupKind()
	return o.Once || o.Hook() != nil && (kind == manifest.Job || kind == manifest.Pod)
}

// hasRun reports whether a Job that runs once has succeeded in this member with this very manifest.
func (s *syncer) hasRun(t *task) bool {
	return t.want.Once && s.Record.Get().HasRun(t.ID.Namespace, t.want.Hash)
}

func (s *syncer) updateRecord(ctx context.Context, change func(*record.Record)) error {
	return s.Record.Update(ctx, s.mayWrite, change)
}

// mayReplaceJob reports whether a Job that the Bundle may take over is to be replaced instead, because the member refuses to change it.
func mayReplaceJob(t *task, live *member.Object, err error) bool {
	return t.want.Once && immutable(err) && !forbidsDeletion(live.Prune)
}

// replaceJob takes away a Job that has another manifest than the one that is to run once, and creates that unless it has run.
func (s *syncer) replaceJob(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if err := s.noteSuccessOf(ctx, t, live); err != nil {
		return outcome{}, err
	}
	if !s.hasRun(t) {
		return s.recreate(ctx, t, live, "to run its new manifest")
	}
	t.memory.hash = ""
	_, err := s.delete(ctx, t, live)
	return outcome{}, err
}

// noteSuccessOf is called before a Job is deleted. It may have succeeded while nobody was looking, and a rollback must not run it again.
func (s *syncer) noteSuccessOf(ctx context.Context, t *task, live *member.Object) error {
	if s.Record == nil || t.ID.GroupKind() != manifest.Job || live.Hook != "" {
		return nil
	}
	hash := cmp.Or(live.Hash, s.Record.Get().HashOfUnfinished(live.UID))
	if hash == "" || s.Record.Get().HasRun(t.ID.Namespace, hash) {
		return nil
	}
	content, err := s.contentOf(ctx, t, live)
	if err != nil || !manifest.RunsOnce(content) || health.JudgeRun(manifest.Job, content).State != health.Ready {
		return err
	}
	return s.updateRecord(ctx, func(r *record.Record) { r.NoteRun(t.ID.Namespace, hash) })
}

// noteRuns puts on record which Jobs of a step have succeeded, before anything goes ahead because they have.
func (s *syncer) noteRuns(ctx context.Context, tasks []*task) {
	if s.Record == nil {
		return
	}
	succeeded := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !t.want.Once || !t.runs() })
	var err error
	if slices.ContainsFunc(succeeded, func(t *task) bool { return !s.hasRun(t) }) {
		err = s.updateRecord(ctx, func(r *record.Record) {
			for _, t := range succeeded {
				r.NoteRun(t.ID.Namespace, t.want.Hash)
			}
		})
	}
	s.each(succeeded, func(t *task) {
		if !s.hasRun(t) {
			t.outcome = outcomeOfError(t.ID, err)
		} else if live := s.cluster.Lookup(t.ID); t.want.TTL != nil && live != nil && !live.Terminating && t.memory.expiring != live.UID && s.Halt == "" {
			if err := s.letExpire(ctx, t, live, *t.want.TTL); err != nil {
				t.outcome = outcomeOfError(t.ID, err)
			}
		}
	})
}

// letExpire gives a Job the TTL that was kept from it until its success was on record.
func (s *syncer) letExpire(ctx context.Context, t *task, live *member.Object, seconds int64) error {
	whole, err := t.Get(ctx)
	if err == nil && whole != nil && whole.UID == live.UID && !gjson.Get(whole.Raw, "spec.ttlSecondsAfterFinished").Exists() {
		if err = s.mayWrite(); err == nil {
			_, err = t.Merge(ctx, fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"ttlSecondsAfterFinished":%d}}`, live.UID, seconds))
		}
	}
	if err != nil && !member.IsObjectNotFound(err) {
		return err
	}
	t.memory.expiring = live.UID
	return nil
}
