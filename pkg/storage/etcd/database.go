package etcd

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/schema"
)

// copyBatch is how many bytes are copied in one transaction, and so held in memory.
const copyBatch = 16 << 20

// database is what etcd's database file holds.
type database struct {
	// index is the last entry of the write-ahead log that has been applied to it.
	index uint64
	// live is the size of its keys and values.
	live int64
}

func openToRead(file string) (*bolt.DB, error) {
	return bolt.Open(file, 0o600, &bolt.Options{ReadOnly: true, Timeout: time.Second})
}

// readDatabase goes through all keys to find damage. bbolt panics on a damaged page, and reading past the end of a
// file that was cut short is a memory fault. Both are turned into errors.
func readDatabase(file string) (d database, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a page cannot be read (%v)", cause)
		}
	}()
	info, err := os.Stat(file)
	if err != nil {
		return d, err
	}
	db, err := openToRead(file)
	if err != nil {
		return d, err
	}
	defer db.Close()
	err = db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("it is cut short at %d of %d bytes", info.Size(), tx.Size())
		}
		meta := tx.Bucket(schema.Meta.Name())
		if meta != nil && len(meta.Get(schema.MetaConsistentIndexKeyName)) == 8 {
			d.index = binary.BigEndian.Uint64(meta.Get(schema.MetaConsistentIndexKeyName))
		}
		return tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error {
			var last []byte
			return bucket.ForEach(func(key, value []byte) error {
				if bytes.Compare(last, key) >= 0 {
					return errors.New("its keys are out of order")
				}
				last = key
				d.live += int64(len(key) + len(value))
				return nil
			})
		})
	})
	return d, err
}

// shrinkDatabase replaces a database with a copy that has no free pages. Unlike etcd's own
// defragmentation, which commits every 10,000 keys, it goes by bytes.
func shrinkDatabase(file string) error {
	source, err := openToRead(file)
	if err != nil {
		return err
	}
	defer source.Close()
	// etcd removes a file of this name if a crash has left one.
	copied := file + ".tmp.shrunk"
	if err := os.RemoveAll(copied); err != nil {
		return err
	}
	target, err := bolt.Open(copied, 0o600, &bolt.Options{NoSync: true, NoFreelistSync: true})
	if err != nil {
		return err
	}
	err = errors.Join(bolt.Compact(target, source, copyBatch), target.Sync(), target.Close())
	if err == nil {
		err = os.Rename(copied, file)
	}
	if err != nil {
		return errors.Join(err, os.Remove(copied))
	}
	// The folder is synced because a crash that lost the rename would lose all later writes with it.
	folder, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
