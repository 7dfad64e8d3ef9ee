package etcd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// maxReplayed is how many bytes of entries etcd may read into memory at its start.
const maxReplayed = 64 << 20

// writeAheadLog is what etcd's log holds.
type writeAheadLog struct {
	member uint64
	// snapshot is the entry after which etcd begins to read, and last the one at which the log ends.
	snapshot, last uint64
	// replayed is the size of the entries after the snapshot.
	replayed int
	// applied and appliedTerm are of the last entry that is both committed and in the database.
	applied, appliedTerm uint64
}

// readLog goes through the log, one record at a time. The database has the entries up to inDatabase.
func readLog(dir string, inDatabase uint64) (log writeAheadLog, err error) {
	names, err := fileutil.ReadDir(dir, fileutil.WithExt(".wal"))
	if err != nil {
		return log, err
	}
	var files []fileutil.FileReader
	for _, name := range names {
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return log, err
		}
		defer file.Close()
		files = append(files, fileutil.NewFileReader(file))
	}
	var (
		record    walpb.Record
		terms     = map[uint64]uint64{}
		snapshots int
	)
	decoder := wal.NewDecoder(files...)
	for err == nil {
		err = decoder.Decode(&record)
		if err != nil {
			break
		}
		switch record.GetType() {
		case wal.CrcType:
			crc := decoder.LastCRC()
			if crc != 0 && record.Validate(crc) != nil {
				err = errors.New("a file is missing from it, or is cut short")
			}
			decoder.UpdateCRC(record.GetCrc())
		case wal.MetadataType:
			var metadata etcdserverpb.Metadata
			err = proto.Unmarshal(record.Data, &metadata)
			log.member = metadata.GetNodeID()
		case wal.SnapshotType:
			var snapshot walpb.Snapshot
			err = proto.Unmarshal(record.Data, &snapshot)
			log.snapshot = snapshot.GetIndex()
			log.last = max(log.last, snapshot.GetIndex())
			log.replayed = 0
			snapshots++
		case wal.EntryType:
			var entry raftpb.Entry
			err = proto.Unmarshal(record.Data, &entry)
			log.last = entry.GetIndex()
			log.replayed += len(record.Data)
			terms[entry.GetIndex()] = entry.GetTerm()
		case wal.StateType:
			var state raftpb.HardState
			err = proto.Unmarshal(record.Data, &state)
			log.applied = min(state.GetCommit(), inDatabase)
		}
	}
	// A crash can tear the last record, which etcd repairs.
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return log, err
	}
	if snapshots == 0 {
		return log, errors.New("its beginning is missing")
	}
	log.appliedTerm = terms[log.applied]
	return log, nil
}

// skipApplied adds a snapshot record for what the database has already, if that is much.
// etcd holds all entries after the last such record in memory, and there can be a thousand of a megabyte each.
func (l writeAheadLog) skipApplied(dir string) error {
	if l.replayed <= maxReplayed || l.applied <= l.snapshot || l.appliedTerm == 0 {
		return nil
	}
	snapshot := &walpb.Snapshot{
		Index:     &l.applied,
		Term:      &l.appliedTerm,
		ConfState: &raftpb.ConfState{Voters: []uint64{l.member}, AutoLeave: new(false)},
	}
	// A log can be written to only once it has been read. Opened here, it keeps only the entries that follow.
	for repaired := false; ; repaired = true {
		log, err := wal.Open(zap.NewNop(), dir, snapshot)
		if err != nil {
			return err
		}
		_, _, _, err = log.ReadAll()
		if err == nil {
			err = log.SaveSnapshot(snapshot)
		}
		err = errors.Join(err, log.Close())
		torn := errors.Is(err, io.ErrUnexpectedEOF)
		if repaired || !torn {
			return err
		}
		if !wal.Repair(zap.NewNop(), dir) {
			return fmt.Errorf("repairing its last record: %w", err)
		}
	}
}
