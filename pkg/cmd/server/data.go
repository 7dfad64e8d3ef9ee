package server

import (
	"context"
	"errors"
	"path"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flotilla-dev/flotilla/pkg/storage/highwater"
	"github.com/flotilla-dev/flotilla/pkg/storage/store"
)

// claimData is the last step before serving. It checks that the server can decrypt the data, and then marks it.
// A server that fails earlier leaves the data as it was, so that the release before can still run on it.
func (o *Options) claimData(ctx context.Context, config *Config, version store.VersionMark) error {
	if o.encrypts() {
		if err := config.API.Store.CheckKeys(ctx); err != nil {
			return err
		}
	}
	err := version.Set(ctx)
	if errors.Is(err, rpctypes.ErrNoSpace) {
		// The server must start on a full etcd, so that room can be made. It sets the mark once there is some.
		return nil
	}
	return err
}

func (o *Options) encrypts() bool { return o.Recommended.Etcd.EncryptionProviderConfigFilepath != "" }

// etcdPrefix returns what all the server's keys begin with. It ends in a slash.
func (o *Options) etcdPrefix() string {
	return strings.TrimSuffix(path.Join("/", o.Recommended.Etcd.StorageConfig.Prefix), "/") + "/"
}

func (o *Options) highWaterMark(config *Config, etcd clientv3.KV) *highwater.Mark {
	return &highwater.Mark{
		Etcd: etcd, Prefix: o.etcdPrefix(),
		Host: config.Host.CoreV1().ConfigMaps(o.Namespace), ConfigMap: hubConfigMap,
	}
}
