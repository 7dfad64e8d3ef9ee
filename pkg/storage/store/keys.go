package store

import (
	"bytes"
	"context"
	"fmt"
	"regexp"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"k8s.io/apiserver/pkg/storage/value"
)

// keyName matches the start of an encrypted value, and captures the name of its key. KMS is left out,
// because no value that a KMS plugin fails to decrypt ever counts as damaged.
var keyName = regexp.MustCompile(`^k8s:enc:(?:aescbc|aesgcm|secretbox):v1:([^:]*):`)

// CheckKeys fails if the server has an encryption key of the right name that is not the one that the data was
// written with. Each value under that key would otherwise look damaged. One value cannot tell the two cases
// apart, so a key counts as right if it decrypts any value at all.
func (s *Store) CheckKeys(ctx context.Context) error {
	var sound []*mvccpb.KeyValue
	failures := make([]map[string]*mvccpb.KeyValue, len(s.resources))
	for i, r := range s.resources {
		opened, failed, err := r.tryKeys(ctx, s.connect)
		if err != nil {
			return fmt.Errorf("checking the encryption keys of %s: %w", r.name, err)
		}
		for _, stored := range opened {
			sound = append(sound, stored)
		}
		failures[i] = failed
	}
	for i, r := range s.resources {
		for prefix, failed := range failures[i] {
			if r.decryptsAny(ctx, prefix, sound) {
				continue
			}
			return fmt.Errorf("the key named %s in --encryption-provider-config "+
				"is not the one that the data was encrypted with: it decrypts neither %s nor any other value. "+
				"Nothing was changed. Put the earlier key back under that name; a new key needs a new name",
				keyName.FindSubmatch(failed.Value)[1], failed.Key)
		}
	}
	return nil
}

// tryKeys returns a value that can be decrypted and one that cannot, if there are such, for each key in use.
// The maps are indexed by the prefix with which the key's values begin.
func (r *resource) tryKeys(ctx context.Context, connect Connect) (opened, failed map[string]*mvccpb.KeyValue, _ error) {
	client, err := connect(ctx, r.transport)
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	opened = map[string]*mvccpb.KeyValue{}
	failed = map[string]*mvccpb.KeyValue{}
	_, err = r.eachValue(ctx, client, func(stored *mvccpb.KeyValue) error {
		prefix := string(keyName.Find(stored.Value))
		if prefix == "" || opened[prefix] != nil {
			return nil
		}
		ok, err := r.decrypts(ctx, stored)
		switch {
		case ok:
			opened[prefix] = stored
		case err != nil && lacksKey(stored.Value, err):
			// No key has this name, which is reported when the value is loaded.
		case failed[prefix] == nil:
			failed[prefix] = stored
		}
		return nil
	})
	return opened, failed, err
}

// decryptsAny reports whether the resource's keys decrypt one of the values that begin with a prefix.
// The values may be those of other resources, which mostly have the same keys.
func (r *resource) decryptsAny(ctx context.Context, prefix string, values []*mvccpb.KeyValue) bool {
	for _, stored := range values {
		ok, _ := r.decrypts(ctx, stored)
		if ok && bytes.HasPrefix(stored.Value, []byte(prefix)) {
			return true
		}
	}
	return false
}

// decrypts reports whether a value can be decrypted. It looks at the result too, because aescbc with a wrong key
// now and then gives noise and no error.
func (r *resource) decrypts(ctx context.Context, stored *mvccpb.KeyValue) (bool, error) {
	data, _, err := r.transformer.TransformFromStorage(ctx, stored.Value, value.DefaultContext(stored.Key))
	return err == nil && bytes.HasPrefix(data, []byte("k8s\x00")), err
}
