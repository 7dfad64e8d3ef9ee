package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// probeTimeout is how long uninstall gives the server to show that it is up.
const probeTimeout = 15 * time.Second

type uninstallVerb struct {
	*env
	yes, force bool
	timeout    time.Duration
}

func (e *env) uninstall() *cobra.Command {
	u := &uninstallVerb{env: e}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Dissolve the fleet, and leave every workload running",
		Long: `Delete every Bundle with policy Orphan, unjoin every member, remove their
agents, and remove the APIService. No workload is deleted, and no namespace of the
host is left unable to be deleted. Afterwards, remove the server the way you
installed it.

Stop any GitOps tool that manages Bundles first, and consider a backup.
If it is interrupted, run it again.

It changes nothing while the server or a member is down, unless it is forced.
With the server down, --force removes only the APIService. That unblocks the
deletion of namespaces, and installing the server again undoes it.`,
		Example: `  flotilla backup last.backup
  flotilla uninstall

  # The server is gone, and namespaces of the host hang in Terminating
  flotilla uninstall --force`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return u.run(cmd.Context()) },
	}
	cmd.Flags().BoolVarP(&u.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&u.force, "force", false,
		"go on although the server or a member is down, which leaves Flotilla's marks on objects")
	cmd.Flags().DurationVar(&u.timeout, "timeout", 10*time.Minute,
		"how long to wait for the objects to be released; 0 is for ever")
	return cmd
}

func (u *uninstallVerb) run(ctx context.Context) error {
	if err := u.connect(); err != nil {
		return err
	}
	if _, err := u.hub.APIServices.Get(ctx, hub.APIService, metav1.GetOptions{}); err != nil {
		return err
	}
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	members, err := u.hub.Members(probe)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if apierrors.IsForbidden(err) {
		return err
	}
	if err != nil {
		return u.withoutServer(ctx, err)
	}
	identity, err := u.hub.Identity(ctx)
	if err != nil {
		return err
	}
	bundles, err := u.hub.AllBundles(ctx)
	if err != nil {
		return err
	}
	if err := u.checkMembers(members); err != nil {
		return err
	}
	what := fmt.Sprintf("This deletes %s and %s from the hub at %s. Their workloads keep running.",
		view.Count(len(bundles), "Bundle"), view.Count(len(members), "member"), u.host)
	if err := u.requireYes(what); err != nil {
		return err
	}
	if err := u.dissolve(ctx, identity); err != nil {
		return err
	}
	if err := u.removeAPIService(ctx); err != nil {
		return err
	}
	// The records are left to the user, because deleting them cannot be undone and a backup does not hold them.
	u.say("Members keep the records of what charts drew and which Jobs ran, "+
		"so that a restore finds the same passwords.\n"+
		"If you will not restore this hub, run in each:\n  kubectl delete secrets -n %s -l %s=%s",
		access.Namespace, v1alpha1.LabelRecord, identity.Name)
	u.say("Now remove the server the way you installed it, for example:\n  helm uninstall flotilla -n %s",
		identity.Namespace)
	return nil
}

// withoutServer removes only the APIService, and only with --force. cause is why the server seems to be down.
func (u *uninstallVerb) withoutServer(ctx context.Context, cause error) error {
	if !u.force {
		return advise(fmt.Errorf("the server does not answer, so nothing can be released: %w", cause),
			"Nothing was changed. Bring the server back and run uninstall again; to see why it is down:\n"+
				"  kubectl describe apiservice %s\n"+
				"Until then, no namespace of the host can finish being deleted. "+
				"To unblock that now, by removing only the APIService:\n"+
				"  %s uninstall --force",
			hub.APIService, u.program)
	}
	what := "The server does not answer. This removes only its APIService from " + u.host + "."
	if err := u.requireYes(what); err != nil {
		return err
	}
	if err := u.removeAPIService(ctx); err != nil {
		return err
	}
	u.warn("objects in the members keep running with the label %s, and the hub's accounts and Secrets stay.\n"+
		"To remove those too, install the server again on the same data, and run uninstall again.", v1alpha1.LabelHub)
	return nil
}

// checkMembers refuses to go on without --force while the hub cannot write to some member.
func (u *uninstallVerb) checkMembers(members []v1alpha1.MemberCluster) error {
	var down []string
	for _, member := range members {
		if view.Writable(&member) {
			continue
		}
		verdict := view.OfMember(&member)
		line := fmt.Sprintf("%s is %s: %s", member.Name, verdict.Word, verdict.Why())
		down = append(down, strings.TrimSuffix(line, ": "))
	}
	if len(down) == 0 || u.force {
		return nil
	}
	err := fmt.Errorf("the objects in %s cannot be released:\n%s", view.Count(len(down), "member"), listed(down))
	return advise(err,
		"Nothing was changed. Bring the members back, or add --force to leave Flotilla's marks and account in them.")
}

// requireYes is stricter than confirm: it takes the whole word, and refuses if nobody can be asked.
func (u *uninstallVerb) requireYes(what string) error {
	if u.yes {
		return nil
	}
	if !isTerminal(u.In) {
		return advise(errors.New("there is no terminal to ask on"), "%s Add --yes to go on.", what)
	}
	fmt.Fprintf(u.ErrOut, "%s\nType yes to go on: ", what)
	answer, _ := bufio.NewReader(u.In).ReadString('\n') // No answer is a no.
	if strings.TrimSpace(answer) != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// dissolve lets the Bundles go first. If the members did, placement would move
// their replicas to those that are left.
func (u *uninstallVerb) dissolve(ctx context.Context, identity hub.Identity) error {
	ctx, cancel := withTimeout(ctx, u.timeout)
	defer cancel()
	if err := u.releaseBundles(ctx); err != nil {
		return err
	}
	members, err := u.hub.Members(ctx)
	if err != nil {
		return err
	}
	for _, member := range members {
		d := departure{env: u.env, identity: identity, name: member.Name}
		if err := d.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// releaseBundles deletes every Bundle with policy Orphan, and waits until none is left.
func (u *uninstallVerb) releaseBundles(ctx context.Context) error {
	released := map[hub.Ref]types.UID{}
	var left []string
	var lastAnnounced string
	// Each round lists whole Bundles, so it is not repeated often.
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		firstRound := len(released) == 0
		bundles, err := u.hub.AllBundles(ctx)
		if err != nil {
			return false, err
		}
		left = nil
		for _, b := range bundles {
			ref := hub.RefTo(b)
			left = append(left, ref.String())
			uid, seen := released[ref]
			if uid == b.UID {
				continue
			}
			if seen {
				return false, advise(fmt.Errorf("%s was created again", ref),
					"Stop the tool that manages it, and run uninstall again.")
			}
			if err := u.orphan(ctx, ref); err != nil && !hub.IsMissing(err) {
				return false, fmt.Errorf("releasing %s: %w", ref, err)
			}
			released[ref] = b.UID
			u.say("Releasing the objects of %s.", ref)
		}
		names := view.Names(left)
		if !firstRound && names != "" && names != lastAnnounced {
			lastAnnounced = names
			u.say("Waiting for %s.", names)
		}
		return len(bundles) == 0, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return advise(fmt.Errorf("still not released after %s: %s", u.timeout, view.Names(left)),
			"No workload was deleted. %q says what they wait for; then run uninstall again.", u.program+" status")
	}
	return err
}

// orphan deletes a Bundle only in a version whose policy is Orphan, whoever else writes to it.
func (u *uninstallVerb) orphan(ctx context.Context, ref hub.Ref) error {
	return retry.RetryOnConflict(conflictBackoff, func() error {
		patch := map[string]any{"spec": map[string]any{"deletionPolicy": v1alpha1.DeletionOrphan}}
		b, err := u.hub.Patch(ctx, ref, types.MergePatchType, patch)
		if err != nil {
			return err
		}
		return u.hub.Delete(ctx, b)
	})
}

func (u *uninstallVerb) removeAPIService(ctx context.Context) error {
	err := u.hub.APIServices.Delete(ctx, hub.APIService, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing the APIService: %w", err)
	}
	u.say("Removed the APIService %s.", hub.APIService)
	return nil
}
