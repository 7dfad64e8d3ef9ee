package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"reflect"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

// decoded is a value that could be read.
type decoded struct {
	object runtime.Object
	// size is that of the value once unpacked.
	size int
	// outdated is true if a write would encrypt the value with another key.
	outdated bool
}

// read decodes a value as the API would. No error quotes the value, which may hold a Secret.
func (r *resource) read(ctx context.Context, key string, stored []byte) (decoded, error) {
	data, outdated, err := r.transformer.TransformFromStorage(ctx, stored, value.DefaultContext(key))
	if err != nil {
		return decoded{}, err
	}
	object, _, err := r.codec.Decode(data, nil, r.example.DeepCopyObject())
	if err != nil || reflect.TypeOf(object) != reflect.TypeOf(r.example) {
		return decoded{}, errors.New("it does not decode")
	}
	namespace, name := r.nameOf(key)
	meta := object.(metav1.Object)
	if meta.GetNamespace() != namespace || meta.GetName() != name {
		return decoded{}, errors.New("it holds an object of another name")
	}
	return decoded{object: object, size: len(data), outdated: outdated}, nil
}

// lacksKey tells a value that is whole, but cannot be decrypted with the server's present settings, from one
// that is damaged. The first keeps the server from becoming ready, because nobody is to delete it.
func lacksKey(stored []byte, err error) bool {
	startsWith := func(prefix string) bool { return bytes.HasPrefix(stored, []byte(prefix)) }
	if startsWith("k8s:enc:kms:") {
		return true
	}
	// A value from before encryption was turned on is whole too, and lacks only the provider identity.
	unencrypted := startsWith("k8s\x00") || compression.IsPacked(stored)
	if !startsWith("k8s:enc:") && !unencrypted {
		return false
	}
	text := err.Error()
	return strings.Contains(text, "no matching") || strings.Contains(text, "tried to read encrypted data")
}

func (r *resource) markDamaged(key string, stored []byte, cause error) error {
	namespace, name := r.nameOf(key)
	placeholder, err := runtime.Encode(r.codec, damage.Placeholder(r.example.DeepCopyObject(), namespace, name, cause))
	if err != nil {
		return fmt.Errorf("encoding the placeholder of %s: %w", key, err)
	}
	klog.ErrorS(cause, "A stored object is damaged, and can only be deleted",
		"resource", r.name, "object", klog.KRef(namespace, name))
	r.damaged.resolve(key)
	damaged := damagedValue{digest: maphash.Bytes(seed, stored), placeholder: placeholder, current: true}
	r.damaged.byKey.Store(key, damaged)
	metrics.DamagedObjects.Inc()
	return nil
}

var seed = maphash.MakeSeed()

// damagedValues has a damagedValue for each key that has had one. It is kept after the
// key is deleted, because a watch reads the value once more to tell of the deletion.
type damagedValues struct{ byKey sync.Map }

type damagedValue struct {
	digest      uint64
	placeholder []byte
	// current is true while the key has this value.
	current bool
}

// resolve notes that a key no longer has a damaged value, if it had.
func (d *damagedValues) resolve(key string) {
	found, ok := d.byKey.Load(key)
	if ok && found.(damagedValue).current {
		past := found.(damagedValue)
		past.current = false
		d.byKey.Store(key, past)
		metrics.DamagedObjects.Dec()
	}
}

// standIns reads a placeholder in the place of a damaged value.
type standIns struct {
	value.Transformer
	damaged *damagedValues
}

func (s standIns) TransformFromStorage(ctx context.Context, stored []byte, key value.Context) ([]byte, bool, error) {
	found, ok := s.damaged.byKey.Load(string(key.AuthenticatedData()))
	if ok && found.(damagedValue).digest == maphash.Bytes(seed, stored) {
		return found.(damagedValue).placeholder, false, nil
	}
	return s.Transformer.TransformFromStorage(ctx, stored, key)
}
