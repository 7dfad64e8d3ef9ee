package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// overviewInterval is how often --watch lists the fleet again.
const overviewInterval = 2 * time.Second

// clearScreen moves a terminal's cursor to the top, and erases what is shown.
const clearScreen = "\x1b[H\x1b[2J"

type statusVerb struct {
	*target
	choice *bundleChoice
	// chosen are the Bundles to show, or nil for all.
	chosen []hub.Ref
	member string
	watch  bool
	why    bool
	format string
	// shown is what is on the screen.
	shown string
}

func (e *env) status() *cobra.Command {
	s := &statusVerb{}
	cmd := &cobra.Command{
		Use:   "status [NAME | -f DIR | -l SELECTOR | --repository URL]",
		Short: "Show the fleet, one Bundle or one member",
		Long: `With NAME, show a Bundle's members, its rollout, and each object that is not Ready
with the reason. Without, show all members and the Bundles of all namespaces, or
of the one that -n names. -f, -l and --repository show only some Bundles.`,
		Example: `  # The fleet at a glance
  flotilla status

  # One Bundle, as it changes
  flotilla status web -n shop --watch

  # Why each member has it or not, and how its share came about
  flotilla status web -n shop --why

  # Everything on one member
  flotilla status --member eu-1`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := s.choice.check(args)
			if err != nil {
				return err
			}
			if s.why {
				return s.explainPlacement(cmd.Context(), args)
			}
			if len(args) == 0 {
				err = s.fleet(cmd.Context())
			} else {
				err = s.bundle(cmd.Context(), args[0])
			}
			if s.watch && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		},
	}
	s.target = e.targetOf(cmd)
	s.choice = s.choiceOf(cmd)
	cmd.Flags().StringVar(&s.member, "member", "", "show only what is on this member")
	cmd.Flags().BoolVarP(&s.watch, "watch", "w", false, "show it again whenever it changes")
	completeFlag(cmd, "member", e.completeMembers)
	outputFlag(cmd, &s.format, "print the objects, without the Bundles' spec")
	cmd.Flags().BoolVar(&s.why, "why", false, "explain each member's place and shares")
	cmd.MarkFlagsMutuallyExclusive("why", "watch")
	cmd.MarkFlagsMutuallyExclusive("why", "output")
	return cmd
}

// show prints text, or for -o the value, unless that is already on the screen.
func (s *statusVerb) show(text string, value any) error {
	if s.format != "" {
		var encoded strings.Builder
		if err := printAs(&encoded, s.format, value); err != nil {
			return err
		}
		text = encoded.String()
	}
	switch {
	case text == s.shown:
		return nil
	case s.watch && s.format == "" && s.style.Colour:
		fmt.Fprint(s.Out, clearScreen)
	case s.shown != "" && s.format != formatJSON:
		s.say("---")
	}
	s.shown = text
	_, err := fmt.Fprint(s.Out, text)
	return err
}

// statusOnly leaves out the spec, which can be megabytes and hold Secrets.
func statusOnly(b *v1alpha1.Bundle) map[string]any {
	typed := hub.Typed(b)
	typed.ManagedFields = nil
	delete(typed.Annotations, corev1.LastAppliedConfigAnnotation)
	return map[string]any{
		"apiVersion": typed.APIVersion,
		"kind":       typed.Kind,
		"metadata":   typed.ObjectMeta,
		"status":     typed.Status,
	}
}

func (s *statusVerb) bundle(ctx context.Context, name string) error {
	b, err := s.find(ctx, name)
	if err != nil {
		return err
	}
	if s.member != "" && !s.watch && !s.onMember(b) {
		return fmt.Errorf("%s is not placed on a member called %s", hub.RefTo(b), s.member)
	}
	var showErr error
	style := s.styleFor(ctx, s.style, hub.RefTo(b))
	visit := func(b *v1alpha1.Bundle) bool {
		if s.member != "" {
			b.Status.Clusters = slices.DeleteFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool {
				return c.Name != s.member
			})
		}
		showErr = s.show(style.Bundle(b), statusOnly(b))
		return showErr != nil
	}
	visit(b)
	if showErr != nil || !s.watch {
		return showErr
	}
	err = s.hub.Follow(ctx, hub.RefTo(b), visit, s.stillWaiting)
	if errors.Is(err, hub.ErrDeleted) {
		fmt.Fprintln(s.ErrOut, err)
		return nil
	}
	return errors.Join(err, showErr)
}

func (s *statusVerb) onMember(b *v1alpha1.Bundle) bool {
	return slices.ContainsFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Name == s.member })
}

func (s *statusVerb) fleet(ctx context.Context) error {
	if err := s.connect(); err != nil {
		return err
	}
	if s.choice.given() {
		bundles, err := s.choice.chosen(ctx)
		if err != nil {
			return err
		}
		s.chosen = refsTo(bundles)
	}
	if err := s.showFleet(ctx); err != nil {
		return err
	}
	if !s.watch {
		return nil
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(overviewInterval):
		}
		if err := s.showFleet(ctx); err != nil && ctx.Err() == nil {
			s.stillWaiting(err)
		}
	}
}

// showFleet shows as much as the user may read.
func (s *statusVerb) showFleet(ctx context.Context) error {
	members, membersErr := s.hub.Members(ctx)
	if membersErr != nil && !apierrors.IsForbidden(membersErr) {
		return membersErr
	}
	bundles, err := s.bundlesToShow(ctx)
	if err != nil {
		return err
	}
	style := s.style
	if membersErr != nil {
		style.Denied = []string{"join"}
	}
	if s.chosen != nil && s.member == "" {
		members = nil
	}
	text := style.Fleet(members, bundles)
	if s.member != "" {
		members = slices.DeleteFunc(members, func(m v1alpha1.MemberCluster) bool { return m.Name != s.member })
		if len(members) == 0 && membersErr == nil {
			return s.noSuchMember(s.member)
		}
		bundles = slices.DeleteFunc(bundles, func(b *v1alpha1.Bundle) bool { return !s.onMember(b) })
		text = s.style.Member(s.member, members, bundles)
	}
	var items []any
	for _, member := range members {
		member.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("MemberCluster"))
		member.ManagedFields = nil
		items = append(items, member)
	}
	for _, b := range bundles {
		items = append(items, statusOnly(b))
	}
	return s.show(text, list(items))
}

func (s *statusVerb) bundlesToShow(ctx context.Context) ([]*v1alpha1.Bundle, error) {
	if s.chosen == nil {
		return s.findAll(ctx)
	}
	var bundles []*v1alpha1.Bundle
	for _, ref := range s.chosen {
		b, err := s.hub.Get(ctx, ref)
		switch {
		case hub.IsMissing(err):
			s.warn("there is no %s", ref)
		case err != nil:
			return nil, err
		default:
			bundles = append(bundles, b)
		}
	}
	if len(bundles) == 0 {
		return nil, errors.New("the hub has none of these Bundles")
	}
	return bundles, nil
}

func (e *env) noSuchMember(name string) error {
	return advise(fmt.Errorf("there is no member %s", name), "%q lists the members.", e.program+" status")
}
