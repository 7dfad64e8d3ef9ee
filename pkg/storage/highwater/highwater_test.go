package highwater

import (
	"context"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/flotilla-dev/flotilla/pkg/storage/etcd"
)

// markedHost has heard of seven changes.
type markedHost struct {
	corev1client.ConfigMapInterface
}

func (markedHost) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	return &corev1.ConfigMap{Data: map[string]string{hostKey: "7"}}, nil
}

func TestOnlyWhatWasStoredBeforeTheStartCanBeAnOlderCopy(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	fail := func(err error) { t.Error(err) }
	etcd, err := etcd.Start(t.Context(), etcd.Options{Dir: t.TempDir(), Size: 64 << 20, Fail: fail, Abort: fail})
	must(err)
	defer etcd.Stop()
	client, err := etcd.Client(t.Context(), storagebackend.TransportConfig{})
	must(err)
	defer client.Close()

	for prefix, storedBefore := range map[string]bool{"/old/": true, "/new/": false} {
		mark := &Mark{Etcd: client, Prefix: prefix, Host: markedHost{}}
		if !storedBefore {
			must(mark.Begin(t.Context()))
		}
		_, err := client.Put(t.Context(), prefix+"bundles/a", "")
		must(err)
		must(mark.Begin(t.Context()))
		behind, err := mark.Behind(t.Context())
		if err != nil || behind != storedBefore {
			t.Errorf("%s: behind is %t, %v", prefix, behind, err)
		}
	}

	// A server must start on a full etcd, so that room can be made.
	_, err = etcd.Server().Alarm(t.Context(),
		&etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_NOSPACE})
	must(err)
	must((&Mark{Etcd: client, Prefix: "/old/", Host: markedHost{}}).Begin(t.Context()))
}
