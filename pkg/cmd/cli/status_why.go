package cli

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// explainPlacement shows why each member has a Bundle or lacks it, and how its shares came about.
func (s *statusVerb) explainPlacement(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("--why needs the NAME of a Bundle")
	}
	b, err := s.find(ctx, args[0])
	if err != nil {
		return err
	}
	fleet, err := s.fleetAround(ctx, b)
	if apierrors.IsForbidden(err) {
		// A tenant may not read the members, and is told what the Bundle's status says of them.
		fleet, err = view.Surroundings{}, nil
	}
	if err != nil {
		return err
	}
	fleet.Only = s.member
	_, err = fmt.Fprint(s.Out, s.style.Why(b, fleet))
	return err
}

func (s *statusVerb) fleetAround(ctx context.Context, b *v1alpha1.Bundle) (fleet view.Surroundings, err error) {
	fleet.Members, err = s.hub.Members(ctx)
	if err != nil || b.Namespace == "" {
		return fleet, err
	}
	namespace, err := s.hub.Core.Namespaces().Get(ctx, b.Namespace, metav1.GetOptions{})
	if err != nil {
		return fleet, fmt.Errorf("reading the Bundle's namespace: %w", err)
	}
	fleet.NamespaceLabels = namespace.Labels
	return fleet, nil
}
