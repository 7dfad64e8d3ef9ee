// Package etcddata edits the data of a stopped server behind the back of its API.
package etcddata

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/apiserver"
	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/pkg/storage/etcd"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Data is the embedded etcd of a server that is stopped. It takes what the API would refuse.
type Data struct {
	*clientv3.Client
	etcd *etcd.Etcd
}

// Edit stops the server, and calls edit with its data.
func Edit(ctx context.Context, s *fleet.Server, edit func(Data) error) error {
	if err := s.Stop(); err != nil {
		return err
	}
	fail := func(err error) { panic(err) }
	etcd, err := etcd.Start(ctx, etcd.Options{Dir: s.DataDir, Size: 1 << 40, Fail: fail, Abort: fail})
	if err != nil {
		return err
	}
	defer etcd.Stop()
	client, err := etcd.Client(ctx, storagebackend.TransportConfig{})
	if err != nil {
		return err
	}
	return edit(Data{client, etcd})
}

// Key returns where an object is stored.
func (Data) Key(resource, namespace, name string) string {
	return path.Join("/registry", v1alpha1.GroupName, resource, namespace, name)
}

// Store stores a new object of the API as it is, but for what the registry would add.
func (d Data) Store(ctx context.Context, object runtime.Object) error {
	metadata, ok := object.(metav1.Object)
	if !ok {
		return errors.New("only objects can be stored")
	}
	metadata.SetUID(uuid.NewUUID())
	metadata.SetCreationTimestamp(metav1.Now())
	if bundle, ok := object.(*v1alpha1.Bundle); ok {
		v1alpha1.SetObjectDefaults_Bundle(bundle)
		bundle.Finalizers, bundle.Generation, bundle.Status.Revision = []string{v1alpha1.Finalizer}, 1, 1
	}
	value, err := runtime.Encode(apiserver.StorageCodec(), object)
	if err == nil {
		value, err = compression.Pack(value)
	}
	if err != nil {
		return fmt.Errorf("encoding %s: %w", metadata.GetName(), err)
	}
	resource := strings.ToLower(reflect.TypeOf(object).Elem().Name()) + "s"
	_, err = d.Put(ctx, d.Key(resource, metadata.GetNamespace(), metadata.GetName()), string(value))
	return err
}

// RaiseAlarm has etcd refuse all writes, as it does when it has reached a quota of its own.
func (d Data) RaiseAlarm(ctx context.Context) error {
	server := d.etcd.Server()
	_, err := server.Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: uint64(server.MemberID()), Alarm: etcdserverpb.AlarmType_NOSPACE,
	})
	return err
}
