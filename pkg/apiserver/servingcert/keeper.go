// Package servingcert keeps the server's own CA and serving certificate in a Secret
// of the host, which replicas share, and the CA in the APIService.
package servingcert

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

// SecretName is the name of the Secret in the server's namespace.
const SecretName = "flotilla-serving-cert" //nolint:gosec // A name, not a credential.

// interval is short, because the API is down while the caBundle is wrong, and re-applying the APIService can empty it.
const interval = 5 * time.Second

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// Keeper provides the serving certificate and keeps it valid and trusted.
type Keeper struct {
	secrets     corev1client.SecretInterface
	apiServices dynamic.ResourceInterface
	apiService  string

	mu        sync.Mutex
	cert, key []byte
	listeners []dynamiccertificates.Listener
}

var _ dynamiccertificates.CertKeyContentProvider = (*Keeper)(nil)

// New returns a Keeper for the named APIService. It has no certificate before its first Sync.
func New(secrets corev1client.SecretInterface, host dynamic.Interface, apiService string) *Keeper {
	return &Keeper{secrets: secrets, apiServices: host.Resource(apiServices), apiService: apiService}
}

// Run calls Sync until the context ends.
func (k *Keeper) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := k.Sync(ctx)
		if err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot keep the serving certificate current")
		}
	}, interval)
}

// Sync renews what is due, publishes the CAs, and only then serves the certificate.
func (k *Keeper) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	service, err := k.apiServices.Get(ctx, k.apiService, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading APIService %s: %w", k.apiService, err)
	}
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(service.Object, path...)
		return value
	}
	if text("spec", "service", "name") == "" {
		return fmt.Errorf("APIService %s has no spec.service", k.apiService)
	}
	var data map[string][]byte
	// Another replica may write the Secret first. The next try then finds and uses its certificate.
	lost := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultRetry, lost, func() (err error) {
		data, err = k.syncSecret(ctx, text("spec", "service", "name")+"."+text("spec", "service", "namespace")+".svc")
		return err
	})
	if err != nil {
		return fmt.Errorf("keeping Secret %s: %w", SecretName, err)
	}
	if bundle := base64.StdEncoding.EncodeToString(data[caCertKey]); bundle != text("spec", "caBundle") {
		patch := fmt.Appendf(nil, `{"spec":{"caBundle":%q,"insecureSkipTLSVerify":null}}`, bundle)
		_, err := k.apiServices.Patch(ctx, k.apiService, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil {
			return fmt.Errorf("setting the caBundle of APIService %s: %w", k.apiService, err)
		}
	}
	k.serve(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	return nil
}

func (k *Keeper) syncSecret(ctx context.Context, dnsName string) (map[string][]byte, error) {
	secret, err := k.secrets.Get(ctx, SecretName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: SecretName}, Type: corev1.SecretTypeTLS}
	} else if err != nil {
		return nil, err
	}
	data, err := renew(secret.Data, dnsName, time.Now())
	if err != nil || maps.EqualFunc(data, secret.Data, bytes.Equal) {
		return data, err
	}
	secret.Data = data
	if secret.ResourceVersion == "" {
		_, err = k.secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = k.secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return data, err
}

func (k *Keeper) serve(cert, key []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if bytes.Equal(cert, k.cert) {
		return
	}
	k.cert = cert
	k.key = key
	for _, listener := range k.listeners {
		listener.Enqueue()
	}
}

// Name identifies the certificate in logs.
func (*Keeper) Name() string { return SecretName }

// CurrentCertKeyContent returns the certificate and its key as PEM.
func (k *Keeper) CurrentCertKeyContent() (cert, key []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.cert, k.key
}

// AddListener has the listener told of each new certificate.
func (k *Keeper) AddListener(listener dynamiccertificates.Listener) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listeners = append(k.listeners, listener)
}
