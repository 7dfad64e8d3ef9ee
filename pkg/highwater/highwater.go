// Package highwater notices when the server starts on an older copy of its data. It keeps one counter both in
// etcd and in the host, and raises it as Bundles change. etcd's own revision would not do, as a restore may add to it.
package highwater

import (
	"context"
	"fmt"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

// hostKey is the counter's key in the ConfigMap, and etcdKey that below the prefix.
const hostKey, etcdKey = "highWaterMark", "high-water-mark"

// Mark is that counter. Only the replica that runs the controllers raises it.
type Mark struct {
	Etcd clientv3.KV
	// Prefix is that of all the server's keys, and ends in a slash.
	Prefix string
	Host   corev1client.ConfigMapInterface
	// ConfigMap is the name of one that exists.
	ConfigMap string

	highest int64
}

// Begin gives an empty etcd the host's mark, and is called before a replica serves. Otherwise the Bundles
// that are stored or restored before a leader is elected would be taken for an older copy.
func (m *Mark) Begin(ctx context.Context) error {
	// A full etcd refuses a transaction that holds a write even if that would be skipped, so this looks first.
	if stored, err := m.Etcd.Get(ctx, m.Prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()); err != nil {
		return fmt.Errorf("looking whether etcd is empty: %w", err)
	} else if stored.Count > 0 {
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

// Behind reports whether etcd lacks changes that the host has heard of. It stays so until the next Raise.
func (m *Mark) Behind(ctx context.Context) (bool, error) {
	record, err := m.Host.Get(ctx, m.ConfigMap, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("reading the high-water mark in the host: %w", err)
	}
	stored, err := m.Etcd.Get(ctx, m.Prefix+etcdKey)
	if err != nil {
		return false, fmt.Errorf("reading the high-water mark in etcd: %w", err)
	}
	// A mark that is absent, or no number, counts as zero.
	inHost, _ := strconv.ParseInt(record.Data[hostKey], 10, 64)
	var inEtcd int64
	if len(stored.Kvs) > 0 {
		inEtcd, _ = strconv.ParseInt(string(stored.Kvs[0].Value), 10, 64)
	}
	m.highest = max(inHost, inEtcd)
	return inEtcd < inHost, nil
}

// Raise makes all earlier copies of the data count as behind. It writes etcd first, so that a crash in between raises no alarm.
func (m *Mark) Raise(ctx context.Context) error {
	m.highest++
	value := strconv.FormatInt(m.highest, 10)
	if _, err := m.Etcd.Put(ctx, m.Prefix+etcdKey, value); err != nil {
		return fmt.Errorf("raising the high-water mark in etcd: %w", err)
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, err := m.Host.Get(ctx, m.ConfigMap, metav1.GetOptions{})
		if err != nil {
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
