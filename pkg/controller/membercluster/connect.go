package membercluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// failure is why a member is not Ready.
type failure struct {
	error
	reason string
}

func fail(reason, format string, arguments ...any) error {
	return &failure{fmt.Errorf(format, arguments...), reason}
}

// check makes sure that there is a connection, made from the present kubeconfig,
// to the cluster that joined under this name. An error is a *failure.
func (k *keeper) check(ctx context.Context, cluster *v1alpha1.MemberCluster) (secret *corev1.Secret, id string, err error) {
	reference, namespace := cluster.Spec.KubeconfigSecretRef, k.Connection.HubNamespace
	if secret, err = k.Secrets.Lister().Secrets(namespace).Get(reference.Name); err != nil {
		return nil, "", fail(v1alpha1.ReasonKubeconfigMissing, "there is no Secret %s in namespace %s", reference.Name, namespace)
	}
	kubeconfig := secret.Data[reference.Key]
	if len(kubeconfig) == 0 {
		return nil, "", fail(v1alpha1.ReasonKubeconfigMissing, "Secret %s/%s has no key %q", namespace, reference.Name, reference.Key)
	}
	if k.connection == nil || !bytes.Equal(kubeconfig, k.kubeconfig) {
		k.disconnect()
		if err := k.connect(ctx, kubeconfig); err != nil {
			return nil, "", fail(v1alpha1.ReasonKubeconfigInvalid, "the kubeconfig in Secret %s/%s is refused: %w", namespace, reference.Name, err)
		}
	}

	switch id, err = k.probe(ctx); {
	case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
		return nil, "", fail(v1alpha1.ReasonUnauthorized, "the member refuses the credentials in Secret %s/%s: %w", namespace, reference.Name, err)
	case err != nil:
		return nil, "", fail(v1alpha1.ReasonUnreachable, "the member does not answer: %w", err)
	case cluster.Status.ID != "" && cluster.Status.ID != id:
		return nil, "", fail(v1alpha1.ReasonIdentityChanged, "cluster %s joined under this name, but cluster %s answers; "+
			"correct the kubeconfig, or, if the cluster was rebuilt, run `flotilla join %s --replace`", cluster.Status.ID, id, k.name)
	}
	if holder := k.claim(k, cluster, id); holder != "" {
		return nil, "", fail(v1alpha1.ReasonDuplicateCluster, "this cluster has joined already, as %s", holder)
	}
	return secret, id, nil
}

// probe returns the member's ID. One failure is not enough to give up on a member
// that was working, nor is a slow probe while other requests are being answered.
func (k *keeper) probe(ctx context.Context) (string, error) {
	began := time.Now()
	id, err := k.connection.Identify(ctx)
	if !k.active {
		if err == nil {
			err = k.connection.CheckReady(ctx)
		}
		return id, err
	}
	if err != nil {
		id, err = k.connection.Identify(ctx)
	}
	if (errors.Is(err, context.DeadlineExceeded) || apierrors.IsTooManyRequests(err)) && k.connection.HeardSince(began) {
		return k.claimed, nil
	}
	return id, err
}

func (k *keeper) connect(ctx context.Context, kubeconfig []byte) error {
	config, err := member.ParseKubeconfig(kubeconfig, k.AllowExec)
	if err != nil {
		return err
	}
	options := k.Connection
	options.Changed = func(owner manifest.Owner) { k.Dispatcher.Changed(k.name, owner) }
	options.Troubled = func() { signal(k.troubled) }
	k.connection, err = member.Connect(ctx, config, options)
	k.kubeconfig, k.untilMeasure = kubeconfig, 0
	return err
}

func (k *keeper) disconnect() {
	if k.active {
		k.Dispatcher.Disconnect(k.name)
	}
	if k.connection != nil {
		k.connection.Close()
	}
	k.connection, k.kubeconfig, k.active = nil, nil, false
}

// renew replaces the token in the member's Secret if it asks for that and is due.
// The old token stays valid, so a failure leaves time to try again.
func (k *keeper) renew(ctx context.Context, cluster *v1alpha1.MemberCluster, secret *corev1.Secret) {
	if secret.Annotations[v1alpha1.AnnotationRenewToken] != "true" {
		return
	}
	kubeconfig, err := k.connection.RenewToken(ctx, k.kubeconfig, time.Now())
	if kubeconfig != nil {
		secret = secret.DeepCopy()
		secret.Data[cluster.Spec.KubeconfigSecretRef.Key] = kubeconfig
		_, err = k.Host.CoreV1().Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
		k.Recorder.Eventf(cluster, corev1.EventTypeWarning, "TokenNotRenewed", "the token will expire: %v", err)
	}
}
