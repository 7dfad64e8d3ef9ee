package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
)

// proxiedMembers are the flags that choose among the members whose proxy is on.
type proxiedMembers struct {
	*env
	cmd *cobra.Command
	// selectorFlag is the name of the flag for selector.
	selectorFlag string
	selector     string
	names        []string
}

func (e *env) proxiedMembersOf(cmd *cobra.Command, selectorFlag, shorthand string) *proxiedMembers {
	m := &proxiedMembers{env: e, cmd: cmd, selectorFlag: selectorFlag}
	cmd.Flags().StringVarP(&m.selector, selectorFlag, shorthand, "",
		"only the members with these labels, as in region=eu")
	cmd.Flags().StringSliceVar(&m.names, "member", nil, "only these members; that needs no right to list them")
	cmd.MarkFlagsMutuallyExclusive(selectorFlag, "member")
	completeFlag(cmd, "member", e.completeMembers)
	return m
}

// choose returns the names of the chosen members. It warns of selected ones whose proxy is off.
// Those that are not Ready come last, because they may hang, and only so many members are asked at a time.
func (m *proxiedMembers) choose(ctx context.Context) ([]string, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	if err := m.connect(); err != nil {
		return nil, err
	}
	if len(m.names) > 0 {
		return sortedUnique(m.names), nil
	}
	list, err := m.hub.API.MemberClusters().List(ctx, metav1.ListOptions{LabelSelector: m.selector})
	if err != nil {
		return nil, err
	}
	var ready, notReady, off []string
	for _, member := range list.Items {
		switch {
		case member.Spec.Proxy == nil:
			off = append(off, member.Name)
		case view.MemberReady(&member):
			ready = append(ready, member.Name)
		default:
			notReady = append(notReady, member.Name)
		}
	}
	on := slices.Concat(ready, notReady)
	switch {
	case len(list.Items) == 0 && m.selector == "":
		return nil, advise(errors.New("the fleet has no member"), "Add one with: %s join NAME --proxy", m.program)
	case len(list.Items) == 0:
		return nil, fmt.Errorf("no member has the labels %s", m.selector)
	case len(on) == 0:
		return nil, advise(fmt.Errorf("the proxy is off for %s", view.Names(off)),
			"Join a member again with --proxy, or run:\n"+
				`  kubectl patch membercluster %s --type merge -p '{"spec":{"proxy":{}}}'`, off[0])
	case len(off) > 0:
		m.warn("leaving out %s, whose proxy is off", view.Names(off))
	}
	return on, nil
}

// check refuses a flag that is empty, because an unset shell variable must not mean the whole fleet.
func (m *proxiedMembers) check() error {
	selector, err := labels.Parse(m.selector)
	if err != nil {
		return fmt.Errorf("--%s: %w", m.selectorFlag, err)
	}
	if selector.Empty() && m.cmd.Flags().Changed(m.selectorFlag) {
		return fmt.Errorf("--%s is empty; leave it out to choose every member", m.selectorFlag)
	}
	if len(m.names) == 0 && m.cmd.Flags().Changed("member") {
		return errors.New("--member is empty; leave it out to choose every member")
	}
	for _, name := range m.names {
		if err := checkName(name); err != nil {
			return fmt.Errorf("--member: %w", err)
		}
	}
	return nil
}
