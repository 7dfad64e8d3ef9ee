package archive

import (
	"errors"
	"os"
	"path/filepath"
)

// Save writes the backup to a file that only its owner can read. The path holds
// either what it held before or the whole backup, whenever the process ends.
func Save(path string, backup *Backup) (err error) {
	folder := filepath.Dir(path)
	// CreateTemp sets mode 0600.
	temporary, err := os.CreateTemp(folder, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(temporary.Name())
		}
	}()
	writeErr := Encode(temporary, backup)
	syncErr := temporary.Sync()
	closeErr := temporary.Close()
	if err := errors.Join(writeErr, syncErr, closeErr); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), path); err != nil {
		return err
	}
	// Not every file system can sync a folder, and the backup is whole either way.
	if directory, err := os.Open(folder); err == nil {
		_ = directory.Sync()
		_ = directory.Close()
	}
	return nil
}
