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
	// crowdedPercent is how much of the store may be in use before its history is dropped ahead of the API's own compaction.
	crowdedPercent = 60
	// compactPause is the least time between two compactions of a store that does not grow, so that paged lists can finish.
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
	// revision is that of the last call. Watches have had a second to pass it.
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
	// Once growth is refused, a delete is to make room soon.
	return used > m.usedAfter+size/16 || used > size/100*(quota.FullPercent-10) && now.Sub(m.compactedAt) > compactPause
}

// Space returns how many bytes are in use, and the size of the store: that of its options, or less if the disk has less.
func (e *Etcd) Space() (used, size int64) {
	return e.Server().Backend().SizeInUse(), e.size.Load()
}

func (e *Etcd) measure() {
	size := e.options.Size
	var disk syscall.Statfs_t
	if syscall.Statfs(e.options.Dir, &disk) == nil && disk.Blocks > 0 {
		// A quarter is left for the write-ahead log. etcd does not survive a full disk.
		size = min(size, (e.Server().Backend().Size()+int64(disk.Bavail)*int64(disk.Bsize))/4*3) //nolint:unconvert // The type of Bsize differs by platform.
	}
	e.size.Store(size)
	used, _ := e.Space()
	metrics.StoreUsed.Set(float64(used))
	metrics.StoreSize.Set(float64(size))
}

// maintain keeps history from filling the store, and gives free space back to the disk.
func (e *Etcd) maintain(ctx context.Context, now time.Time) error {
	defer e.measure()
	server, m := e.Server(), &e.maintenance
	if used, size := e.Space(); m.compactionDue(used, size, now) {
		if err := e.compact(ctx, m.revision); err != nil {
			return err
		}
		m.compacted, m.compactedAt, m.usedAfter = m.revision, now, server.Backend().SizeInUse()
	}
	m.revision, m.usedAfter = server.KV().Rev(), min(m.usedAfter, server.Backend().SizeInUse())

	file, used := server.Backend().Size(), server.Backend().SizeInUse()
	if file-used < max(used, minWaste) || used > maxDefragmented || now.Sub(m.defragmentedAt) < defragmentEvery {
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
	if _, err := server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: revision, Physical: true}); err != nil && !errors.Is(err, mvcc.ErrCompacted) {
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
		if _, err := server.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			return fmt.Errorf("clearing the alarm of a full etcd: %w", err)
		}
		klog.InfoS("The embedded etcd was full, and takes deletes again")
	}
	return nil
}
