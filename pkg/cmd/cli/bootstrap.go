package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// hostTaint keeps a selector such as {} from placing a Bundle on the host.
const hostTaint = "flotilla.dev/host"

type bootstrapVerb struct {
	*env
	git          gitFlags
	name, member string
	server       string
	adopt        string
	timeout      time.Duration
}

func (e *env) bootstrap() *cobra.Command {
	v := &bootstrapVerb{env: e}
	cmd := &cobra.Command{
		Use:   "bootstrap URL --path DIR",
		Short: "Keep the fleet's own Bundles and members in a repository",
		Long: `Join the host as a member, tainted so that no selector picks it and with no tenants.
Then create a ClusterBundle that delivers a folder of the repository to the host, and
wait until it is Ready. Bundles, ClusterBundles, MemberClusters and Integrations in that
folder are then kept as Git has them.

Whoever can write that folder is as strong as flotilla:admin, and as the hub's account
in the host. Protect its branch.

Deleting the ClusterBundle leaves all that it delivered. Pruning a Bundle or a member
that the folder has lost waits for an approval. A repository with a password needs an
Integration first. It is safe to run this again.`,
		Example: `  flotilla bootstrap https://git.example.com/platform/fleet.git --path fleet/

  # The server reaches its host at another address than you do
  flotilla bootstrap https://git.example.com/platform/fleet.git --path fleet/ \
    --member-server https://kubernetes.default.svc`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if v.git.path == "" {
				return usageError(cmd, errors.New("name the folder with --path"))
			}
			if err := refuseEmpty(cmd.Flags(), "ref"); err != nil {
				return err
			}
			v.git.url = args[0]
			return v.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	v.git.addPlaceTo(flags)
	flags.StringVar(&v.name, "name", "fleet", "the name of the ClusterBundle")
	flags.StringVar(&v.member, "member-name", "host", "the name of the host as a member, unless it is one already")
	flags.StringVar(&v.server, "member-server", "",
		"the address at which the server reaches its host, if it differs from yours")
	adoptFlag(cmd, &v.adopt, "take over the Bundles, members and other objects that exist already")
	flags.DurationVar(&v.timeout, "timeout", defaultTimeout, "how long to wait for each of the two; 0 is for ever")
	return cmd
}

func (v *bootstrapVerb) run(ctx context.Context) error {
	if err := errors.Join(checkName(v.name), checkName(v.member)); err != nil {
		return err
	}
	if err := v.connect(); err != nil {
		return err
	}
	joined, err := v.hostAsMember(ctx)
	if err != nil {
		return err
	}
	if joined != nil {
		v.member = joined.Name
	}
	// Whatever the hub would refuse is found before the host is touched.
	if _, err := v.saveBundle(ctx, joined, metav1.DryRunAll); err != nil {
		return input{}.explain(err)
	}
	if err := v.joinHost(ctx, joined); err != nil {
		return err
	}
	b, err := v.saveBundle(ctx, joined)
	if err != nil {
		return err
	}
	v.say("%s delivers %s of %s to %s.", hub.RefTo(b), v.git.path, v.git.url, v.member)
	v.say("Whoever can write that folder is as strong as flotilla:admin, so protect its branch.")
	wait := &waiter{env: v.env, until: v1alpha1.ConditionReady, timeout: v.timeout, timeoutCode: exitNo}
	return wait.await(ctx, hub.RefTo(b))
}

// hostAsMember returns the member that is the host, or nil. One whose first join has failed is known only by its taint.
func (v *bootstrapVerb) hostAsMember(ctx context.Context) (*v1alpha1.MemberCluster, error) {
	id, err := access.ClusterID(ctx, v.hostConfig)
	if err != nil {
		return nil, fmt.Errorf("reading the host's identity: %w", err)
	}
	members, err := v.hub.Members(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(members, func(m v1alpha1.MemberCluster) bool { return m.Status.ID == id }); i >= 0 {
		return &members[i], nil
	}
	i := slices.IndexFunc(members, func(m v1alpha1.MemberCluster) bool { return m.Name == v.member })
	switch {
	case i < 0:
		return nil, nil
	case members[i].Status.ID == "" && hasHostTaint(&members[i]):
		return &members[i], nil
	}
	return nil, advise(fmt.Errorf("%s is the name of another member", v.member), "Choose one with --member-name.")
}

func hasHostTaint(member *v1alpha1.MemberCluster) bool {
	return slices.ContainsFunc(member.Spec.Taints, func(taint v1alpha1.Taint) bool { return taint.Key == hostTaint })
}

// joinHost leaves a host that has joined as it is, unless its address needs mending. joined may be nil.
func (v *bootstrapVerb) joinHost(ctx context.Context, joined *v1alpha1.MemberCluster) error {
	join := &joinVerb{memberFlags: &memberFlags{env: v.env, isHost: true}, server: v.server, timeout: v.timeout}
	switch {
	case joined == nil:
		join.settings.taints = []string{hostTaint + ":" + string(v1alpha1.TaintEffectNoSchedule)}
	case v.server == "" && (view.MemberReady(joined) || !hasHostTaint(joined)):
		v.say("The host is the member %s already, and keeps its taints and tenants.", joined.Name)
		return nil
	}
	return join.run(ctx, v.member)
}

// saveBundle creates the ClusterBundle, or gives the one of an earlier run its source. joined may be nil.
func (v *bootstrapVerb) saveBundle(
	ctx context.Context, joined *v1alpha1.MemberCluster, dryRun ...string,
) (*v1alpha1.Bundle, error) {
	ref := hub.Ref{Name: v.name}
	b, err := v.hub.Get(ctx, ref)
	isNew := hub.IsMissing(err)
	switch {
	case isNew:
		b = v.newBundle(joined)
	case err != nil:
		return nil, err
	case len(b.Spec.Sources) != 1 || !slices.Equal(b.Spec.Placement.Clusters, []string{v.member}):
		return nil, advise(fmt.Errorf("%s exists, and bootstrap did not make it", ref),
			"Choose another name with --name.")
	}
	if err := v.git.applyTo(b); err != nil {
		return nil, err
	}
	if v.adopt != "" {
		b.Spec.Adoption = v1alpha1.AdoptionPolicy(v.adopt)
	}
	if isNew {
		return v.hub.Create(ctx, b, dryRun...)
	}
	patch := []patchOperation{
		{"test", "/metadata/generation", b.Generation},
		{"add", "/spec/sources", b.Spec.Sources},
		{"add", "/spec/adoption", b.Spec.Adoption},
	}
	return v.hub.Patch(ctx, ref, types.JSONPatchType, patch, dryRun...)
}

func (v *bootstrapVerb) newBundle(joined *v1alpha1.MemberCluster) *v1alpha1.Bundle {
	b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: v.name}}
	b.Spec.DeletionPolicy = v1alpha1.DeletionOrphan
	b.Spec.Placement.Clusters = []string{v.member}
	keys := []string{hostTaint}
	if joined != nil {
		for _, taint := range joined.Spec.Taints {
			keys = append(keys, taint.Key)
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		toleration := v1alpha1.Toleration{Key: key, Operator: v1alpha1.TolerationExists}
		b.Spec.Placement.Tolerations = append(b.Spec.Placement.Tolerations, toleration)
	}
	return b
}
