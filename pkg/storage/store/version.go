package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// Version is the storage version of this release. Raise it in each release that stores something which the one
// before would drop or misread, such as a new field of a spec. Data with no mark is of the first two releases.
const Version = 3

const (
	// versionKey is the mark's key below the prefix.
	versionKey = "storage-version"
	// versionRecheck is how often a running server looks whether a replica of a later release has started.
	versionRecheck = 2 * time.Second
)

// ErrNewerData is why a server cannot work on the data of a later release. It would not see the fields that
// it does not know, and so would delete from the members whatever those fields deliver.
var ErrNewerData = errors.New("the stored data is newer than this server")

// VersionMark is the storage version that is kept with the data.
type VersionMark struct {
	Etcd clientv3.KV
	// Prefix is that of all the server's keys, and ends in a slash.
	Prefix string
}

// Check fails with ErrNewerData if a later release has marked the data. It writes nothing.
func (m VersionMark) Check(ctx context.Context) error {
	_, _, err := m.read(ctx)
	return err
}

// Set marks the data as that of this release, unless Check fails.
func (m VersionMark) Set(ctx context.Context) error {
	key := m.Prefix + versionKey
	for {
		version, writtenAt, err := m.read(ctx)
		if err != nil || version == Version {
			return err
		}
		// A replica of a later release may be marking the data at this moment, and its mark must stand.
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", writtenAt)
		_, err = m.Etcd.Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, strconv.Itoa(Version))).Commit()
		if err != nil {
			return fmt.Errorf("marking the storage version: %w", err)
		}
	}
}

// Keep calls Set again and again. It returns once that fails with ErrNewerData, or ctx has ended.
func (m VersionMark) Keep(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, versionRecheck, false, func(ctx context.Context) (bool, error) {
		err := m.Set(ctx)
		if errors.Is(err, ErrNewerData) {
			return false, err
		}
		if err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot check the storage version")
		}
		return false, nil
	})
}

// read returns the version, and the revision of etcd at which it was written. Both are 0 if there is no mark.
func (m VersionMark) read(ctx context.Context) (version int, writtenAt int64, _ error) {
	key := m.Prefix + versionKey
	stored, err := m.Etcd.Get(ctx, key)
	if err != nil {
		return 0, 0, fmt.Errorf("reading the storage version: %w", err)
	}
	if len(stored.Kvs) == 0 {
		return 0, 0, nil
	}
	mark := stored.Kvs[0]
	version, err = strconv.Atoi(string(mark.Value))
	if err != nil || version > Version {
		return 0, 0, fmt.Errorf("%w: it has storage version %.20q, and this server reads up to %d. "+
			"Run the later release again, "+
			"or start this one on empty storage and restore a backup from before the upgrade",
			ErrNewerData, mark.Value, Version)
	}
	return version, mark.ModRevision, nil
}
