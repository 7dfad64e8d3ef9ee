// Package highwater notices when the server starts on an older copy of its data. It keeps one counter both in
// etcd and in the host, and raises it as Bundles change. etcd's own revision would not do, as a restore may add to it.
package highwater

import (
	"context"
	"fmt"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

const (
	// hostKey is the counter's key in the ConfigMap.
	hostKey = "highWaterMark"
	// etcdKey is the counter's key in etcd, below the prefix.
	etcdKey = "high-water-mark"
)

// Mark is the counter that etcd and the host both keep. Only the replica that runs the controllers raises it.
type Mark struct {
	Etcd clientv3.KV
	// Prefix is that of all the server's keys, and ends in a slash.
	Prefix string
	Host   corev1client.ConfigMapInterface
	// ConfigMap is the name of the ConfigMap in the host that holds the counter. It must exist.
	ConfigMap string
	// MayWrite, if set, fails once this replica no longer leads, and would put back a lower counter.
	MayWrite func() error

	highest int64
	// unsetInHost is true if the host had no counter when it was last read or written.
	unsetInHost bool
}

// Begin gives an empty etcd the host's mark, and is called before a replica serves. Otherwise the Bundles
// that are stored or restored before a leader is elected would be taken for an older copy.
func (m *Mark) Begin(ctx context.Context) error {
	// A full etcd refuses a transaction that holds a write even if that would be skipped, so this looks first.
	stored, err := m.Etcd.Get(ctx, m.Prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return fmt.Errorf("looking whether etcd is empty: %w", err)
	}
	if stored.Count > 0 {
		return nil
	}
	record, err := m.Host.Get(ctx, m.ConfigMap, metav1.GetOptions{})
	if err == nil {
		empty := clientv3.Compare(clientv3.CreateRevision(m.Prefix), "=", 0).WithPrefix()
		_, err = m.Etcd.Txn(ctx).If(empty).Then(clientv3.OpPut(m.Prefix+etcdKey, record.Data[hostKey])).Commit()
	}
	if err != nil {
		return fmt.Errorf("setting the first high-water mark: %w", err)
	}
	return nil
}

// Behind reports whether etcd may lack changes that the members have got. It stays so until the next Raise.
func (m *Mark) Behind(ctx context.Context) (bool, error) {
	record, err := m.Host.Get(ctx, m.ConfigMap, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("reading the high-water mark in the host: %w", err)
	}
	stored, err := m.Etcd.Get(ctx, m.Prefix+etcdKey)
	if err != nil {
		return false, fmt.Errorf("reading the high-water mark in etcd: %w", err)
	}
	inHost := parse(record.Data[hostKey])
	inEtcd := none
	if len(stored.Kvs) > 0 {
		inEtcd = parse(string(stored.Kvs[0].Value))
	}
	m.highest = max(inHost, inEtcd, 0)
	if inHost <= 0 {
		// A host's counter begins at the present time, and rises by less than one each millisecond. So it is above
		// that of any data which is later brought over from an earlier host.
		m.highest = max(m.highest, time.Now().UnixMilli())
	}
	m.unsetInHost = inHost == none
	if inHost == none {
		// Data with a counter has come from another host, or this one has lost its ConfigMap, so nothing says
		// how old it is. With no counter in either, the data is new or that of the first release.
		return inEtcd != none, nil
	}
	return max(inEtcd, 0) < inHost, nil
}

// none stands for a counter that is absent, or no number.
const none int64 = -1

func parse(text string) int64 {
	counter, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return none
	}
	return counter
}

// Unset reports whether Behind found no counter, and none has been written since.
func (m *Mark) Unset() bool { return m.unsetInHost }

// Raise makes all earlier copies of the data count as behind. Its writes are in such an order that a crash
// between them raises no alarm: the host never lacks a counter that etcd has, and never has the higher one.
func (m *Mark) Raise(ctx context.Context) error {
	if m.unsetInHost {
		if err := m.putInHost(ctx, "0"); err != nil {
			return err
		}
		m.unsetInHost = false
	}
	m.highest++
	value := strconv.FormatInt(m.highest, 10)
	if err := m.mayWrite(); err != nil {
		return err
	}
	if _, err := m.Etcd.Put(ctx, m.Prefix+etcdKey, value); err != nil {
		return fmt.Errorf("raising the high-water mark in etcd: %w", err)
	}
	return m.putInHost(ctx, value)
}

func (m *Mark) putInHost(ctx context.Context, value string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, err := m.Host.Get(ctx, m.ConfigMap, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := m.mayWrite(); err != nil {
			return err
		}
		if record.Data == nil {
			record.Data = map[string]string{}
		}
		record.Data[hostKey] = value
		_, err = m.Host.Update(ctx, record, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("raising the high-water mark in the host: %w", err)
	}
	return nil
}

func (m *Mark) mayWrite() error {
	if m.MayWrite == nil {
		return nil
	}
	return m.MayWrite()
}
