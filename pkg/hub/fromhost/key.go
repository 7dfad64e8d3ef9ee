package fromhost

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	keySecret = "flotilla-digest-key" //nolint:gosec // A name, not a credential.
	keyField  = "key"
)

// Key is the one with which the hub makes the digests of host values. It lies in the host, so whoever has the hub's
// data or a backup cannot check guesses against them. It is made when it is first needed.
type Key struct {
	// Secrets are those of the server's namespace.
	Secrets corev1client.SecretInterface

	mu    sync.Mutex
	value []byte
}

// Get returns the key.
func (k *Key) Get(ctx context.Context) ([]byte, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.value != nil {
		return k.value, nil
	}
	secret, err := k.Secrets.Get(ctx, keySecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret, err = k.Secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: keySecret},
			Immutable:  new(true),
			Data:       map[string][]byte{keyField: []byte(rand.Text())},
		}, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("getting the Secret %s: %w", keySecret, err)
	}
	if len(secret.Data[keyField]) == 0 {
		return nil, fmt.Errorf("the Secret %s has nothing under %q; delete it", keySecret, keyField)
	}
	k.value = secret.Data[keyField]
	return k.value, nil
}
