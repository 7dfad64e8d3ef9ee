package validation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/git"
	"github.com/flotilla-dev/flotilla/pkg/builder/build"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	maxSources = 8
	// maxFolders and maxValuesFiles are for all of a Bundle's sources and charts together.
	maxFolders     = 64
	maxValuesFiles = 64
	shortestPoll   = 10 * time.Second
	// maxSourcePins is well above what the controller keeps.
	maxSourcePins = 2000
)

// problemOf turns a check that returns an error into a syntax.
func problemOf(check func(string) error) syntax {
	return func(text string) []string {
		if err := check(text); err != nil {
			return []string{err.Error()}
		}
		return nil
	}
}

// must is the syntax of the texts that pass a test.
func must(passes func(string) bool, advice string) syntax {
	return func(text string) []string {
		if !passes(text) {
			return []string{advice}
		}
		return nil
	}
}

var (
	isPlainLine = must(func(text string) bool { return !strings.ContainsFunc(text, message.Unsafe) },
		"must be one line, with no control characters")
	isRepositoryPath = atMost(maxValueBytes, isPlainLine, problemOf(func(text string) error {
		_, err := build.CleanPath(text)
		return err
	}))
	isExcludePattern = atMost(maxValueBytes, problemOf(build.CheckPattern))
	isRefName        = must(git.IsRefName, "must be a name that Git allows for a branch or a tag")
	isCommit         = must(checkout.IsCommit, "must be all 40 hexadecimal digits of a commit")
	isVersionRange   = atMost(maxValueBytes, problemOf(func(text string) error {
		_, err := checkout.NewHighest(text)
		return err
	}))
	isCommitOrDigest = matching(`^([0-9a-f]{7,40}|sha256:[0-9a-f]{64})$`,
		"must be 7 to 40 hexadecimal digits of a commit, or the digest of an artifact")
)

// sourceURL does not quote the value, which may hold a password by mistake.
func sourceURL(text string, path *field.Path) field.ErrorList {
	if text == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	address, err := integration.ParseSource(text)
	if err != nil {
		return field.ErrorList{field.Invalid(path, omitted, err.Error())}
	}
	if address.Scheme == integration.SchemeOCI && strings.ContainsAny(address.Path, ":@") {
		return field.ErrorList{field.Invalid(path, omitted, "may not have a tag or a digest; put that in ref")}
	}
	return nil
}

// sources checks those of some content, and what its charts take from them. path is that of the content.
func sources(c *v1alpha1.Content, path *field.Path) field.ErrorList {
	names := sets.New[string]()
	folders := 0
	check := func(s v1alpha1.BundleSource, at *field.Path) field.ErrorList {
		folders += len(s.Folders)
		return slices.Concat(
			required(s.Name, validation.IsDNS1123Label, at.Child("name")),
			unique(names, s.Name, at.Child("name")),
			sourceURL(s.URL, at.Child("url")),
			sourceRef(&s, at.Child("ref")),
			sourceFolders(s.Folders, at.Child("folders")),
			pollInterval(s.Interval, at.Child("interval")),
		)
	}
	errs := each(c.Sources, maxSources, path.Child("sources"), check)
	if folders > maxFolders {
		detail := fmt.Sprintf("may have at most %d folders in all", maxFolders)
		errs = append(errs, field.Invalid(path.Child("sources"), omitted, detail))
	}
	errs = append(errs, usesOfSources(c.Charts, names, path.Child("charts"))...)
	if len(errs) > 0 || len(c.Charts) > maxCharts {
		return errs
	}
	for i, reading := range artifact.Readings(c) {
		if len(reading.Items) == 0 {
			at := path.Child("sources").Index(i).Child("folders")
			errs = append(errs, field.Required(at, "unless a chart or its valuesFiles name the source"))
		}
	}
	return errs
}

func sourceRef(s *v1alpha1.BundleSource, path *field.Path) field.ErrorList {
	ref := s.Ref
	if ref == nil {
		return nil
	}
	fields := []string{ref.Branch, ref.Tag, ref.Commit, ref.Digest, ref.Version, ref.Name}
	set := slices.DeleteFunc(fields, func(value string) bool { return value == "" })
	isRegistry := strings.HasPrefix(s.URL, integration.SchemeOCI+"://")
	switch {
	case len(set) > 1:
		return field.ErrorList{field.Forbidden(path,
			"may have only one of branch, tag, commit, digest, version and name")}
	case isRegistry && ref.Branch+ref.Commit != "":
		return field.ErrorList{field.Forbidden(path,
			"a registry has no branches or commits; use tag, digest or version")}
	case !isRegistry && ref.Digest != "":
		return field.ErrorList{field.Forbidden(path.Child("digest"), "is for an oci:// url; for Git, use commit")}
	case isRegistry && chart.IsDigest(ref.Name):
		return nil
	}
	return slices.Concat(
		optional(ref.Branch, isRefName, path.Child("branch")),
		optional(ref.Tag, isRefName, path.Child("tag")),
		optional(ref.Commit, isCommit, path.Child("commit")),
		optional(ref.Digest, isDigest, path.Child("digest")),
		optional(ref.Version, isVersionRange, path.Child("version")),
		optional(ref.Name, isRefName, path.Child("name")),
	)
}

func sourceFolders(folders []v1alpha1.SourceFolder, path *field.Path) field.ErrorList {
	names := sets.New[string]()
	return each(folders, maxFolders, path, func(folder v1alpha1.SourceFolder, path *field.Path) field.ErrorList {
		return slices.Concat(
			required(folder.Name, isName, path.Child("name")),
			unique(names, folder.Name, path.Child("name")),
			required(folder.Path, isRepositoryPath, path.Child("path")),
			distinct(folder.Exclude, maxItems, isExcludePattern, path.Child("exclude")),
			optionalMembers(folder.MemberSelector, path),
		)
	})
}

// usesOfSources checks what charts take from the sources that have some names.
func usesOfSources(charts []v1alpha1.Chart, names sets.Set[string], path *field.Path) field.ErrorList {
	isSource := must(names.Has, "must be the name of an entry of sources")
	valuesFile := func(file v1alpha1.ValuesFile, path *field.Path) field.ErrorList {
		return slices.Concat(
			required(file.Source, isSource, path.Child("source")),
			required(file.Path, isRepositoryPath, path.Child("path")),
		)
	}
	var errs field.ErrorList
	files := 0
	for i := range charts[:min(len(charts), maxCharts)] {
		c, at := &charts[i], path.Index(i)
		files += len(manifest.ValuesFilesOf(c))
		if files > maxValuesFiles {
			detail := fmt.Sprintf("may have at most %d entries of valuesFiles in all", maxValuesFiles)
			return append(errs, field.Invalid(path, omitted, detail))
		}
		if c.Source+c.Path != "" {
			errs = append(errs, required(c.Source, isSource, at.Child("source"))...)
			errs = append(errs, required(c.Path, isRepositoryPath, at.Child("path"))...)
		}
		errs = append(errs, each(c.ValuesFiles, maxValuesFiles, at.Child("valuesFiles"), valuesFile)...)
		for n, entry := range c.MemberValues {
			list := at.Child("memberValues").Index(n).Child("valuesFiles")
			errs = append(errs, each(entry.ValuesFiles, maxValuesFiles, list, valuesFile)...)
		}
	}
	return errs
}

func sourceCommit(c v1alpha1.SourceCommit, path *field.Path) field.ErrorList {
	isText := atMost(maxPatternBytes, isPlainLine)
	return slices.Concat(
		required(c.Source, validation.IsDNS1123Label, path.Child("source")),
		required(c.Commit, isCommitOrDigest, path.Child("commit")),
		optional(c.Author, isText, path.Child("author")),
		optional(c.Subject, isText, path.Child("subject")),
	)
}

func sourcePin(pin v1alpha1.SourcePin, path *field.Path) field.ErrorList {
	const maxArtifacts = maxFolders + maxValuesFiles + maxCharts
	errs := sourceCommit(pin.SourceCommit, path)
	return append(errs, each(pin.Artifacts, maxArtifacts, path.Child("artifacts"), blob)...)
}

// Refresh checks a request to refresh.
func Refresh(r *v1alpha1.Refresh) field.ErrorList {
	return capped(optional(r.Commit, isCommitOrDigest, field.NewPath("commit")))
}
