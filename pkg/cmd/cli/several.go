package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// With no NAME, a verb can act on several Bundles: those that some files define, or those with some labels.

// parseBundleSelector reads -l. An unset shell variable must not mean every Bundle.
func parseBundleSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	if selector.Empty() {
		return nil, errors.New("--selector is empty")
	}
	return selector, nil
}

// withLabels keeps the Bundles that -l selects. It is an error if there is none.
func withLabels(bundles []*v1alpha1.Bundle, text string) ([]*v1alpha1.Bundle, error) {
	selector, err := parseBundleSelector(text)
	if err != nil {
		return nil, err
	}
	bundles = slices.DeleteFunc(bundles, func(b *v1alpha1.Bundle) bool {
		return !selector.Matches(labels.Set(b.Labels))
	})
	if len(bundles) == 0 {
		return nil, advise(fmt.Errorf("no Bundle has the labels %s", selector),
			"With no NAME, --selector chooses Bundles by their own labels. With NAME, it chooses the members.")
	}
	return bundles, nil
}

// mentionsLabelOf reports whether a selector has the key of one of a Bundle's own labels.
func mentionsLabelOf(selector string, b *v1alpha1.Bundle) bool {
	requirements, _ := labels.ParseToRequirements(selector) // One that cannot be parsed mentions none.
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return labels.Set(b.Labels).Has(r.Key())
	})
}

// namesFolder reports whether the input is a folder, whose number of Bundles may change from day to day.
func namesFolder(files source.Options) bool {
	return files.Kustomize != "" || slices.ContainsFunc(files.Paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	})
}

// decodeBundles returns the Bundles among some objects, and the other objects.
func (t *target) decodeBundles(objects []source.Object) (bundles []*v1alpha1.Bundle, others []source.Object, _ error) {
	places := map[hub.Ref]*source.Object{}
	for i := range objects {
		object := &objects[i]
		if !isBundle(*object) {
			others = append(others, *object)
			continue
		}
		b, err := t.decodeBundle(object)
		if err != nil {
			return nil, nil, err
		}
		ref := hub.RefTo(b)
		if first := places[ref]; first != nil {
			return nil, nil, fmt.Errorf("%s: %s is also defined at %s", object.Position(""), ref, first.Position(""))
		}
		places[ref] = object
		bundles = append(bundles, b)
	}
	if len(bundles) == 0 {
		return nil, nil, errors.New("the input has no Bundle and no ClusterBundle")
	}
	return bundles, others, nil
}

// bundleChoice is the flags by which wait, refresh and status take several stored Bundles.
type bundleChoice struct {
	*target
	cmd        *cobra.Command
	files      source.Options
	selector   string
	repository string
}

func (t *target) choiceOf(cmd *cobra.Command) *bundleChoice {
	c := &bundleChoice{target: t, cmd: cmd, files: source.Options{Stdin: t.In, Warn: t.warn}}
	flags := cmd.Flags()
	flags.StringArrayVarP(&c.files.Paths, "filename", "f", nil,
		"instead of NAME, the Bundles that a file or folder defines; may be repeated")
	flags.BoolVarP(&c.files.Recursive, "recursive", "R", false, "read the folders within folders too")
	flags.StringVarP(&c.files.Kustomize, "kustomize", "k", "", "instead of NAME, the Bundles of a kustomization")
	flags.StringVarP(&c.selector, "selector", "l", "", "instead of NAME, the Bundles whose labels match")
	flags.StringVar(&c.repository, "repository", "",
		"instead of NAME, the Bundles that read the repository at this URL")
	return c
}

func (c *bundleChoice) given() bool {
	return slices.ContainsFunc([]string{"filename", "kustomize", "selector", "repository"}, c.cmd.Flags().Changed)
}

// check returns an error if the flags come with a NAME.
func (c *bundleChoice) check(args []string) error {
	if len(args) > 0 && c.given() {
		return usageError(c.cmd, errors.New("-f, -k, --selector and --repository take the place of NAME"))
	}
	return nil
}

// namedOrChosen returns the Bundle that the argument NAME names, or else those that the flags choose.
func (c *bundleChoice) namedOrChosen(ctx context.Context, args []string) ([]*v1alpha1.Bundle, error) {
	if err := c.check(args); err != nil {
		return nil, err
	}
	switch {
	case c.given():
		return c.chosen(ctx)
	case len(args) == 0:
		return nil, usageError(c.cmd, errors.New("NAME is missing"))
	}
	b, err := c.find(ctx, args[0])
	return []*v1alpha1.Bundle{b}, err
}

func (c *bundleChoice) hasFiles() bool { return len(c.files.Paths) > 0 || c.files.Kustomize != "" }

// chosen returns the Bundles that all of the flags agree on. Those of files are as they are written there.
func (c *bundleChoice) chosen(ctx context.Context) (bundles []*v1alpha1.Bundle, err error) {
	if c.hasFiles() {
		bundles, err = c.defined()
	} else {
		bundles, err = c.findAll(ctx)
	}
	if err == nil && c.cmd.Flags().Changed("selector") {
		bundles, err = withLabels(bundles, c.selector)
	}
	if err == nil && c.cmd.Flags().Changed("repository") {
		bundles, err = readersOf(bundles, c.repository)
	}
	return bundles, err
}

func (c *bundleChoice) defined() ([]*v1alpha1.Bundle, error) {
	objects, err := source.Read(c.files)
	if err != nil {
		return nil, err
	}
	bundles, _, err := c.decodeBundles(objects)
	if err != nil {
		return nil, err
	}
	return bundles, c.connect()
}

func refsTo(bundles []*v1alpha1.Bundle) []hub.Ref {
	refs := make([]hub.Ref, len(bundles))
	for i, b := range bundles {
		refs[i] = hub.RefTo(b)
	}
	return refs
}
