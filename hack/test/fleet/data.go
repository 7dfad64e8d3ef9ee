package fleet

import (
	"context"
	"errors"
	"os"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// LoseData kills every server, and empties its etcd.
func (f *Fleet) LoseData(ctx context.Context) error {
	for _, server := range f.Servers {
		server.Kill()
	}
	if f.Etcd == nil {
		return os.RemoveAll(f.Server.DataDir)
	}
	client, err := f.Etcd[0].connect()
	if err != nil {
		return err
	}
	_, err = client.Delete(ctx, "", clientv3.WithPrefix())
	return errors.Join(err, client.Close())
}
