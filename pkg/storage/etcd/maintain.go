package etcd

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

const (
	maintainEvery = time.Second
	// crowdedPercent is how much of the store may be in use before its history is dropped early, ahead of the
	// API's own compaction.
	crowdedPercent = 60
	// compactPause is the least time between two compactions of a store that does not grow.
	// It lets paged lists finish.
	compactPause = 10 * time.Second

	defragmentEvery = time.Minute
	// minWaste is how much of the database must be unused before it is worth pausing it to defragment.
	minWaste = 64 << 20
	// maxDefragmented bounds the data that is defragmented while etcd runs, which holds all of it in memory twice.
	// A larger database uses its free pages again, and is shrunk at the next start.
	maxDefragmented = 128 << 20
)

// maintenance is what maintain remembers from one call to the next.
type maintenance struct {
	// revision is etcd's revision at the last call. Watches have had a second to pass it.
	revision int64
	// compacted is the revision of the last compaction, and usedAfter what was in use then.
	compacted, usedAfter        int64
	compactedAt, defragmentedAt time.Time
}

// compactionDue reports whether history is to be dropped now. Each status write stores a whole
// Bundle again, so a minute of history can be larger than all that is live.
func (m *maintenance) compactionDue(used, size int64, now time.Time) bool {
	if used < size/100*crowdedPercent || m.revision <= m.compacted {
		return false
	}
	grown := used > m.usedAfter+size/16
	// When the store is so full that growth is about to be refused, a delete has to free its space soon.
	nearlyFull := used > size/100*(quota.FullPercent-10)
	return grown || (nearlyFull && now.Sub(m.compactedAt) > compactPause)
}

// Space returns how many bytes are in use, and the size of the store. That is the size in its options, or less if
// the disk has less.
func (e *Etcd) Space() (used, size int64) {
	return e.Server().Backend().SizeInUse(), e.size.Load()
}

func (e *Etcd) measure() {
	size := e.options.Size
	var disk syscall.Statfs_t
	if syscall.Statfs(e.options.Dir, &disk) == nil && disk.Blocks > 0 {
		free := int64(disk.Bavail) * int64(disk.Bsize) //nolint:unconvert // The type of Bsize differs by platform.
		available := e.Server().Backend().Size() + free
		// A quarter is left for the write-ahead log, because etcd does not survive a full disk.
		size = min(size, available/4*3)
	}
	e.size.Store(size)
	used, _ := e.Space()
	metrics.StoreUsed.Set(float64(used))
	metrics.StoreSize.Set(float64(size))
}

// maintain keeps history from filling the store, and gives free space back to the disk.
func (e *Etcd) maintain(ctx context.Context, now time.Time) error {
	defer e.measure()
	server := e.Server()
	m := &e.maintenance
	if used, size := e.Space(); m.compactionDue(used, size, now) {
		if err := e.compact(ctx, m.revision); err != nil {
			return err
		}
		m.compacted = m.revision
		m.compactedAt = now
		m.usedAfter = server.Backend().SizeInUse()
	}
	m.revision = server.KV().Rev()
	m.usedAfter = min(m.usedAfter, server.Backend().SizeInUse())

	file := server.Backend().Size()
	used := server.Backend().SizeInUse()
	wasteful := file-used >= max(used, minWaste)
	if !wasteful || used > maxDefragmented || now.Sub(m.defragmentedAt) < defragmentEvery {
		return nil
	}
	m.defragmentedAt = now
	if err := server.Defragment(); err != nil {
		return fmt.Errorf("defragmenting: %w", err)
	}
	klog.InfoS("Defragmented the embedded etcd", "bytesBefore", file, "bytesAfter", server.Backend().Size())
	return nil
}

func (e *Etcd) compact(ctx context.Context, revision int64) error {
	server := e.Server()
	_, err := server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: revision, Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return fmt.Errorf("compacting: %w", err)
	}
	// Pages count as free only after later commits.
	for range 3 {
		server.Backend().ForceCommit()
	}
	return nil
}

// clearAlarm ends the refusal of all writes, which an earlier release left behind if its store was full.
func (e *Etcd) clearAlarm(ctx context.Context) error {
	server := e.Server()
	for _, alarm := range server.Alarms() {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if err := e.compact(ctx, server.KV().Rev()); err != nil {
			return err
		}
		request := &etcdserverpb.AlarmRequest{
			Action:   etcdserverpb.AlarmRequest_DEACTIVATE,
			MemberID: alarm.MemberID,
			Alarm:    alarm.Alarm,
		}
		if _, err := server.Alarm(ctx, request); err != nil {
			return fmt.Errorf("clearing the alarm of a full etcd: %w", err)
		}
		klog.InfoS("The embedded etcd was full, and takes deletes again")
	}
	return nil
}
