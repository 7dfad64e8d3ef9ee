package store

import (
	"bytes"
	"crypto/aes"
	"errors"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"

	"github.com/flotilla-dev/flotilla/pkg/storage/etcd"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startEtcd(t *testing.T) (Connect, *clientv3.Client) {
	fail := func(err error) { t.Error(err) }
	etcd, err := etcd.Start(t.Context(), etcd.Options{Dir: t.TempDir(), Size: 64 << 20, Fail: fail, Abort: fail})
	must(t, err)
	t.Cleanup(etcd.Stop)
	client, err := etcd.Client(t.Context(), storagebackend.TransportConfig{})
	must(t, err)
	return etcd.Client, client
}

// keyOf returns the transformer of a key called "one" that is made of a letter.
func keyOf(t *testing.T, letter byte) value.Transformer {
	block, err := aes.NewCipher(bytes.Repeat([]byte{letter}, 32))
	must(t, err)
	return value.NewPrefixTransformers(nil, value.PrefixTransformer{
		Prefix: []byte("k8s:enc:aescbc:v1:one:"), Transformer: aestransformer.NewCBCTransformer(block),
	})
}

func TestAWrongKeyIsToldFromDamage(t *testing.T) {
	connect, client := startEtcd(t)
	put := func(key string, cut int) {
		stored, err := keyOf(t, 'a').TransformToStorage(t.Context(), []byte("k8s\x00"+key), value.DefaultContext(key))
		must(t, err)
		_, err = client.Put(t.Context(), key, string(stored[:len(stored)-cut]))
		must(t, err)
	}
	// There are so many that a wrong key gives valid padding for a few of them.
	for i := range 600 {
		put("/many/"+strconv.Itoa(i), 0)
	}
	put("/many/!damaged", 1)
	put("/single/sound", 0)
	put("/broken/damaged", 1)

	for name, c := range map[string]struct {
		keys    map[string]byte
		refused bool
	}{
		"the right key, and some damage":        {map[string]byte{"/many/": 'a', "/single/": 'a'}, false},
		"the only value of a resource, damaged": {map[string]byte{"/single/": 'a', "/broken/": 'a'}, false},
		"a wrong key":                           {map[string]byte{"/many/": 'b'}, true},
		"a wrong key for one resource":          {map[string]byte{"/many/": 'a', "/single/": 'b'}, true},
		"a new key where nothing is stored":     {map[string]byte{"/empty/": 'b'}, false},
	} {
		s := New(nil, connect)
		for prefix, letter := range c.keys {
			s.resources = append(s.resources, &resource{prefix: prefix, transformer: keyOf(t, letter)})
		}
		err := s.CheckKeys(t.Context())
		if refused := err != nil && strings.Contains(err.Error(), "the key named one"); refused != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheStorageVersionOnlyRises(t *testing.T) {
	_, client := startEtcd(t)
	current := strconv.Itoa(Version)
	later := strconv.Itoa(Version + 1)
	for found, c := range map[string]struct {
		want string
		err  error
	}{
		"":                        {current, nil},
		strconv.Itoa(Version - 1): {current, nil},
		current:                   {current, nil},
		later:                     {later, ErrNewerData},
		"4-beta":                  {"4-beta", ErrNewerData},
	} {
		mark := VersionMark{Etcd: client, Prefix: "/case" + found + "/"}
		if found != "" {
			_, err := client.Put(t.Context(), mark.Prefix+versionKey, found)
			must(t, err)
		}
		checked := mark.Check(t.Context())
		set := mark.Set(t.Context())
		if !errors.Is(checked, c.err) || !errors.Is(set, c.err) {
			t.Errorf("on %q, Check gives %v and Set gives %v", found, checked, set)
		}
		stored, err := client.Get(t.Context(), mark.Prefix+versionKey)
		must(t, err)
		if got := string(stored.Kvs[0].Value); got != c.want {
			t.Errorf("%q has become %q, want %q", found, got, c.want)
		}
	}
	running := VersionMark{Etcd: client, Prefix: "/case" + later + "/"}
	if err := running.Keep(t.Context()); !errors.Is(err, ErrNewerData) {
		t.Errorf("a server that runs beside a later release ends with %v", err)
	}
}
