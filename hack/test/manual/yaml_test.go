package manual

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	appliedInput = regexp.MustCompile(`(?s)apply -f -[^\n]*<<'?END'?\n(.*?\n)END\n`)
	mergePatch   = regexp.MustCompile(`kubectl patch (?:bundle|membercluster|-f) .*--type merge -p '([^']*)'`)
)

// documentsOf returns a page's blocks of YAML and JSON, and the manifests and patches that its commands send.
func documentsOf(page Page) []string {
	var documents []string
	for _, block := range page.Blocks() {
		switch block.Language {
		case "yaml", "json":
			documents = append(documents, strings.Split(block.Text, "\n---\n")...)
		case "sh":
			script := strings.ReplaceAll(block.Text, "$REPO_URL", "https://git.example.com/demo.git")
			for _, pattern := range []*regexp.Regexp{appliedInput, mergePatch} {
				for _, match := range pattern.FindAllStringSubmatch(script, -1) {
					documents = append(documents, match[1])
				}
			}
		}
	}
	return documents
}

// checkDocument validates a whole object of Flotilla's, and checks the fields of a part of one.
// Anything else only has to parse.
func checkDocument(t *testing.T, document string) error {
	var top map[string]any
	if err := yaml.UnmarshalStrict([]byte(document), &top); err != nil {
		return err
	}
	isOnlySpec := len(top) == 1 && top["spec"] != nil
	switch {
	case top["apiVersion"] == v1alpha1.SchemeGroupVersion.String():
		return checkObject(t, document)
	case isOnlySpec || top["kind"] == "MemberCluster":
		asBundle := yaml.UnmarshalStrict([]byte(document), &v1alpha1.Bundle{})
		asMember := yaml.UnmarshalStrict([]byte(document), &v1alpha1.MemberCluster{})
		if asBundle != nil && asMember != nil {
			return errors.Join(asBundle, asMember)
		}
	}
	return nil
}

func checkObject(t *testing.T, document string) error {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	object, _, err := decoder.Decode([]byte(document), nil, nil)
	if err != nil {
		return err
	}
	scheme.Default(object)
	switch object := object.(type) {
	case *v1alpha1.Bundle:
		errs, _ := validation.Bundle(budget.NewMeter(t.Context(), nil, object.Namespace), object)
		return errs.ToAggregate()
	case *v1alpha1.MemberCluster:
		return validation.MemberCluster(object).ToAggregate()
	case *v1alpha1.Integration:
		return validation.Integration(object).ToAggregate()
	}
	return nil
}

func TestTheYAMLOfEveryPageIsValid(t *testing.T) {
	checked := 0
	for name, page := range Pages(t, checkout) {
		for _, document := range documentsOf(page) {
			checked++
			if err := checkDocument(t, document); err != nil {
				t.Errorf("%s: %v, in:\n%s", name, err, document)
			}
		}
	}
	if checked == 0 {
		t.Error("found no YAML")
	}
}

func TestMistakesInYAMLAreFound(t *testing.T) {
	const bundle = "apiVersion: federation.flotilla.dev/v1alpha1\nkind: Bundle\nmetadata: {name: a, namespace: b}\n"
	for _, page := range []Page{
		"```yaml\nspec: [\n```",
		"```yaml\nspec: {rolout: {}}\n```",
		"```sh\nkubectl patch bundle a --type merge -p '\nspec: {rolout: {}}'\n```",
		"```sh\nflotilla apply -f - <<'END'\n" + bundle + "spec: {adoption: Sometimes}\nEND\n```",
	} {
		documents := documentsOf(page)
		if len(documents) != 1 || checkDocument(t, documents[0]) == nil {
			t.Errorf("found no mistake in %q", page)
		}
	}
}
