package etcd

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func TestAFolderOfAnotherUserIsNotCalledDamaged(t *testing.T) {
	const nobody = 65534
	for _, closed := range []string{".", "lock", "etcd", "etcd/member/wal", "etcd/member/snap/db"} {
		t.Run(closed, func(t *testing.T) {
			dir := t.TempDir()
			mustStartEtcd(t, dir).Stop()
			asRoot := os.Geteuid() == 0
			if asRoot {
				must(t, os.Chmod(filepath.Dir(dir), 0o755))
				must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
					return os.Chown(path, nobody, nobody)
				}))
			}
			must(t, os.Chmod(filepath.Join(dir, closed), 0))
			defer func() { must(t, os.Chmod(filepath.Join(dir, closed), 0o700)) }()
			if asRoot {
				// Root may open anything, so this one thread opens files as somebody else.
				runtime.LockOSThread()
				must(t, syscall.Setfsuid(nobody))
				defer func() { must(t, syscall.Setfsuid(0)) }()
			}
			_, err := Start(t.Context(), optionsFor(t, dir))
			if err == nil || !strings.Contains(err.Error(), "chown -R") || strings.Contains(err.Error(), "damaged") {
				t.Errorf("got %v, want the advice to change the owner", err)
			}
		})
	}
}
