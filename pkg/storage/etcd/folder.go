package etcd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"k8s.io/klog/v2"
)

// folderError says why the server cannot use its folder and, if it lacks the right, how to give it that.
func folderError(dir string, cause error) error {
	if !errors.Is(cause, fs.ErrPermission) {
		return fmt.Errorf("--data-dir: %w", cause)
	}
	user := os.Geteuid()
	group := os.Getegid()
	return fmt.Errorf("--data-dir: %w. The server runs as user %d, who must own the folder and all that is in it. "+
		"Run `chown -R %d:%d %s`, or the same on the volume's folder on its node: Kubernetes does not do that "+
		"for hostPath and most NFS volumes", cause, user, user, group, dir)
}

// damagedError says why etcd cannot start on a folder, and what to do.
func damagedError(dir string, cause error) error {
	if errors.Is(cause, fs.ErrPermission) {
		// The data may well be sound, and nobody is to move it aside for this.
		return folderError(dir, cause)
	}
	return fmt.Errorf("the data in %s is damaged: %w. The members keep what they have. "+
		"Put back a copy of the whole folder, or move %s aside, "+
		"start again and run `flotilla restore` or apply your Bundles again; see docs/how-to/recover-the-hub.md",
		dir, cause, filepath.Join(dir, etcdFolder))
}

// prepare finds the damage on which etcd would hang or panic, or start with less than it had.
// It changes nothing in a damaged folder. In a sound one, it skips the applied part of the log and shrinks the
// database, which etcd could not do in bounded memory.
func prepare(dir string) error {
	etcdDir := filepath.Join(dir, etcdFolder)
	databaseFile := datadir.ToBackendFileName(etcdDir)
	logDir := datadir.ToWALDir(etcdDir)
	info, err := os.Stat(databaseFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return folderError(dir, err)
	}
	// wal.Exist takes a folder that it cannot read for an empty one.
	if _, err := os.ReadDir(logDir); errors.Is(err, fs.ErrPermission) {
		return folderError(dir, err)
	}
	hasLog := wal.Exist(logDir)
	if err != nil || info.Size() == 0 {
		if hasLog {
			return damagedError(dir, fmt.Errorf("the database %s is missing or empty", databaseFile))
		}
		return nil
	}
	database, err := readDatabase(databaseFile)
	if err != nil {
		return damagedError(dir, fmt.Errorf("the database %s: %w", databaseFile, err))
	}
	if !hasLog {
		// A first start that was cut short leaves a database to which nothing has been applied.
		if database.index > 0 {
			return damagedError(dir, fmt.Errorf("the write-ahead log in %s is missing", logDir))
		}
		return nil
	}
	log, err := readLog(logDir, database.index)
	if err == nil && log.last < database.index {
		err = fmt.Errorf("it ends at entry %d, and the database has %d", log.last, database.index)
	}
	if err != nil {
		return damagedError(dir, fmt.Errorf("the write-ahead log in %s: %w", logDir, err))
	}
	if log.snapshot > database.index {
		return damagedError(dir, fmt.Errorf("the database %s ends at entry %d, and the write-ahead log begins at %d",
			databaseFile, database.index, log.snapshot))
	}

	// A failure of the next two steps is only logged. Without them etcd still works, in more memory or space.
	if err := log.skipApplied(logDir); err != nil {
		klog.ErrorS(err, "Cannot mark what has been applied of the write-ahead log")
	}
	if info.Size()-database.live > max(database.live, 2*minWaste) {
		if err := shrinkDatabase(databaseFile); err != nil {
			klog.ErrorS(err, "Cannot shrink the database")
		}
	}
	return nil
}
