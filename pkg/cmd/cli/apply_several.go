package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// readSeveral takes an input of whole Bundles. --selector chooses among them, as it does for kubectl.
func (d *draft) readSeveral(objects []source.Object) (err error) {
	d.several, d.others, err = d.decodeBundles(objects)
	if err != nil {
		return err
	}
	if flag := d.editFlagBeside("filename", "recursive", "kustomize", "selector", "adopt"); flag != "" {
		return usageError(d.cmd, fmt.Errorf("--%s is for one Bundle, so give its NAME and its file", flag))
	}
	if d.cmd.Flags().Changed("selector") {
		d.several, err = withLabels(d.several, d.selector)
	}
	return err
}

// editFlagBeside returns the name of a given flag that edits the Bundle and is not among some, or "".
func (d *draft) editFlagBeside(allowed ...string) (name string) {
	d.cmd.Flags().Visit(func(flag *pflag.Flag) {
		if d.editFlags.Lookup(flag.Name) != nil && !slices.Contains(allowed, flag.Name) {
			name = flag.Name
		}
	})
	return name
}

// only returns the draft of one of several Bundles.
func (d *draft) only(b *v1alpha1.Bundle) *draft {
	return &draft{target: d.target, cmd: d.cmd, editFlags: d.editFlags, adopt: d.adopt, whole: b}
}

// runSeveral applies each Bundle of the input. One that is refused does not keep the others back.
func (a *applyVerb) runSeveral(ctx context.Context) error {
	if len(a.others) > 0 {
		other := a.others[0]
		return advise(fmt.Errorf("%s: %s is no Bundle", other.Position(""), other.ID),
			"Nothing was changed. Move it out of the input, "+
				"or apply the whole folder with kubectl apply --server-side.")
	}
	var applied []*v1alpha1.Bundle
	var failures []error
	for _, whole := range a.several {
		one := *a
		one.draft = a.only(whole)
		b, outcome, err := one.sendAndTry(ctx, "")
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", hub.RefTo(whole), err))
			continue
		}
		if a.format == "" {
			a.sayOutcome(b, outcome)
		}
		a.warnOfObstacles(b, outcome)
		applied = append(applied, b)
	}

	if a.format != "" && a.wait.until != "" && len(failures) == 0 {
		return a.awaitAllAndPrint(ctx, applied)
	}
	if a.format != "" {
		failures = append(failures, printManifests(a.Out, a.format, applied))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return a.wait.awaitAll(ctx, refsTo(applied))
}

// awaitAllAndPrint is awaitAndPrint for several Bundles.
func (a *applyVerb) awaitAllAndPrint(ctx context.Context, bundles []*v1alpha1.Bundle) error {
	waitErr := a.wait.awaitAll(ctx, refsTo(bundles))
	var printed []*v1alpha1.Bundle
	for _, b := range bundles {
		latest, err := a.hub.Get(ctx, hub.RefTo(b))
		if err != nil {
			return cmp.Or(waitErr, err)
		}
		printed = append(printed, withStatus(latest))
	}
	return cmp.Or(printAs(a.Out, a.format, list(printed)), waitErr)
}
