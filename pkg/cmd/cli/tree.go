package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// parallelTrees is how many trees the server reads at once for one user.
const parallelTrees = 8

type treeVerb struct {
	*target
	members   []string
	format    string
	allEvents bool
}

func (e *env) tree() *cobra.Command {
	t := &treeVerb{}
	cmd := &cobra.Command{
		Use:   "tree NAME",
		Short: "Show a Bundle's objects in its members, down to the pods",
		Long: `Show what a Bundle has in each member and what that owns, each with its state and its
cause. It needs no credentials of the members. What cannot be read is named, and
makes the exit code 1 once the rest has been shown.`,
		Example: `  flotilla tree web -n shop
  flotilla tree web -n shop --member eu-1 --events`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return t.run(cmd.Context(), args[0]) },
	}
	t.target = e.targetOf(cmd)
	e.membersFlag(cmd, &t.members)
	cmd.Flags().BoolVar(&t.allEvents, "events", false,
		"show all recent Events, and not only the warnings about what is not Ready")
	outputFlag(cmd, &t.format, "print the trees")
	return cmd
}

func (t *treeVerb) run(ctx context.Context, name string) error {
	b, err := t.find(ctx, name)
	if err != nil {
		return err
	}
	members, err := t.membersToInspect(ctx, b, t.members, "tree")
	if err != nil {
		return err
	}
	var trees []*v1alpha1.Tree
	var missed []string
	for i, awaitTree := range t.readTrees(ctx, hub.RefTo(b), members) {
		tree, err := awaitTree()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			missed = append(missed, members[i])
			t.warnOfMember(members[i], err)
			continue
		}
		t.warnOfTree(tree)
		if len(tree.Warnings) > 0 {
			missed = append(missed, members[i])
		}
		if t.format == "" {
			t.say("%s", t.style.Tree(tree, t.allEvents, time.Now()))
		} else {
			tree.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("Tree"))
			trees = append(trees, tree)
		}
	}
	if t.format != "" {
		if err := printAs(t.Out, t.format, list(trees)); err != nil {
			return err
		}
	}
	return missedMembers(missed)
}

func (e *env) membersFlag(cmd *cobra.Command, members *[]string) {
	cmd.Flags().StringSliceVar(members, "member", nil, "look only into these members")
	completeFlag(cmd, "member", e.completeMembers)
}

// membersToInspect returns the members that were named, or else all of the Bundle's.
// It first checks the right to the subresources, so that a missing one is reported once and not for each member.
func (e *env) membersToInspect(
	ctx context.Context, b *v1alpha1.Bundle, named []string, subresources ...string,
) ([]string, error) {
	ref := hub.RefTo(b)
	for _, subresource := range subresources {
		if e.hub.Denies(ctx, ref.Right("get", subresource)) {
			resource := v1alpha1.Resource(ref.Resource() + "/" + subresource)
			return nil, apierrors.NewForbidden(resource, ref.Name, errors.New("you may not get it"))
		}
	}
	if len(named) == 0 {
		named = placedOn(b)
	}
	if len(named) == 0 {
		return nil, advise(fmt.Errorf("%s is placed on no member", ref),
			"To see why: %s status %s", e.program, ref.Args())
	}
	return sortedUnique(named), nil
}

// placedOn returns the names of a Bundle's members, sorted.
func placedOn(b *v1alpha1.Bundle) (members []string) {
	for _, cluster := range b.Status.Clusters {
		members = append(members, cluster.Name)
	}
	return members
}

// readTrees starts to read the members' trees, and returns for each a function that waits for it.
func (e *env) readTrees(ctx context.Context, ref hub.Ref, members []string) []func() (*v1alpha1.Tree, error) {
	answers := make([]func() (*v1alpha1.Tree, error), len(members))
	for i, member := range members {
		answers[i] = sync.OnceValues(func() (*v1alpha1.Tree, error) { return e.hub.Tree(ctx, ref, member) })
	}
	// Each tree is read once, by this goroutine or by the caller, whichever asks first. The caller gets any error.
	go func() {
		var group errgroup.Group
		group.SetLimit(parallelTrees)
		for _, answer := range answers {
			group.Go(func() error {
				_, err := answer()
				return err
			})
		}
	}()
	return answers
}

func (e *env) warnOfMember(member string, err error) {
	e.warn("%s: %s", member, strings.TrimPrefix(err.Error(), member+": "))
}

func (e *env) warnOfTree(tree *v1alpha1.Tree) {
	for _, warning := range tree.Warnings {
		e.warn("%s: %s", tree.Member, warning)
	}
}

func missedMembers(missed []string) error {
	if len(missed) == 0 {
		return nil
	}
	return fmt.Errorf("could not read everything in %s", view.Names(sortedUnique(missed)))
}

func sortedUnique(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
