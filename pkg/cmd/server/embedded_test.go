package server

import (
	"context"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/flotilla-dev/flotilla/pkg/apiserver"
	"github.com/flotilla-dev/flotilla/pkg/registry/membercluster"
	"github.com/flotilla-dev/flotilla/pkg/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustStartEtcd(t *testing.T, dir string) *embeddedEtcd {
	t.Helper()
	e, err := startEtcd(t.Context(), dir, func(err error) { t.Error(err) })
	must(t, err)
	return e
}

func TestTheEmbeddedEtcdOpensNoSocketAndKeepsItsFolderToItself(t *testing.T) {
	// No unix socket could have a path this long.
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", 200))
	e := mustStartEtcd(t, dir)
	if listeners := len(e.etcd.Clients) + len(e.etcd.Peers); listeners > 0 {
		t.Errorf("it has %d listeners", listeners)
	}
	_, err := v3client.New(e.etcd.Server).Put(t.Context(), "key", "value")
	must(t, err)
	if _, err := startEtcd(t.Context(), dir, nil); err == nil || !strings.Contains(err.Error(), dir+" is in use") {
		t.Errorf("a second start gave %v", err)
	}
	e.stop()

	e = mustStartEtcd(t, dir)
	defer e.stop()
	got, err := v3client.New(e.etcd.Server).Get(t.Context(), "key")
	if err != nil || got.Count != 1 {
		t.Errorf("after a restart: %v, %v", got, err)
	}
}

func TestMaintenanceGivesSpaceBackAndEndsAnAlarm(t *testing.T) {
	for _, full := range []bool{false, true} {
		e := mustStartEtcd(t, t.TempDir())
		server, client := e.etcd.Server, v3client.New(e.etcd.Server)
		value := strings.Repeat("a", 1<<20)
		for range minWaste>>20 + 8 {
			_, err := client.Put(t.Context(), "key", value)
			must(t, err)
		}
		var err error
		if full {
			_, err = server.Alarm(t.Context(), &etcdserverpb.AlarmRequest{
				Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: uint64(server.MemberID()), Alarm: etcdserverpb.AlarmType_NOSPACE,
			})
		} else {
			_, err = server.Compact(t.Context(), &etcdserverpb.CompactionRequest{Revision: server.KV().Rev(), Physical: true})
		}
		must(t, err)
		// Pages count as free only after a later commit.
		must(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			if err := e.maintain(ctx); err != nil {
				return false, err
			}
			_, err := client.Put(ctx, "other", "value")
			return server.Backend().Size() < 8<<20, err
		}))
		e.stop()
	}
}

func TestAFleetTakesNoMemberBeyondTheLimit(t *testing.T) {
	e := mustStartEtcd(t, t.TempDir())
	defer e.stop()
	config := storagebackend.NewDefaultConfig("/registry", apiserver.StorageCodec())
	e.connect(&config.Transport)
	storage, err := membercluster.NewStorage(scheme.Scheme, generic.RESTOptions{
		StorageConfig: config.ForResource(v1alpha1.Resource("memberclusters")), Decorator: generic.UndecoratedStorage, ResourcePrefix: "members",
	})
	must(t, err)
	defer storage["memberclusters"].Destroy()

	var puts []*etcdserverpb.RequestOp
	for i := range validation.MaxMembers - 1 {
		put := &etcdserverpb.PutRequest{Key: []byte("/registry/members/m" + strconv.Itoa(i))}
		puts = append(puts, &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: put}})
	}
	_, err = e.etcd.Server.Txn(t.Context(), &etcdserverpb.TxnRequest{Success: puts})
	must(t, err)
	join := func(name string) error {
		m := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		m.Spec.KubeconfigSecretRef.Name = name
		v1alpha1.SetObjectDefaults_MemberCluster(m)
		_, err := storage["memberclusters"].(rest.Creater).Create(request.WithNamespace(t.Context(), ""), m, nil, &metav1.CreateOptions{})
		return err
	}
	must(t, join("last"))
	if err := join("extra"); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "at most 5000 members") {
		t.Errorf("got %v, want a 422 that names the limit", err)
	}
}

func TestAnEtcdThatHangsUpIsReportedWithTheReason(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil || conn.Close() != nil {
				return
			}
		}
	}()
	url := "http://" + listener.Addr().String()
	err = checkEtcd(t.Context(), storagebackend.TransportConfig{ServerList: []string{url}})
	if err == nil || !strings.Contains(err.Error(), url) || !strings.Contains(err.Error(), "latest balancer error") {
		t.Errorf("got %v", err)
	}
}
