package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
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
	// embeddedURL only names the embedded etcd. It is never resolved or dialled.
	embeddedURL = "http://embedded.invalid:2379"
	// minWaste is how much of the database must be unused before it is worth pausing it to defragment.
	minWaste = 64 << 20
)

// embeddedEtcd is an etcd that opens no socket: its clients reach it through memory.
type embeddedEtcd struct {
	etcd     *embed.Etcd
	listener *bufconn.Listener
	stop     func()
}

// streamWorkers serve etcd's requests on stacks that have grown already.
const streamWorkers = 64

// startEtcd starts etcd on the data in dir. If it stops by itself later, fail is told.
func startEtcd(ctx context.Context, dir string, fail func(error)) (*embeddedEtcd, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	// etcd itself would wait for ever for the lock on its database.
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("--data-dir %s is in use by another server; several replicas need --etcd-servers", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	etcd, err := embed.StartEtcd(etcdConfig(dir))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting etcd in %s: %w", dir, err), lock.Close())
	}

	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	server := v3rpc.Server(etcd.Server, nil, nil, grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}))
	e := &embeddedEtcd{etcd: etcd, listener: bufconn.Listen(64 << 10), stop: func() {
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
	case <-etcd.Server.StopNotify():
		e.stop()
		return nil, fmt.Errorf("etcd in %s stopped before it was ready", dir)
	case <-ctx.Done():
		e.stop()
		return nil, ctx.Err()
	}
	background.Go(func() {
		if err := server.Serve(e.listener); err != nil && ctx.Err() == nil {
			fail(fmt.Errorf("serving the embedded etcd: %w", err))
		}
	})
	background.Go(func() {
		select {
		case <-etcd.Server.StopNotify():
			fail(errors.New("the embedded etcd stopped"))
		case <-ctx.Done():
		}
	})
	background.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := e.maintain(ctx); err != nil && ctx.Err() == nil {
				klog.ErrorS(err, "Cannot maintain the embedded etcd")
			}
		}, time.Minute)
	})
	return e, nil
}

func etcdConfig(dir string) *embed.Config {
	c := embed.NewConfig()
	c.Dir = filepath.Join(dir, "etcd")
	c.ListenPeerUrls, c.ListenClientUrls = nil, nil
	c.LogLevel = "error"
	// The log is held in memory for followers, of which there are none, and one entry can be a megabyte.
	c.SnapshotCount, c.SnapshotCatchUpEntries = 1000, 10
	c.MaxWalFiles, c.MaxSnapFiles = 2, 2
	// Bookmarks have to come more often than compaction does.
	c.WatchProgressNotifyInterval = 10 * time.Second
	return c
}

// connect points the API's storage at this etcd.
func (e *embeddedEtcd) connect(transport *storagebackend.TransportConfig) {
	transport.ServerList = []string{embeddedURL}
	transport.EgressLookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) {
		return func(ctx context.Context, _, _ string) (net.Conn, error) { return e.listener.DialContext(ctx) }, nil
	}
}

// maintain gives back the space that the API's compaction has freed. It also gets etcd out of
// being full, which that compaction cannot, since it begins with a write.
func (e *embeddedEtcd) maintain(ctx context.Context) error {
	server := e.etcd.Server
	var full *etcdserverpb.AlarmMember
	for _, alarm := range server.Alarms() {
		if alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
			full = alarm
		}
	}
	if revision := server.KV().Rev(); full != nil && revision > server.KV().FirstRev() {
		if _, err := server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: revision, Physical: true}); err != nil {
			return fmt.Errorf("compacting: %w", err)
		}
	}
	size, used := server.Backend().Size(), server.Backend().SizeInUse()
	if full == nil && size-used < max(used, minWaste) {
		return nil
	}
	if err := server.Defragment(); err != nil {
		return fmt.Errorf("defragmenting: %w", err)
	}
	klog.InfoS("Defragmented the embedded etcd", "bytesBefore", size, "bytesAfter", server.Backend().Size())
	if full != nil {
		// If it is still full, the next write raises the alarm again.
		_, err := server.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: full.MemberID, Alarm: full.Alarm})
		if err != nil {
			return fmt.Errorf("clearing the alarm: %w", err)
		}
	}
	return nil
}
