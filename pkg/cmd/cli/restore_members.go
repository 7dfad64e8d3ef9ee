package cli

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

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
	if err != nil {
		return err
	}
	// The server finds out the rest of the status again, but not which cluster this used to be.
	if saved.Status.ID != "" {
		if err := e.setMemberID(ctx, name, saved.Status.ID); err != nil {
			return err
		}
	}
	e.say("Member %s restored", name)
	e.warnOfMissingAccess(ctx, saved, hubNamespace)
	return nil
}

// warnOfMissingAccess tells the user to join a member again if the host lacks its agent's account or its Secret.
func (e *env) warnOfMissingAccess(ctx context.Context, saved archive.Member, hubNamespace string) {
	name := saved.Metadata.Name
	switch {
	case saved.Spec.Agent != nil:
		_, err := e.hub.Core.ServiceAccounts(hubNamespace).Get(ctx, tunnel.AccountName(name), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			e.warn("the agent of %s has no account in this host. "+
				"To give it one: %s join %[1]s --agent --member-context CONTEXT", name, e.program)
		}
	case saved.Spec.Source != nil:
		// The credentials of such a member come from its source, and not from join.
	default:
		_, err := e.hub.Core.Secrets(hubNamespace).Get(ctx, saved.Spec.KubeconfigSecretRef.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			e.warn("%s has no credentials. To give it new ones: %s join %[1]s --member-context CONTEXT",
				name, e.program)
		}
	}
}

// replaceBareMember gives a member that a source has made, and nobody has edited, the saved tenants, taints and gates.
// For any other member it returns the error exists.
func (e *env) replaceBareMember(ctx context.Context, saved *v1alpha1.MemberCluster, exists error) error {
	members := e.hub.API.MemberClusters()
	return retry.RetryOnConflict(conflictBackoff, func() error {
		member, err := members.Get(ctx, saved.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if member.Spec.Source == nil || source.Edited(member) {
			return exists
		}
		member.Labels = saved.Labels
		member.Annotations = saved.Annotations
		member.Spec = saved.Spec
		_, err = members.Update(ctx, member, metav1.UpdateOptions{FieldManager: hub.FieldManager})
		return err
	})
}
