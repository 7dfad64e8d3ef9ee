package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/bcrypt"
)

// Registry is a real OCI registry on loopback, with a password and a certificate authority of its own.
type Registry struct {
	// Address is its host and port.
	Address            string
	Username, Password string
	// CAFile is the path of its authority's certificate.
	CAFile string

	process *process
}

// StartRegistry starts an empty registry, which ends with the fleet at the latest.
func (f *Fleet) StartRegistry(ctx context.Context) (*Registry, error) {
	program, err := Tool("docker-registry", "")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(f.Dir, "registry")
	if err != nil {
		return nil, err
	}
	at, portErr := f.reservePort()
	r := &Registry{Address: at.address(), Username: "publisher", Password: rand.Text(), CAFile: filepath.Join(dir, "ca.crt")}
	hash, hashErr := bcrypt.GenerateFromPassword([]byte(r.Password), bcrypt.MinCost)
	ca, err := newAuthority("registry")
	if err = errors.Join(portErr, hashErr, err); err != nil {
		return nil, err
	}
	_, err = ca.issueFiles(dir, "registry")
	err = errors.Join(err, writeFiles(dir, map[string][]byte{
		"htpasswd": fmt.Appendf(nil, "%s:%s\n", r.Username, hash),
		"config.yaml": fmt.Appendf(nil, `version: 0.1
storage: {filesystem: {rootdirectory: data}}
auth: {htpasswd: {realm: registry, path: htpasswd}}
http: {addr: %q, tls: {certificate: tls.crt, key: tls.key}}
`, r.Address),
	}))
	if err != nil {
		return nil, err
	}
	if r.process, err = startProcess(filepath.Join(dir, "log"), program, "serve", "config.yaml"); err != nil {
		return nil, err
	}
	f.onClose(r.Stop)
	return r, r.process.await(ctx, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", r.Address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

// Stop ends the registry for good.
func (r *Registry) Stop() { r.process.kill() }
