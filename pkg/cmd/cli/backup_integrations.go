package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// backUpIntegrations saves the Integrations and, with --credentials, their Secrets.
func (r *backupRun) backUpIntegrations(ctx context.Context, backup *archive.Backup) error {
	list, err := r.hub.API.Integrations().List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsNotFound(err):
		// The server is of a release that has no Integrations.
		return nil
	case apierrors.IsForbidden(err):
		r.warn("left out the Integrations, which you may not list")
		return nil
	case err != nil:
		return err
	}
	for _, i := range list.Items {
		if damage.Is(&i) {
			r.lack("left out the Integration %s, which is damaged", i.Name)
			continue
		}
		backup.Integrations = append(backup.Integrations, archive.Integration{
			Metadata: archive.MetadataOf(i.ObjectMeta), Spec: i.Spec,
		})
		if i.Spec.SecretRef != nil {
			if err := r.backUpSecret(ctx, backup, i.Spec.SecretRef.Name, "the Integration "+i.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *env) restoreIntegration(ctx context.Context, saved archive.Integration) error {
	integration := &v1alpha1.Integration{ObjectMeta: saved.Metadata.ObjectMeta(), Spec: saved.Spec}
	_, err := e.hub.API.Integrations().Create(ctx, integration, metav1.CreateOptions{FieldManager: hub.FieldManager})
	switch {
	case apierrors.IsAlreadyExists(err):
		e.say("Integration %s exists, and is left as it is", integration.Name)
	case err != nil:
		return fmt.Errorf("restoring the Integration %s: %w", integration.Name, err)
	default:
		e.say("Integration %s restored", integration.Name)
	}
	return nil
}
