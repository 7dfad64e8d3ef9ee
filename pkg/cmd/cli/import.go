package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/survey"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type importVerb struct {
	*memberFlags
	survey        survey.Options
	clusters      []string
	clusterScoped bool
	format        string
}

func (e *env) importVerb() *cobra.Command {
	i := &importVerb{format: formatYAML, survey: survey.Options{Warn: e.warn}}
	cmd := &cobra.Command{
		Use:   "import NAME -n NAMESPACE --member-context CONTEXT",
		Short: "Print a Bundle that adopts what already runs in a namespace",
		Long: `Read a namespace of a cluster with your own credentials, and print a Bundle of what
was deployed there. It changes nothing.

The Bundle adopts an object only if that changes none of its fields, so no pod
restarts. What controllers made is left out, and so are finished Jobs, objects of
other Bundles and, unless you ask for them, Secrets.`,
		Example: `  flotilla import web -n shop --member-context eu-1 > web.yaml
  flotilla diff web -f web.yaml
  kubectl apply --server-side -f web.yaml`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return i.run(cmd.Context(), args[0]) },
	}
	i.memberFlags = e.memberFlagsOf(cmd)
	flags := cmd.Flags()
	flags.StringVar(&i.survey.Selector, "object-selector", "", "import only the objects whose labels match")
	flags.BoolVar(&i.survey.Secrets, "secrets", false, "import Secrets too, and print their values")
	flags.StringSliceVar(&i.clusters, "clusters", nil, "place it on these members; by default on the one that is read")
	flags.BoolVar(&i.clusterScoped, "cluster-scoped", false, "print a ClusterBundle")
	completeFlag(cmd, "clusters", e.completeMembers)
	outputFlag(cmd, &i.format, "the format")
	return cmd
}

func (i *importVerb) run(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	namespace, _, err := i.namespace()
	if err != nil {
		return err
	}
	i.survey.Namespace = namespace
	config, _, err := i.config()
	if err != nil {
		return err
	}
	objects, err := survey.Namespace(ctx, config, i.survey)
	if err != nil {
		return advise(fmt.Errorf("reading the member: %w", err), "Check that kubectl works with that context.")
	}
	if len(objects) == 0 {
		return advise(fmt.Errorf("the namespace %s has nothing to import", namespace), "Choose the namespace with -n.")
	}
	if len(i.clusters) == 0 {
		member, err := i.memberName(ctx, config)
		if err != nil {
			return advise(fmt.Errorf("finding the member's name: %w", err),
				"Join the cluster first, or give its name with --clusters.")
		}
		i.clusters = []string{member}
	}

	b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace}}
	if i.clusterScoped {
		b.Namespace = ""
		b.Spec.DefaultNamespace = namespace
	}
	b.Spec.Placement.Clusters = i.clusters
	b.Spec.Adoption = v1alpha1.AdoptionIfIdentical
	for _, object := range objects {
		raw, err := json.Marshal(object)
		if err != nil {
			return err
		}
		b.Spec.Resources = append(b.Spec.Resources, runtime.RawExtension{Raw: raw})
	}
	return printManifest(i.Out, i.format, b)
}

// memberName returns the name under which a cluster has joined.
func (i *importVerb) memberName(ctx context.Context, config *rest.Config) (string, error) {
	id, err := access.ClusterID(ctx, config)
	if err != nil {
		return "", err
	}
	if err := i.connect(); err != nil {
		return "", err
	}
	members, err := i.hub.Members(ctx)
	if err != nil {
		return "", err
	}
	for _, member := range members {
		if member.Status.ID == id {
			return member.Name, nil
		}
	}
	return "", fmt.Errorf("the cluster at %s is no member", config.Host)
}
