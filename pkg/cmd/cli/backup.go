package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) backup() *cobra.Command {
	var credentials, overwrite bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the hub to a file",
		Long: `Save the hub's name, its members and Integrations, and every Bundle with its status,
revisions and charts. The file is readable by you alone, and appears only when it
is whole. It holds the Secrets that Bundles carry inline, but not what fromHost and
valuesFrom refer to. The role flotilla:backup has the rights that this needs.`,
		Example: `  flotilla backup hub.backup

  # With the members' kubeconfigs, encrypted on the way out
  flotilla backup - --credentials | gpg --symmetric > hub.backup.gpg`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			// A schedule that ran against an emptied hub would otherwise destroy the one good copy.
			if info, err := os.Lstat(path); err == nil && path != "-" && !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a plain file; name one, or - for standard output", path)
			} else if err == nil && path != "-" && !overwrite {
				return advise(fmt.Errorf("%s exists", path), "Choose another name, or add --overwrite.")
			}
			run := &backupRun{env: e}
			backup, err := run.take(cmd.Context(), credentials)
			if err != nil {
				return err
			}
			if _, err := os.Lstat(path); run.lacks && err == nil && path != "-" {
				return advise(fmt.Errorf("%s is left as it is, because it may have the last copy of what was left out",
					path), "Choose another name.")
			}
			if path == "-" {
				return archive.Encode(e.Out, backup)
			}
			if err := archive.Save(path, backup); err != nil {
				return fmt.Errorf("writing %s: %w", path, err)
			}
			saved := view.Count(len(backup.Bundles), "Bundle")
			if len(backup.Integrations) > 0 {
				saved += ", " + view.Count(len(backup.Integrations), "Integration")
			}
			e.say("Saved %s, %s and %s to %s", saved, view.Count(len(backup.Members), "member"),
				view.Count(len(backup.Credentials), "credential"), path)
			return nil
		},
	}
	cmd.Flags().BoolVar(&credentials, "credentials", false,
		"save the Secrets of members and Integrations too, which make whoever has the file the members' administrator")
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "replace FILE if it exists")
	return cmd
}

// backupRun is the taking of one backup.
type backupRun struct {
	*env
	// lacks is true once something has been left out of which an earlier backup may have the last copy.
	lacks bool
}

func (r *backupRun) lack(format string, arguments ...any) {
	r.lacks = true
	r.warn(format, arguments...)
}

// leaveOutDamaged takes the placeholders of damaged members and Bundles out of a backup.
func (r *backupRun) leaveOutDamaged(backup *archive.Backup) {
	damaged := func(name string, conditions []metav1.Condition) bool {
		ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.Reason != v1alpha1.ReasonDamaged {
			return false
		}
		r.lack("left out %s, which is damaged", name)
		return true
	}
	backup.Members = slices.DeleteFunc(backup.Members, func(m archive.Member) bool {
		return damaged("the member "+m.Metadata.Name, m.Status.Conditions)
	})
	backup.Bundles = slices.DeleteFunc(backup.Bundles, func(b archive.Bundle) bool {
		return damaged(hub.Ref{Namespace: b.Metadata.Namespace, Name: b.Metadata.Name}.String(), b.Status.Conditions)
	})
}

func (r *backupRun) take(ctx context.Context, credentials bool) (*archive.Backup, error) {
	if err := r.connect(); err != nil {
		return nil, err
	}
	identity, err := r.hub.Identity(ctx)
	if err != nil {
		return nil, err
	}
	members, err := r.hub.Members(ctx)
	if err != nil {
		return nil, err
	}
	backup := &archive.Backup{Hub: identity.Name, Time: metav1.Now()}
	saved := map[string]bool{"": true}
	saveSecret := func(name, of string) error {
		if !credentials || saved[name] {
			return nil
		}
		saved[name] = true
		secret, err := r.hub.Core.Secrets(identity.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			r.warn("%s has no Secret to save", of)
			return nil
		} else if err == nil {
			backup.Credentials = append(backup.Credentials, archive.Credential{
				Metadata: archive.MetadataOf(secret.ObjectMeta), Type: secret.Type, Data: secret.Data,
			})
		}
		return err
	}
	for _, member := range members {
		if member.DeletionTimestamp != nil {
			r.warn("left out the member %s, which is leaving", member.Name)
			continue
		}
		backup.Members = append(backup.Members, archive.Member{
			Metadata: archive.MetadataOf(member.ObjectMeta), Spec: member.Spec, Status: member.Status,
		})
		if err := saveSecret(member.Spec.KubeconfigSecretRef.Name, "the member "+member.Name); err != nil {
			return nil, err
		}
	}
	err = errors.Join(r.backUpIntegrations(ctx, backup, saveSecret), r.backUpBundles(ctx, backup),
		r.backUpCharts(ctx, backup), r.backUpNamespaces(ctx, backup))
	r.leaveOutDamaged(backup)
	return backup, err
}

func (r *backupRun) backUpBundles(ctx context.Context, backup *archive.Backup) error {
	// A revision is stored before a status names it, so this order finds all that are named.
	bundles, err := r.hub.AllBundles(ctx)
	if err != nil {
		return err
	}
	revisions, err := r.hub.AllRevisions(ctx)
	if err != nil {
		return err
	}
	// A damaged revision does not say whose it is.
	for _, revision := range revisions[""] {
		if damage.Is(revision) {
			r.lack("left out the revision %s, which is damaged", klog.KObj(revision))
		}
	}
	for _, b := range bundles {
		if b.DeletionTimestamp != nil {
			r.warn("left out %s, which is being deleted", hub.RefTo(b))
			continue
		}
		saved := archive.Bundle{
			Metadata: archive.MetadataOf(b.ObjectMeta), ManagedFields: b.ManagedFields, Spec: b.Spec, Status: b.Status,
		}
		for _, revision := range revisions[string(b.UID)] {
			// A later one belongs to an edit that was made after the Bundle was read.
			if revision.Revision <= b.Status.Revision {
				saved.Revisions = append(saved.Revisions, archive.Revision{
					Number: revision.Revision, Content: revision.Content, Artifacts: revision.Artifacts,
					Author: revision.Author, ChangeCause: revision.ChangeCause,
				})
			}
		}
		if isMasked(b, saved.Revisions) {
			return advise(fmt.Errorf("the secrets in %s are hidden from you, so a backup could not restore it",
				hub.RefTo(b)),
				"Take the backup as somebody who has the role flotilla:backup.")
		}
		backup.Bundles = append(backup.Bundles, saved)
	}
	return nil
}

// isMasked reports whether the server has put its marker in place of any secret of a Bundle or its revisions.
func isMasked(b *v1alpha1.Bundle, revisions []archive.Revision) bool {
	holdsMarker := func(revision archive.Revision) bool { return masking.Holds(&revision.Content) }
	return masking.FindInBundle(b) != nil || slices.ContainsFunc(revisions, holdsMarker)
}

func (r *backupRun) backUpNamespaces(ctx context.Context, backup *archive.Backup) error {
	saved := map[string]bool{"": true}
	for _, b := range backup.Bundles {
		name := b.Metadata.Namespace
		if saved[name] {
			continue
		}
		saved[name] = true
		switch namespace, err := r.hub.Core.Namespaces().Get(ctx, name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			backup.Namespaces = append(backup.Namespaces, archive.Metadata{Name: name})
		case err != nil:
			return err
		default:
			backup.Namespaces = append(backup.Namespaces, archive.Metadata{Name: name, Labels: namespace.Labels})
		}
	}
	return nil
}
