// Package peers lets each replica use the tunnels that the others hold.
//
// A replica lists itself and its tunnels in the etcd that they share, under a lease. Requests go between replicas
// on a port of their own, which the host never calls. Each end accepts only a certificate that is in that etcd.
package peers

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// leaseSeconds is how long the tunnels of a replica that was killed stay listed.
const leaseSeconds = 10

// entry is a replica, under the key PREFIX/ID, or one of its tunnels, under PREFIX/ID/NUMBER.
type entry struct {
	Address     string `json:"address,omitempty"`
	Certificate []byte `json:"certificate,omitempty"`
	Member      string `json:"member,omitempty"`
	ClusterID   string `json:"clusterID,omitempty"`
	TokenSecret string `json:"tokenSecret,omitempty"`
	Refused     bool   `json:"refused,omitempty"`
}

// Peers is this replica among the others.
type Peers struct {
	table    *tunnel.Table
	etcd     *clientv3.Client
	prefix   string
	listener net.Listener
	identity *identity
	id       string

	mu sync.Mutex
	// replicas has the other replicas, by their key in etcd.
	replicas map[string]*replica
	// tunnels has a function for each of their tunnels, by its key in etcd, that removes it from the table.
	tunnels map[string]func()
}

// New opens the port at which the others reach this replica.
func New(table *tunnel.Table, etcd *clientv3.Client, prefix, address string) (*Peers, error) {
	identity, err := newIdentity()
	if err != nil {
		return nil, fmt.Errorf("making a certificate for the other replicas: %w", err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listening for the other replicas: %w", err)
	}
	return &Peers{
		table: table, etcd: etcd, prefix: prefix + "/", listener: listener, identity: identity, id: rand.Text(),
		replicas: map[string]*replica{}, tunnels: map[string]func(){},
	}, nil
}

// Run works until ctx ends.
func (p *Peers) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, task := range []func(context.Context) error{p.serve, p.publish, p.follow} {
		running.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if err := task(ctx); ctx.Err() == nil {
					klog.ErrorS(err, "Sharing tunnels with the other replicas is interrupted")
				}
			}, time.Second)
		})
	}
}

// publish keeps this replica and its tunnels listed, until the lease is lost.
func (p *Peers) publish(ctx context.Context) error {
	session, err := concurrency.NewSession(p.etcd, concurrency.WithContext(ctx), concurrency.WithTTL(leaseSeconds))
	if err != nil {
		return err
	}
	defer session.Orphan()
	changed := make(chan struct{}, 1)
	defer p.table.Listen(func(*tunnel.Tunnel) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})()
	put := func(key string, e entry) error {
		value, _ := json.Marshal(e) // It holds only texts and bytes.
		_, err := p.etcd.Put(ctx, key, string(value), clientv3.WithLease(session.Lease()))
		return err
	}
	self := entry{Address: p.listener.Addr().String(), Certificate: p.identity.Certificate[0]}
	if err := put(p.prefix+p.id, self); err != nil {
		return err
	}
	listed := map[*tunnel.Tunnel]string{}
	for {
		gone := maps.Clone(listed)
		for _, t := range p.table.Local() {
			delete(gone, t)
			if listed[t] != "" {
				continue
			}
			listed[t] = p.prefix + p.id + "/" + rand.Text()
			e := entry{Member: t.Member, ClusterID: t.ClusterID, TokenSecret: t.TokenSecret, Refused: t.Refused}
			if err := put(listed[t], e); err != nil {
				return err
			}
		}
		for t, key := range gone {
			delete(listed, t)
			if _, err := p.etcd.Delete(ctx, key); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-session.Done():
			return errors.New("the lease has run out")
		}
	}
}

// follow keeps the others' tunnels in the table, until the watch breaks. They stay there while it is made again.
func (p *Peers) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	all, err := p.etcd.Get(ctx, p.prefix, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	p.replace(all.Kvs)
	watch := p.etcd.Watch(clientv3.WithRequireLeader(ctx), p.prefix,
		clientv3.WithPrefix(), clientv3.WithRev(all.Header.Revision+1))
	for changes := range watch {
		if err := changes.Err(); err != nil {
			return err
		}
		for _, event := range changes.Events {
			p.set(string(event.Kv.Key), event.Kv.Value)
		}
	}
	return errors.New("the watch has ended")
}

func (p *Peers) replace(listed []*mvccpb.KeyValue) {
	p.mu.Lock()
	gone := sets.KeySet(p.tunnels).Union(sets.KeySet(p.replicas))
	p.mu.Unlock()
	for _, pair := range listed {
		gone.Delete(string(pair.Key))
		p.set(string(pair.Key), pair.Value)
	}
	for key := range gone {
		p.set(key, nil)
	}
}

// set takes in an entry, or removes it if the value is empty. The value of a key never changes.
func (p *Peers) set(key string, value []byte) {
	id, _, isTunnel := strings.Cut(strings.TrimPrefix(key, p.prefix), "/")
	if id == p.id {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var e entry
	listed := json.Unmarshal(value, &e) == nil
	holder := p.replicas[p.prefix+id]
	if !isTunnel {
		if listed && holder == nil {
			p.replicas[key] = p.newReplica(e)
		} else if !listed && holder != nil {
			holder.transport.CloseIdleConnections()
			delete(p.replicas, key)
		}
		return
	}
	remove := p.tunnels[key]
	if listed && holder != nil && remove == nil {
		p.tunnels[key] = p.table.Add(&tunnel.Tunnel{
			Member: e.Member, ClusterID: e.ClusterID, TokenSecret: e.TokenSecret, Refused: e.Refused,
			Remote: true, RoundTripper: forwarder{holder, e},
		})
	} else if !listed && remove != nil {
		remove()
		delete(p.tunnels, key)
	}
}
