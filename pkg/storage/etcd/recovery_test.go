package etcd

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"k8s.io/apimachinery/pkg/util/wait"
)

// put writes so many values of a size, to as many keys as given.
func put(t *testing.T, e *Etcd, count, size, keys int) {
	t.Helper()
	client := v3client.New(e.Server())
	value := strings.Repeat("a", size)
	for i := range count {
		_, err := client.Put(t.Context(), strconv.Itoa(i%keys), value)
		must(t, err)
	}
}

func await(t *testing.T, done func() bool) {
	t.Helper()
	condition := func(context.Context) (bool, error) { return done(), nil }
	must(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, condition))
}

func databaseIn(dir string) string { return datadir.ToBackendFileName(filepath.Join(dir, etcdFolder)) }

func logIn(dir string) string { return datadir.ToWALDir(filepath.Join(dir, etcdFolder)) }

func TestHistoryThatFillsTheStoreIsDroppedAndItsSpaceGivenBack(t *testing.T) {
	t.Parallel()
	options := optionsFor(t, t.TempDir())
	options.Size = 100 << 20
	e, err := Start(t.Context(), options)
	must(t, err)
	defer e.Stop()
	// All of it becomes history at one moment, so it does not matter when a compaction comes.
	const values = minWaste>>20 + 16
	put(t, e, values, 1<<20, values)
	_, err = v3client.New(e.Server()).Delete(t.Context(), "", clientv3.WithPrefix())
	must(t, err)
	await(t, func() bool { return e.Server().Backend().Size() < 32<<20 })
}

func TestAStoreThatIsFullTakesDeletesAndStartsInBoundedMemory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e := mustStartEtcd(t, dir)
	put(t, e, 150, 1<<20, 5)
	_, err := e.Server().Alarm(t.Context(), &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: uint64(e.Server().MemberID()),
		Alarm: etcdserverpb.AlarmType_NOSPACE,
	})
	must(t, err)
	e.Stop()

	must(t, prepare(dir))
	log, err := readLog(logIn(dir), 0)
	if err != nil || log.replayed > maxReplayed {
		t.Errorf("etcd would read %d bytes of its log into memory (%v)", log.replayed, err)
	}
	e = mustStartEtcd(t, dir)
	defer e.Stop()
	client := v3client.New(e.Server())
	// The API deletes in a transaction, and a full etcd refuses those.
	deleted, err := client.Txn(t.Context()).Then(clientv3.OpDelete("0"), clientv3.OpPut("finalizer", "gone")).Commit()
	if err != nil || deleted.Responses[0].GetResponseDeleteRange().Deleted != 1 {
		t.Errorf("got %v, %v", deleted, err)
	}
	if used, _ := e.Space(); used > 16<<20 {
		t.Errorf("%d bytes are in use for five values", used)
	}
}

func TestShrinkingTheDatabaseKeepsWhatItHolds(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e := mustStartEtcd(t, dir)
	put(t, e, 20, 1<<20, 2)
	must(t, e.compact(t.Context(), e.Server().KV().Rev()))
	e.Stop()
	must(t, shrinkDatabase(databaseIn(dir)))
	e = mustStartEtcd(t, dir)
	defer e.Stop()
	got, err := v3client.New(e.Server()).Get(t.Context(), "1")
	size := e.Server().Backend().Size()
	if err != nil || got.Count != 1 || size > 4<<20 {
		t.Errorf("got %d values in %d bytes (%v)", got.Count, size, err)
	}
}

func TestADamagedFolderIsRefusedWithTheCauseAndTheWayBack(t *testing.T) {
	t.Parallel()
	sound := t.TempDir()
	e := mustStartEtcd(t, sound)
	put(t, e, 200, 4<<10, 200)
	e.Stop()
	segment := func(dir string) string {
		files, err := filepath.Glob(filepath.Join(logIn(dir), "*.wal"))
		must(t, err)
		return files[0]
	}
	// Most of a segment is zeros that wait to be written, and would only make the copies slow.
	must(t, os.Truncate(segment(sound), 2<<20))
	overwrite := func(file string, from, length int) error {
		data, err := os.ReadFile(file)
		must(t, err)
		copy(data[from:], strings.Repeat("\xff", length))
		return os.WriteFile(file, data, 0o600)
	}
	for want, damage := range map[string]func(dir string) error{
		"write-ahead log in .* is missing": func(dir string) error { return os.RemoveAll(logIn(dir)) },
		"log in .* is missing":             func(dir string) error { return os.Remove(segment(dir)) },
		"write-ahead log .* ends at entry": func(dir string) error { return os.Truncate(segment(dir), 100_000) },
		"write-ahead log .* beginning":     func(dir string) error { return os.Truncate(segment(dir), 0) },
		"write-ahead log .* crc mismatch":  func(dir string) error { return overwrite(segment(dir), 50_000, 8) },
		"database .* is missing or empty":  func(dir string) error { return os.Remove(databaseIn(dir)) },
		"database .* missing or empty":     func(dir string) error { return os.Truncate(databaseIn(dir), 0) },
		"database .* is cut short":         func(dir string) error { return os.Truncate(databaseIn(dir), 100_000) },
		"database .* too small":            func(dir string) error { return os.Truncate(databaseIn(dir), 5000) },
		"database .* invalid":              func(dir string) error { return overwrite(databaseIn(dir), 0, 8192) },
		"database .* a page cannot be read": func(dir string) error {
			return overwrite(databaseIn(dir), 8192, 500_000)
		},
	} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(sound)))
		must(t, damage(dir))
		e, err := Start(t.Context(), optionsFor(t, dir))
		if err == nil {
			e.Stop()
		}
		if err == nil || !regexp.MustCompile("is damaged: the .*"+want+".*flotilla restore").MatchString(err.Error()) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	mustStartEtcd(t, sound).Stop()
}
