package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// draft is the Bundle that the flags of apply, diff and render describe.
type draft struct {
	// editFlags are those that say what the Bundle is to be.
	editFlags *pflag.FlagSet
	*target
	cmd        *cobra.Command
	files      source.Options
	chartFlags chartFlags
	gitFlags   gitFlags

	clusters         []string
	selector         string
	allClusters      bool
	defaultNamespace string
	adopt            string

	// members, resources and chart are set by read, and nil where the command line is silent.
	chart     *chartEdit
	members   *v1alpha1.MemberSelector
	resources []runtime.RawExtension
	// whole is set by read if the input is itself a Bundle.
	whole *v1alpha1.Bundle
	// several is set instead if there is no NAME, and the input is a folder of Bundles or has more than one.
	// others are then the objects beside them.
	several []*v1alpha1.Bundle
	others  []source.Object
}

func (e *env) draftOf(cmd *cobra.Command) *draft {
	d := &draft{target: e.targetOf(cmd), cmd: cmd, files: source.Options{Stdin: e.In, Warn: e.warn}}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringArrayVarP(&d.files.Paths, "filename", "f", nil,
		"a file or folder of manifests, or - for standard input; may be repeated")
	flags.BoolVarP(&d.files.Recursive, "recursive", "R", false, "read the folders within folders too")
	flags.StringVarP(&d.files.Kustomize, "kustomize", "k", "", "a folder to build with kustomize")
	d.gitFlags.addTo(flags)
	d.chartFlags.addTo(flags)
	flags.StringSliceVar(&d.clusters, "clusters", nil, "place it on the members with these names")
	flags.StringVarP(&d.selector, "selector", "l", "",
		"place it on the members whose labels match, as in region=eu,tier!=test; "+
			"among several Bundles, choose by theirs")
	flags.BoolVar(&d.allClusters, "all-clusters", false, "place it on every member, now and later")
	flags.StringVar(&d.defaultNamespace, "default-namespace", "",
		"where a ClusterBundle puts objects that name no namespace")
	adoptFlag(cmd, &d.adopt, "take over objects that already exist in a member")
	flags.AddFlag(cmd.Flags().Lookup("adopt"))
	cmd.Flags().AddFlagSet(flags)
	d.editFlags = flags
	completeFlag(cmd, "clusters", e.completeMembers)
	return d
}

// adoptFlag adds --adopt, which sets spec.adoption.
func adoptFlag(cmd *cobra.Command, policy *string, usage string) {
	always := string(v1alpha1.AdoptionAlways)
	choiceFlag(cmd, policy, "adopt", "", always, usage,
		always, string(v1alpha1.AdoptionIfIdentical), string(v1alpha1.AdoptionNever))
}

func (d *draft) hasFiles() bool { return len(d.files.Paths) > 0 || d.files.Kustomize != "" }

// editsNothing reports whether the flags leave the stored Bundle as it is.
func (d *draft) editsNothing() bool {
	edits := false
	d.cmd.Flags().Visit(func(flag *pflag.Flag) { edits = edits || d.editFlags.Lookup(flag.Name) != nil })
	return !edits
}

func (d *draft) hasContent() bool { return d.hasFiles() || d.editsChart() || d.editsSource() }

// read checks the flags and reads the files. It sends nothing. Only an input that is itself a Bundle needs no name.
func (d *draft) read(name string) error {
	if name != "" {
		if err := checkName(name); err != nil {
			return err
		}
	}
	if err := refuseEmpty(d.cmd.Flags(), "git", "ref", "path"); err != nil {
		return err
	}
	if d.hasFiles() {
		if err := d.readFiles(name); err != nil || d.several != nil {
			return err
		}
	}
	members, err := d.memberSelector()
	if err != nil {
		return err
	}
	d.members = members
	if d.whole != nil && name == "" && mentionsLabelOf(d.selector, d.whole) {
		// With one more Bundle in the input, the same command would choose among them. Here it would move this one.
		return advise(errors.New("--selector could choose the Bundle by its own labels, or choose its members"),
			"For members, give the NAME %s too. To choose among Bundles, give a folder.", d.whole.Name)
	}
	if d.whole != nil {
		name = d.whole.Name
	}
	if name == "" {
		return usageError(d.cmd, errors.New("NAME is missing"))
	}
	d.chart, err = d.readChart(name)
	return err
}

// nameIn returns the optional argument NAME, or "" if it was left out.
func nameIn(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

func (d *draft) readFiles(name string) error {
	objects, err := source.Read(d.files)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(objects, isBundle)
	switch {
	case len(objects) == 0:
		return errors.New("the input has nothing to deliver")
	case i >= 0 && name == "" && (len(objects) > 1 || namesFolder(d.files) && d.cmd.Flags().Changed("selector")):
		return d.readSeveral(objects)
	case i >= 0 && len(objects) > 1:
		return fmt.Errorf("%s: this is a %s, not an object for the members; move it out of the input",
			objects[i].Position(""), objects[i].ID.Kind)
	case i >= 0 && name != "" && name != objects[0].ID.Name:
		return fmt.Errorf("%s: the %s is called %s, not %s",
			objects[0].Position(""), objects[0].ID.Kind, objects[0].ID.Name, name)
	case i >= 0:
		d.whole, err = d.decodeBundle(&objects[0])
		return err
	}
	d.sent = objects
	d.resources, err = d.sent.resources()
	return err
}

func isBundle(object source.Object) bool { return manifest.IsBundle(object.ID.GroupKind()) }

func checkName(name string) error {
	if len(name) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q cannot be a name: use at most 63 lower-case letters, digits, '-' and '.', "+
			"with a letter or digit at each end", name)
	}
	return nil
}

// memberSelector returns the members that the flags choose, or nil if they choose none.
func (d *draft) memberSelector() (*v1alpha1.MemberSelector, error) {
	var chosen []v1alpha1.MemberSelector
	if d.cmd.Flags().Changed("clusters") {
		if len(d.clusters) == 0 || slices.Contains(d.clusters, "") {
			return nil, errors.New("--clusters has an empty name")
		}
		chosen = append(chosen, v1alpha1.MemberSelector{Clusters: d.clusters})
	}
	if d.cmd.Flags().Changed("selector") {
		selector, err := parseSelector(d.selector)
		if err != nil {
			return nil, fmt.Errorf("--selector: %w", err)
		}
		chosen = append(chosen, v1alpha1.MemberSelector{ClusterSelector: selector})
	}
	if d.allClusters {
		chosen = append(chosen, v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{}})
	}
	switch len(chosen) {
	case 0:
		return nil, nil
	case 1:
		return &chosen[0], nil
	}
	return nil, errors.New("choose the members with only one of --clusters, --selector and --all-clusters")
}

// existing returns the Bundle that the draft changes, or else a blank one, which has no UID.
func (d *draft) existing(ctx context.Context, name string) (*v1alpha1.Bundle, error) {
	blank, err := d.blank(name)
	if err != nil {
		return nil, err
	}
	if err := d.connect(); err != nil {
		return nil, err
	}
	b, err := d.hub.Get(ctx, hub.RefTo(blank))
	if !hub.IsMissing(err) {
		return b, err
	}
	if d.clusterBundleInstead(ctx, hub.RefTo(blank)) != nil {
		return nil, advise(fmt.Errorf("there is a ClusterBundle %s, but no %s", name, hub.RefTo(blank)),
			"Add --cluster-scoped for the ClusterBundle, or -n %s for a new Bundle.", blank.Namespace)
	}
	return blank, nil
}

// blank returns a Bundle with nothing but its name and namespace.
func (d *draft) blank(name string) (*v1alpha1.Bundle, error) {
	_, explicit, _ := d.namespace()
	ignoresNamespace := explicit && d.clusterScoped
	if ignoresNamespace && d.defaultNamespace == "" && d.hasContent() {
		d.warn("-n has no effect on a ClusterBundle; --default-namespace says where its objects go")
	}
	ref, err := d.ref(name)
	return &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace}}, err
}

// patchOperation is a step of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// edit makes the changes of the command line to b, and returns them as a patch.
// A patch leaves every other field alone, even one that this release does not know.
func (d *draft) edit(b *v1alpha1.Bundle) ([]patchOperation, error) {
	var patch []patchOperation
	set := func(path string, value any) {
		patch = append(patch, patchOperation{"add", "/spec/" + path, value})
	}
	if d.chart != nil {
		steps, err := d.editCharts(b)
		if err != nil {
			return nil, err
		}
		patch = steps
	}
	if d.editsSource() {
		if err := d.editSource(b); err != nil {
			return nil, err
		}
		set("sources", b.Spec.Sources)
	}
	if d.members != nil {
		b.Spec.Placement.MemberSelector = *d.members
		set("placement/clusters", d.members.Clusters)
		set("placement/clusterSelector", d.members.ClusterSelector)
	}
	if placement := b.Spec.Placement; len(placement.Clusters) == 0 && placement.ClusterSelector == nil {
		return nil, advise(fmt.Errorf("%s is new, and needs members", hub.RefTo(b)),
			"Choose them with --clusters, --selector or --all-clusters.")
	}
	if d.adopt != "" {
		b.Spec.Adoption = v1alpha1.AdoptionPolicy(d.adopt)
		set("adoption", d.adopt)
	}
	if d.defaultNamespace != "" {
		if b.Namespace != "" {
			return nil, errors.New("--default-namespace needs --cluster-scoped; " +
				"a Bundle delivers into its own namespace, which -n chooses")
		}
		b.Spec.DefaultNamespace = d.defaultNamespace
		set("defaultNamespace", d.defaultNamespace)
	}
	if d.resources == nil {
		return patch, nil
	}
	b.Spec.Resources = d.resources
	set("resources", d.resources)
	return patch, d.sent.check(b)
}

// proposed returns the one Bundle to preview, once the input has been read.
func (d *draft) proposed(ctx context.Context, name string) (*v1alpha1.Bundle, error) {
	b, err := d.load(ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := d.edit(b); err != nil {
		return nil, err
	}
	return b, nil
}

// load connects to the host, and returns the Bundle to which the flags of a preview apply.
func (d *draft) load(ctx context.Context, name string) (*v1alpha1.Bundle, error) {
	switch {
	case d.whole != nil:
		return d.whole, d.connect()
	case d.hasContent():
		return d.existing(ctx, name)
	default:
		return d.find(ctx, name)
	}
}
