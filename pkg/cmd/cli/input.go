package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// input is the objects that were read, in the order of spec.resources.
type input []source.Object

func (in input) resources() ([]runtime.RawExtension, error) {
	resources := make([]runtime.RawExtension, len(in))
	for i, object := range in {
		raw, err := json.Marshal(object.Content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", object.Position(""), err)
		}
		resources[i].Raw = raw
	}
	return resources, nil
}

// check finds, without the server, the objects that the Bundle cannot carry.
func (in input) check(b *v1alpha1.Bundle) error {
	namespace := b.Namespace
	if namespace == "" {
		namespace = b.Spec.DefaultNamespace
	}
	objects, errs := manifest.Parse(b.Spec.Resources, namespace, field.NewPath("spec", "resources"))
	var problems []string
	for _, err := range errs {
		problems = append(problems, in.locate(err.Error()))
	}
	if len(problems) > 0 {
		return errors.New(listed(problems))
	}
	if b.Namespace == "" {
		// A ClusterBundle may deliver objects of any scope.
		return nil
	}
	for i, object := range objects {
		if object.ID.Namespace == b.Namespace {
			continue
		}
		if object.ID.Namespace == "" {
			problems = append(problems, fmt.Sprintf("%s: %s is cluster-scoped", in[i].Position("kind"), object.ID))
		} else {
			position := in[i].Position("metadata.namespace")
			problems = append(problems, fmt.Sprintf("%s: %s is in another namespace", position, object.ID))
		}
	}
	if len(problems) > 0 {
		return advise(errors.New(listed(problems)),
			"A Bundle delivers only into its own namespace, here %q. "+
				"Choose it with -n, or make a ClusterBundle with --cluster-scoped.", b.Namespace)
	}
	return nil
}

// resourcePath matches a path such as spec.resources[2].data.key. Its groups are the index and the rest.
var resourcePath = regexp.MustCompile(`spec\.resources\[(\d+)\]((?:\.\w+|\[\d+\])*)`)

// locate rewrites each spec.resources[i] of a message as the file and line that it came from.
func (in input) locate(message string) string {
	return resourcePath.ReplaceAllStringFunc(message, func(path string) string {
		match := resourcePath.FindStringSubmatch(path)
		i, err := strconv.Atoi(match[1])
		if err != nil || i >= len(in) {
			return path
		}
		fieldPath := match[2]
		located := in[i].Position(fieldPath).String() + ": " + strings.TrimPrefix(fieldPath, ".")
		return strings.TrimSuffix(located, ": ")
	})
}

// explain rewrites the server's refusal of the input, one cause to a line.
func (in input) explain(err error) error {
	if apierrors.IsRequestEntityTooLargeError(err) {
		return advise(err, "Split the input into several Bundles; CRDs are often the largest part.")
	}
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) {
		return err
	}
	details := status.Status().Details
	if details == nil || len(details.Causes) == 0 {
		return err
	}
	var problems []string
	for _, cause := range details.Causes {
		problems = append(problems, in.locate(strings.TrimPrefix(cause.Field+": "+cause.Message, ": ")))
	}
	return errors.New("the server refuses it, and nothing was changed:\n" + listed(problems))
}

// listed puts the first few problems on a line each.
func listed(problems []string) string {
	const few = 10
	if len(problems) > few {
		return fmt.Sprintf("%s\nand %d more", strings.Join(problems[:few], "\n"), len(problems)-few)
	}
	return strings.Join(problems, "\n")
}
