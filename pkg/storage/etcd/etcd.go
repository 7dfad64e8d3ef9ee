// Package etcd runs the etcd inside the server. It checks the data folder, starts etcd on it, and keeps it from
// filling up.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/klog/v2"
)

const (
	// URL only names the embedded etcd. It is never resolved or dialled.
	URL = "http://embedded.invalid:2379"
	// etcdFolder is where etcd's own files are, within the data folder.
	etcdFolder = "etcd"
	// readyTimeout is how long etcd may take to apply its log and elect itself.
	readyTimeout = 2 * time.Minute
)

// Options say where etcd keeps its data, and how much.
type Options struct {
	Dir  string
	Size int64
	// Fail is told if etcd stops by itself.
	Fail func(error)
	// Abort is told of an error after which etcd cannot go on. It must end the process.
	Abort func(error)
}

// Etcd is an etcd that opens no socket: its clients reach it through memory.
type Etcd struct {
	options  Options
	etcd     *embed.Etcd
	listener *bufconn.Listener
	// Stop returns once etcd has stopped.
	Stop func()

	size        atomic.Int64
	maintenance maintenance
}

// streamWorkers is how many goroutines serve etcd's requests. Reusing them saves growing a new stack for each request.
const streamWorkers = 64

// Start starts etcd, and returns once it is ready.
func Start(ctx context.Context, options Options) (*Etcd, error) {
	dir := options.Dir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, folderError(dir, err)
	}
	// etcd itself would wait for ever for the lock on its database.
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("--data-dir %s is in use by another server; several replicas need --etcd-servers", dir)
	}
	if err != nil {
		return nil, folderError(dir, err)
	}
	if err := prepare(dir); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	etcd, err := embed.StartEtcd(etcdConfig(options))
	if errors.Is(err, fs.ErrPermission) {
		return nil, errors.Join(folderError(dir, err), lock.Close())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting etcd in %s: %w", dir, err), lock.Close())
	}

	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	server := v3rpc.Server(etcd.Server, nil, nil, grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}))
	e := &Etcd{options: options, etcd: etcd, listener: bufconn.Listen(64 << 10), Stop: func() {
		cancel()
		server.Stop()
		background.Wait()
		etcd.Close()
		if err := lock.Close(); err != nil {
			klog.ErrorS(err, "Cannot unlock the data folder")
		}
	}}
	select {
	case <-etcd.Server.ReadyNotify():
		err = e.clearAlarm(ctx)
	case <-etcd.Server.StopNotify():
		err = damagedError(dir, errors.New("etcd stopped before it was ready"))
	case <-time.After(readyTimeout):
		err = fmt.Errorf("etcd in %s is not ready after %s. "+
			"If the disk is not just slow, see docs/how-to/recover-the-hub.md on a damaged folder", dir, readyTimeout)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		e.Stop()
		return nil, err
	}
	e.measure()
	background.Go(func() {
		err := server.Serve(e.listener)
		if err != nil && ctx.Err() == nil {
			options.Fail(fmt.Errorf("serving the embedded etcd: %w", err))
		}
	})
	background.Go(func() {
		select {
		case <-etcd.Server.StopNotify():
			options.Fail(errors.New("the embedded etcd stopped"))
		case <-ctx.Done():
		}
	})
	background.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			err := e.maintain(ctx, time.Now())
			if err != nil && ctx.Err() == nil {
				klog.ErrorS(err, "Cannot maintain the embedded etcd")
			}
		}, maintainEvery)
	})
	return e, nil
}

func etcdConfig(options Options) *embed.Config {
	c := embed.NewConfig()
	c.Dir = filepath.Join(options.Dir, etcdFolder)
	c.ListenPeerUrls = nil
	c.ListenClientUrls = nil
	c.LogLevel = "error"
	encoder := zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig())
	core := zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.ErrorLevel)
	logger := zap.New(core, zap.WithFatalHook(aborting(options)), zap.WithPanicHook(aborting(options)))
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)
	// etcd's own quota is turned off, because once it is reached it refuses deletes too.
	// The API refuses growth instead, and maintain bounds the history.
	c.QuotaBackendBytes = -1
	// The log is held in memory for followers, of which there are none, and one entry can be a megabyte.
	c.SnapshotCount = 1000
	c.SnapshotCatchUpEntries = 10
	// A compaction holds in memory the neighbours of all values that it drops in one batch.
	c.CompactionBatchLimit = 64
	c.CompactionSleepInterval = time.Millisecond
	c.MaxWalFiles = 2
	c.MaxSnapFiles = 2
	// Bookmarks have to come more often than compaction does.
	c.WatchProgressNotifyInterval = 10 * time.Second
	return c
}

// aborting turns the panic or exit with which etcd meets a fault into an error that says what to do.
type aborting Options

func (a aborting) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	cause := errors.New(entry.Message)
	for _, field := range fields {
		if err, ok := field.Interface.(error); ok {
			cause = fmt.Errorf("%s: %w", entry.Message, err)
		}
	}
	if errors.Is(cause, fs.ErrPermission) {
		a.Abort(folderError(a.Dir, cause))
	}
	if _, system := errors.AsType[syscall.Errno](cause); system {
		a.Abort(fmt.Errorf("the embedded etcd cannot use %s: %w", a.Dir, cause))
	}
	a.Abort(damagedError(a.Dir, cause))
}

// Connect points the API's storage at this etcd.
func (e *Etcd) Connect(transport *storagebackend.TransportConfig) {
	transport.ServerList = []string{URL}
	transport.EgressLookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) {
		return func(ctx context.Context, _, _ string) (net.Conn, error) { return e.listener.DialContext(ctx) }, nil
	}
}

// Client returns a client that calls this etcd directly.
func (e *Etcd) Client(context.Context, storagebackend.TransportConfig) (*clientv3.Client, error) {
	return v3client.New(e.etcd.Server), nil
}

// Server returns etcd itself, for what no client can do.
func (e *Etcd) Server() *etcdserver.EtcdServer { return e.etcd.Server }
