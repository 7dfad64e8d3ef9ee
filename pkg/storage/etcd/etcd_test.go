package etcd

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/flotilla-dev/flotilla/pkg/apiserver"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/membercluster"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func optionsFor(t *testing.T, dir string) Options {
	return Options{
		Dir: dir, Size: 2 << 30, Fail: func(err error) { t.Error(err) }, Abort: func(err error) { panic(err) },
	}
}

func mustStartEtcd(t *testing.T, dir string) *Etcd {
	t.Helper()
	e, err := Start(t.Context(), optionsFor(t, dir))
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
	_, err := v3client.New(e.Server()).Put(t.Context(), "key", "value")
	must(t, err)
	_, err = Start(t.Context(), optionsFor(t, dir))
	if err == nil || !strings.Contains(err.Error(), dir+" is in use") {
		t.Errorf("a second start gave %v", err)
	}
	e.Stop()

	e = mustStartEtcd(t, dir)
	defer e.Stop()
	got, err := v3client.New(e.Server()).Get(t.Context(), "key")
	if err != nil || got.Count != 1 {
		t.Errorf("after a restart: %v, %v", got, err)
	}
}

func TestAFleetTakesNoMemberBeyondTheLimit(t *testing.T) {
	e := mustStartEtcd(t, t.TempDir())
	defer e.Stop()
	config := storagebackend.NewDefaultConfig("/registry", apiserver.StorageCodec())
	e.Connect(&config.Transport)
	storage, err := membercluster.NewStorage(scheme.Scheme, generic.RESTOptions{
		StorageConfig: config.ForResource(v1alpha1.Resource("memberclusters")), Decorator: generic.UndecoratedStorage,
		ResourcePrefix: "members",
	})
	must(t, err)
	defer storage["memberclusters"].Destroy()

	var puts []*etcdserverpb.RequestOp
	for i := range validation.MaxMembers - 1 {
		put := &etcdserverpb.PutRequest{Key: []byte("/registry/members/m" + strconv.Itoa(i))}
		puts = append(puts, &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: put}})
	}
	_, err = e.Server().Txn(t.Context(), &etcdserverpb.TxnRequest{Success: puts})
	must(t, err)
	join := func(name string) error {
		m := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		m.Spec.KubeconfigSecretRef.Name = name
		v1alpha1.SetObjectDefaults_MemberCluster(m)
		_, err := storage["memberclusters"].(rest.Creater).Create(request.WithNamespace(t.Context(), ""), m, nil,
			&metav1.CreateOptions{})
		return err
	}
	must(t, join("last"))
	err = join("extra")
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "at most 5000 members") {
		t.Errorf("got %v, want a 422 that names the limit", err)
	}
}
