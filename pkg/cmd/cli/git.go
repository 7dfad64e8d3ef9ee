package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flotilla-dev/flotilla/pkg/builder/build"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The names of the source and the folder that the flags add.
const (
	sourceName = "repository"
	folderName = "manifests"
)

// artifactWithRef finds the repository, the tag and the digest in oci://HOST/PATH:TAG@DIGEST.
var artifactWithRef = regexp.MustCompile(`^(oci://[^/]+/[^:@]+)(?::([^:@/]+))?(?:@(sha256:\w+))?$`)

// gitFlags describe the one source of a Bundle. What they leave unset stays as it is.
type gitFlags struct {
	url, ref, path string
}

func (f *gitFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "git", "", "the URL of a repository that the hub is to read: https://, ssh:// or oci://")
	f.addPlaceTo(flags)
}

func (f *gitFlags) addPlaceTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.ref, "ref", "",
		"a branch, a tag, a commit with all its digits, or a range of versions such as ^1.2")
	flags.StringVar(&f.path, "path", "", "the folder of the repository to deliver; . is all of it")
}

func (d *draft) editsSource() bool { return d.gitFlags != gitFlags{} }

// editSource makes the changes of the command line to a Bundle's source.
func (d *draft) editSource(b *v1alpha1.Bundle) error {
	if len(b.Spec.Sources) == 0 && len(b.Spec.Resources) > 0 && d.resources == nil {
		d.warn("the objects that it lists stay beside the repository's. " +
			"If the repository is to take them over, remove spec.resources with kubectl edit")
	}
	return d.gitFlags.applyTo(b)
}

// applyTo gives a Bundle a source, or changes the one that it has.
func (f *gitFlags) applyTo(b *v1alpha1.Bundle) error {
	edited := &v1alpha1.BundleSource{Name: sourceName}
	switch {
	case len(b.Spec.Sources) > 1:
		return advise(fmt.Errorf("%s has several sources", hub.RefTo(b)),
			"Change them in its file, or with kubectl edit.")
	case len(b.Spec.Sources) == 1:
		edited = b.Spec.Sources[0].DeepCopy()
	case f.url == "" || f.path == "":
		return advise(fmt.Errorf("%s has no source yet", hub.RefTo(b)), "Name one with both --git and --path.")
	}
	url, ref, err := f.urlAndRef()
	if err != nil {
		return err
	}
	if url != "" {
		if _, err := integration.ParseSource(url); err != nil {
			return fmt.Errorf("the repository %w", err)
		}
		edited.URL = url
	}
	if ref != "" {
		edited.Ref = parseRef(ref)
	}
	if f.path != "" {
		if err := setPath(edited, f.path); err != nil {
			return err
		}
	}
	b.Spec.Sources = []v1alpha1.BundleSource{*edited}
	return nil
}

// urlAndRef takes the tag or the digest out of an artifact's address, where other tools have it.
func (f *gitFlags) urlAndRef() (url, ref string, _ error) {
	parts := artifactWithRef.FindStringSubmatch(f.url)
	switch {
	case parts == nil || parts[1] == f.url:
		return f.url, f.ref, nil
	case f.ref != "":
		return "", "", errors.New("the URL has a tag or a digest already, so leave out --ref")
	}
	return parts[1], cmp.Or(parts[3], parts[2]), nil
}

// parseRef takes for a range of versions what begins with an operator or has a wildcard, as no branch or tag does.
func parseRef(text string) *v1alpha1.SourceRef {
	if strings.IndexAny(text, "^~<>=") == 0 || strings.Contains(text, "*") {
		return &v1alpha1.SourceRef{Version: text}
	}
	return &v1alpha1.SourceRef{Name: text}
}

func setPath(source *v1alpha1.BundleSource, text string) error {
	path, err := build.CleanPath(text)
	switch {
	case err != nil:
		return fmt.Errorf("--path %w", err)
	case len(source.Folders) > 1:
		return advise(errors.New("the source has several folders"), "Change them in its file, or with kubectl edit.")
	case len(source.Folders) == 0:
		source.Folders = []v1alpha1.SourceFolder{{Name: folderName}}
	}
	source.Folders[0].Path = path
	return nil
}

// readersOf keeps the Bundles that read a repository. It is an error if there is none, as the URL may be mistyped.
func readersOf(bundles []*v1alpha1.Bundle, repository string) ([]*v1alpha1.Bundle, error) {
	if _, err := integration.ParseSource(repository); err != nil {
		return nil, fmt.Errorf("--repository %w", err)
	}
	var readers []*v1alpha1.Bundle
	for _, b := range bundles {
		reads := slices.ContainsFunc(b.Spec.Sources, func(source v1alpha1.BundleSource) bool {
			return integration.SameRepository(source.URL, repository)
		})
		if reads && b.DeletionTimestamp == nil {
			readers = append(readers, b)
		}
	}
	if len(readers) == 0 {
		return nil, fmt.Errorf("no Bundle that you can list reads %s", repository)
	}
	return readers, nil
}
