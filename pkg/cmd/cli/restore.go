package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) restore() *cobra.Command {
	var clusterScoped bool
	cmd := &cobra.Command{
		Use:   "restore FILE [NAME...]",
		Short: "Bring a backup into a hub, with every Bundle suspended",
		Long: `Create the members, Integrations and Bundles of a backup that the hub lacks. What it
already has is left alone, so an interrupted restore can be run again.

With NAME, -n or --cluster-scoped, only the Bundles that match come back, and no
member or Integration does.

The Bundles come back suspended, because the members may have moved on since.
Check each with "diff NAME", then resume. They recognise their objects, so nothing
is created again. For that the hub must have the name that it had.

What a restored Bundle would delete from a member is held until you approve it.`,
		Example: `  flotilla restore hub.backup
  flotilla diff web -n shop
  flotilla resume --restored

  # Only one Bundle, which was deleted by mistake
  flotilla restore hub.backup web -n shop

  gpg --decrypt hub.backup.gpg | flotilla restore -`,
		Args: takes(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			backup, err := e.readBackup(args[0])
			if err != nil {
				return err
			}
			namespace, explicit, err := e.namespace()
			if !explicit {
				namespace = ""
			}
			if err == nil && (explicit || clusterScoped || len(args) > 1) {
				err = backup.Pick(namespace, clusterScoped, args[1:])
			}
			if err != nil {
				return err
			}
			return e.restoreHub(cmd.Context(), backup)
		},
	}
	cmd.Flags().BoolVar(&clusterScoped, "cluster-scoped", false, "restore only ClusterBundles")
	return cmd
}

func (e *env) readBackup(path string) (*archive.Backup, error) {
	if path == "-" {
		return archive.Decode(e.In)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	backup, err := archive.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return backup, nil
}

func (e *env) restoreHub(ctx context.Context, backup *archive.Backup) error {
	if err := e.connect(); err != nil {
		return err
	}
	identity, err := e.hub.Identity(ctx)
	if err != nil {
		return err
	}
	if identity.Name != backup.Hub {
		return advise(fmt.Errorf("the backup is of the hub %s, and this is %s, which would not recognise its objects",
			backup.Hub, identity.Name),
			"Nothing was changed. Make sure that the old hub has stopped, start this server with --hub-name=%s (in the chart: --set hubName=%[1]s), and restore again.", backup.Hub)
	}
	if _, err := e.hub.Members(ctx); err != nil {
		return err
	}
	e.say("Restoring a backup that is %s old.", view.Age(backup.Time, time.Now()))
	if err := e.restoreHostObjects(ctx, backup, identity.Namespace); err != nil {
		return err
	}
	for _, member := range backup.Members {
		if err := e.restoreMember(ctx, member, identity.Namespace); err != nil {
			return fmt.Errorf("restoring the member %s: %w", member.Metadata.Name, err)
		}
	}
	for _, integration := range backup.Integrations {
		if err := e.restoreIntegration(ctx, integration); err != nil {
			return err
		}
	}
	// One Bundle that is refused must not keep the rest from coming back.
	var failures []error
	for _, saved := range backup.Bundles {
		ref := hub.Ref{Namespace: saved.Metadata.Namespace, Name: saved.Metadata.Name}
		if err := e.restoreBundle(ctx, ref, saved, backup.Charts); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			failures = append(failures, fmt.Errorf("restoring %s: %w", ref, err))
		}
	}
	if len(failures) > 0 {
		return advise(errors.Join(failures...), "The rest is restored. Remove the cause, and run restore again.")
	}
	e.say("To see what a Bundle would change: %s diff NAME -n NAMESPACE\nTo resume all that ran before:     %[1]s resume --restored", e.program)
	return nil
}

func (e *env) restoreHostObjects(ctx context.Context, backup *archive.Backup, hubNamespace string) error {
	namespaces := e.hub.Core.Namespaces()
	for _, saved := range backup.Namespaces {
		_, err := namespaces.Get(ctx, saved.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: saved.ObjectMeta()},
				metav1.CreateOptions{FieldManager: hub.FieldManager})
		}
		if err != nil {
			return fmt.Errorf("restoring the namespace %s: %w", saved.Name, err)
		}
	}
	for _, saved := range backup.Credentials {
		secret := &corev1.Secret{ObjectMeta: saved.Metadata.ObjectMeta(), Type: saved.Type, Data: saved.Data}
		secret.Namespace = hubNamespace
		// One that is there has the newer token.
		_, err := e.hub.Core.Secrets(hubNamespace).Create(ctx, secret,
			metav1.CreateOptions{FieldManager: hub.FieldManager})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("restoring the Secret %s: %w", secret.Name, err)
		}
	}
	return nil
}

func (e *env) restoreMember(ctx context.Context, saved archive.Member, hubNamespace string) error {
	name := saved.Metadata.Name
	member := &v1alpha1.MemberCluster{ObjectMeta: saved.Metadata.ObjectMeta(), Spec: saved.Spec}
	_, err := e.hub.API.MemberClusters().Create(ctx, member, metav1.CreateOptions{FieldManager: hub.FieldManager})
	if apierrors.IsAlreadyExists(err) {
		err = e.replaceBareMember(ctx, member, err)
	}
	if apierrors.IsAlreadyExists(err) {
		e.say("Member %s exists, and is left as it is", name)
		return nil
	}
	// The server finds out the rest of the status again, but not which cluster this used to be.
	if err == nil && saved.Status.ID != "" {
		err = e.setMemberID(ctx, name, saved.Status.ID)
	}
	if err != nil {
		return err
	}
	e.say("Member %s restored", name)
	if saved.Spec.Agent != nil {
		if _, err := e.hub.Core.ServiceAccounts(hubNamespace).Get(ctx, tunnel.AccountName(name),
			metav1.GetOptions{}); apierrors.IsNotFound(err) {
			e.warn("the agent of %s has no account in this host. To give it one: %s join %[1]s --agent --member-context CONTEXT", name, e.program)
		}
		return nil
	} else if saved.Spec.Source != nil {
		return nil
	}
	if _, err := e.hub.Core.Secrets(hubNamespace).Get(ctx, saved.Spec.KubeconfigSecretRef.Name,
		metav1.GetOptions{}); apierrors.IsNotFound(err) {
		e.warn("%s has no credentials. To give it new ones: %s join %[1]s --member-context CONTEXT", name, e.program)
	}
	return nil
}

// replaceBareMember gives a member that a source has made, and nobody has edited, the saved tenants, taints and gates.
// For any other it returns exists.
func (e *env) replaceBareMember(ctx context.Context, saved *v1alpha1.MemberCluster, exists error) error {
	members := e.hub.API.MemberClusters()
	return retry.RetryOnConflict(conflictBackoff, func() error {
		member, err := members.Get(ctx, saved.Name, metav1.GetOptions{})
		if err != nil {
			return err
		} else if member.Spec.Source == nil || source.Edited(member) {
			return exists
		}
		member.Labels = saved.Labels
		member.Annotations = saved.Annotations
		member.Spec = saved.Spec
		_, err = members.Update(ctx, member, metav1.UpdateOptions{FieldManager: hub.FieldManager})
		return err
	})
}

func (e *env) restoreBundle(ctx context.Context, ref hub.Ref, saved archive.Bundle, charts map[string][]byte) error {
	mark := v1alpha1.RestoreAwaitingResume
	if saved.Spec.Suspend {
		mark = saved.Metadata.Annotations[v1alpha1.AnnotationRestore]
	}
	b := (&v1alpha1.Bundle{ObjectMeta: saved.Metadata.ObjectMeta(), Spec: saved.Spec}).DeepCopy()
	b.Spec.Suspend = true
	if limit := b.Spec.RevisionHistoryLimit; limit != nil && *limit > validation.MaxRevisionHistory {
		e.warn("%s had a revisionHistoryLimit of %d, and gets the most that is allowed now, %d",
			ref, *limit, validation.MaxRevisionHistory)
		*limit = validation.MaxRevisionHistory
	}
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, v1alpha1.AnnotationRestore, v1alpha1.RestoreIncomplete)
	b, err := e.hub.Create(ctx, b)
	if apierrors.IsAlreadyExists(err) {
		b, err = e.hub.Get(ctx, ref)
	}
	if err != nil {
		return err
	}
	if b.Annotations[v1alpha1.AnnotationRestore] != v1alpha1.RestoreIncomplete || !b.Spec.Suspend {
		e.say("%s exists, and is left as it is", ref)
		return nil
	}
	// The numbers of the saved revisions would name other content than this.
	if !sameResources(b.Spec.Resources, saved.Spec.Resources) || !sameCharts(b.Spec.Charts, saved.Spec.Charts) {
		return errors.New("it is partly restored from another backup, or was edited since; remove it with kubectl delete --cascade=orphan")
	}
	for _, revision := range saved.Revisions {
		restored := &v1alpha1.BundleRevision{
			Revision: revision.Number, Content: revision.Content, Artifacts: revision.Artifacts,
			Author: revision.Author, ChangeCause: revision.ChangeCause,
		}
		if len(restored.Artifacts) == 0 {
			// A revision that was stored without artifacts takes its digests from the pins.
			restored.Artifacts, _ = artifact.Pinned(saved.Status.ChartPins, revision.Number, &revision.Content)
		}
		if err := e.hub.RestoreRevision(ctx, ref, restored); err != nil {
			return fmt.Errorf("revision %d: %w", revision.Number, err)
		}
	}
	if err := e.restoreStatus(ctx, ref, saved.Status); err != nil {
		return fmt.Errorf("status: %w", err)
	}
	if err := e.restoreCharts(ctx, saved.Status.ChartPins, charts); err != nil {
		return err
	}
	patch := hub.RestoreMarkPatch(mark)
	if len(saved.ManagedFields) > 0 {
		patch["metadata"].(map[string]any)["managedFields"] = saved.ManagedFields
	}
	if _, err := e.hub.Patch(ctx, ref, types.MergePatchType, patch); err != nil {
		return err
	}
	e.say("%s restored at revision %d, suspended", ref, saved.Status.Revision)
	return nil
}

func (e *env) restoreStatus(ctx context.Context, ref hub.Ref, status v1alpha1.BundleStatus) error {
	plan.MarkRestored(&status)
	return retry.RetryOnConflict(conflictBackoff, func() error {
		b, err := e.hub.Get(ctx, ref)
		if err != nil {
			return err
		}
		// The saved conditions speak of generations that this object never had.
		status.ObservedGeneration = b.Status.ObservedGeneration
		status.Conditions = b.Status.Conditions
		// These were given to the Bundle of another UID.
		status.MemberApprovals = nil
		status.Emergency = nil
		b.Status = status
		_, err = e.hub.UpdateStatus(ctx, b)
		return err
	})
}

func sameResources(a, b []runtime.RawExtension) bool {
	return slices.EqualFunc(a, b, func(a, b runtime.RawExtension) bool {
		first, _ := manifest.Canonical(a.Raw)
		second, _ := manifest.Canonical(b.Raw)
		return bytes.Equal(first, second)
	})
}

func sameCharts(a, b []v1alpha1.Chart) bool {
	spelled := func(charts []v1alpha1.Chart) []byte {
		text, _ := json.Marshal(charts) // They were decoded from JSON.
		text, _ = manifest.Canonical(text)
		return text
	}
	return len(a)+len(b) == 0 || bytes.Equal(spelled(a), spelled(b))
}
