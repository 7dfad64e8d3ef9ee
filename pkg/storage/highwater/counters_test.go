package highwater

import (
	"context"
	"errors"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// counters are those of a host and an etcd. An empty one is absent.
type counters struct{ host, etcd string }

type fakeHost struct {
	corev1client.ConfigMapInterface
	*counters
}

func (f fakeHost) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	return &corev1.ConfigMap{Data: map[string]string{hostKey: f.host}}, nil
}

func (f fakeHost) Update(_ context.Context, record *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	f.host = record.Data[hostKey]
	return record, nil
}

type fakeEtcd struct {
	clientv3.KV
	*counters
}

func (f fakeEtcd) Get(context.Context, string, ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if f.etcd == "" {
		return &clientv3.GetResponse{}, nil
	}
	return &clientv3.GetResponse{Kvs: []*mvccpb.KeyValue{{Value: []byte(f.etcd)}}}, nil
}

func (f fakeEtcd) Put(_ context.Context, _, value string, _ ...clientv3.OpOption) (*clientv3.PutResponse, error) {
	f.etcd = value
	return &clientv3.PutResponse{}, nil
}

// start returns the mark of a server that starts on the counters, and whether that is behind.
func (c *counters) start(t *testing.T) (*Mark, bool) {
	mark := &Mark{Etcd: fakeEtcd{counters: c}, Host: fakeHost{counters: c}}
	behind, err := mark.Behind(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return mark, behind
}

func TestDataIsAnOlderCopyUnlessTheHostVouchesForIt(t *testing.T) {
	for name, c := range map[string]struct {
		counters
		behind bool
	}{
		"a restart":                         {counters{"7", "7"}, false},
		"a crash between the two writes":    {counters{"7", "8"}, false},
		"an upgrade from the first release": {counters{"", ""}, false},
		"an older copy":                     {counters{"7", "6"}, true},
		"a copy from the first release":     {counters{"7", ""}, true},
		"a new host":                        {counters{"", "6"}, true},
	} {
		mark, behind := c.start(t)
		if behind != c.behind {
			t.Errorf("%s: behind is %t", name, behind)
		}
		if err := mark.Raise(t.Context()); err != nil {
			t.Fatal(err)
		}
		_, behind = c.start(t)
		if behind || c.host != c.etcd {
			t.Errorf("%s: after a raise, the counters are %+v", name, c.counters)
		}
	}
}

func TestARaiseThatStopsAtAnyWriteRaisesNoAlarm(t *testing.T) {
	for allowed := range 3 {
		c := &counters{}
		writes := 0
		mark, _ := c.start(t)
		mark.MayWrite = func() error {
			if writes++; writes > allowed {
				return errors.New("the Lease has run out")
			}
			return nil
		}
		if mark.Raise(t.Context()) == nil {
			t.Errorf("it has gone on past %d writes", allowed)
		}
		if _, behind := c.start(t); behind {
			t.Errorf("after %d writes, the counters are %+v", allowed, *c)
		}
	}
}

func TestDataThatReachesANewHostAfterItsFirstStartIsAnOlderCopy(t *testing.T) {
	c := &counters{}
	mark, _ := c.start(t)
	if err := mark.Raise(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.etcd = "5000"
	if _, behind := c.start(t); !behind {
		t.Errorf("the counters %+v raise no alarm", *c)
	}
}
