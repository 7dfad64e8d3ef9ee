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

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// backupRun is the taking of one backup.
type backupRun struct {
	*env
	credentials bool
	overwrite   bool

	// hubNamespace is where the Secrets of members and Integrations are.
	hubNamespace string
	// seenSecrets has the names of the Secrets that were asked for already.
	seenSecrets map[string]bool
	// lacks is true once something has been left out of which an earlier backup may have the last copy.
	lacks bool
}

func (e *env) backup() *cobra.Command {
	r := &backupRun{env: e, seenSecrets: map[string]bool{}}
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
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().BoolVar(&r.credentials, "credentials", false,
		"save the Secrets of members and Integrations too, which make whoever has the file the members' administrator")
	cmd.Flags().BoolVar(&r.overwrite, "overwrite", false, "replace FILE if it exists")
	return cmd
}

func (r *backupRun) run(ctx context.Context, path string) error {
	if err := r.checkDestination(path); err != nil {
		return err
	}
	backup, err := r.take(ctx)
	if err != nil {
		return err
	}
	if path == "-" {
		return archive.Encode(r.Out, backup)
	}
	if r.lacks && pathExists(path) {
		return advise(fmt.Errorf("%s is left as it is, because it may have the last copy of what was left out", path),
			"Choose another name.")
	}
	if err := archive.Save(path, backup); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	saved := view.Count(len(backup.Bundles), "Bundle")
	if len(backup.Integrations) > 0 {
		saved += ", " + view.Count(len(backup.Integrations), "Integration")
	}
	r.say("Saved %s, %s and %s to %s",
		saved, view.Count(len(backup.Members), "member"), view.Count(len(backup.Credentials), "credential"), path)
	return nil
}

// checkDestination refuses to replace a file without --overwrite.
// A schedule that ran against an emptied hub would otherwise destroy the one good copy.
func (r *backupRun) checkDestination(path string) error {
	if path == "-" {
		return nil
	}
	info, err := os.Lstat(path)
	exists := err == nil
	switch {
	case exists && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file; name one, or - for standard output", path)
	case exists && !r.overwrite:
		return advise(fmt.Errorf("%s exists", path), "Choose another name, or add --overwrite.")
	}
	return nil
}

// pathExists counts a symbolic link too, even if it leads nowhere.
func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// lack warns that something is left out of which an earlier backup may have the last copy.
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
		ref := hub.Ref{Namespace: b.Metadata.Namespace, Name: b.Metadata.Name}
		return damaged(ref.String(), b.Status.Conditions)
	})
}

// take reads from the hub all that a backup holds.
func (r *backupRun) take(ctx context.Context) (*archive.Backup, error) {
	if err := r.connect(); err != nil {
		return nil, err
	}
	identity, err := r.hub.Identity(ctx)
	if err != nil {
		return nil, err
	}
	r.hubNamespace = identity.Namespace
	members, err := r.hub.Members(ctx)
	if err != nil {
		return nil, err
	}
	backup := &archive.Backup{Hub: identity.Name, Time: metav1.Now()}
	if err := r.backUpMembers(ctx, backup, members); err != nil {
		return nil, err
	}
	// Each of these steps runs even if another has failed, so that the user hears of all failures at once.
	integrationsErr := r.backUpIntegrations(ctx, backup)
	bundlesErr := r.backUpBundles(ctx, backup)
	chartsErr := r.backUpCharts(ctx, backup)
	namespacesErr := r.backUpNamespaces(ctx, backup)
	r.leaveOutDamaged(backup)
	return backup, errors.Join(integrationsErr, bundlesErr, chartsErr, namespacesErr)
}

func (r *backupRun) backUpMembers(ctx context.Context, backup *archive.Backup, members []v1alpha1.MemberCluster) error {
	for _, member := range members {
		if member.DeletionTimestamp != nil {
			r.warn("left out the member %s, which is leaving", member.Name)
			continue
		}
		backup.Members = append(backup.Members, archive.Member{
			Metadata: archive.MetadataOf(member.ObjectMeta), Spec: member.Spec, Status: member.Status,
		})
		err := r.backUpSecret(ctx, backup, member.Spec.KubeconfigSecretRef.Name, "the member "+member.Name)
		if err != nil {
			return err
		}
	}
	return nil
}

// backUpSecret saves a Secret once, if --credentials was given. owner says whose it is, for a warning.
func (r *backupRun) backUpSecret(ctx context.Context, backup *archive.Backup, name, owner string) error {
	if !r.credentials || name == "" || r.seenSecrets[name] {
		return nil
	}
	r.seenSecrets[name] = true
	secret, err := r.hub.Core.Secrets(r.hubNamespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		r.warn("%s has no Secret to save", owner)
		return nil
	}
	if err != nil {
		return err
	}
	backup.Credentials = append(backup.Credentials, archive.Credential{
		Metadata: archive.MetadataOf(secret.ObjectMeta), Type: secret.Type, Data: secret.Data,
	})
	return nil
}
