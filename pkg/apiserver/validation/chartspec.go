package validation

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// MaxReleaseName is Helm's limit, which charts count on when they make names of it.
	MaxReleaseName = 53
	maxCharts      = 16
	// maxMemberVersions bounds the versions in all memberValues of a Bundle, each of which is fetched and stored.
	maxMemberVersions = 32
	// maxIntegers bounds the integers of a chart.
	maxIntegers = 1000
)

func matching(pattern, advice string) syntax {
	expression := regexp.MustCompile(pattern)
	return func(text string) []string {
		if len(text) > maxValueBytes || !expression.MatchString(text) {
			return []string{advice}
		}
		return nil
	}
}

var (
	isChartName = matching(`^[A-Za-z0-9][A-Za-z0-9._-]*$`,
		"must be the name of a chart; a path to it belongs in repository")
	isExactVersion = atMost(maxValueBytes, must(func(version string) bool { return !artifact.IsRange(version) },
		"must be one exact version, such as 1.2.3"))
)

var isReleaseName = atMost(MaxReleaseName, validation.IsDNS1123Subdomain)

func isDigest(text string) []string {
	if !chart.IsDigest(text) {
		return []string{"must be sha256: and 64 hexadecimal digits"}
	}
	return nil
}

var isValuePath = atMost(maxValueBytes, func(path string) []string {
	if _, err := chart.ParsePath(path); err != nil {
		return []string{err.Error()}
	}
	return nil
})

var isValuePointer = atMost(maxValueBytes, func(text string) []string {
	if _, err := manifest.ParsePointer(text); err != nil {
		return []string{`must be a JSON pointer to a value, such as "/image/tag"`}
	}
	return nil
})

// repositoryURL does not quote the value, which may hold a password by mistake.
func repositoryURL(text string, path *field.Path) field.ErrorList {
	if text == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	if _, err := integration.ParseRepository(text); err != nil {
		return field.ErrorList{field.Invalid(path, omitted, err.Error())}
	}
	return nil
}

// charts checks the charts of a Bundle in the namespace, or of a ClusterBundle if there is none.
// old are the charts that they replace.
func charts(meter *budget.Meter, all, old []v1alpha1.Chart, namespace string, path *field.Path) field.ErrorList {
	names := sets.New[string]()
	references, versions := 0, 0
	errs := each(all, maxCharts, path, func(c v1alpha1.Chart, path *field.Path) field.ErrorList {
		references += len(c.ValuesFrom)
		for _, entry := range c.MemberValues {
			if entry.Version != "" {
				versions++
			}
		}
		return slices.Concat(
			required(c.Name, isReleaseName, path.Child("name")),
			unique(names, c.Name, path.Child("name")),
			chartSource(meter, &c, old, path),
			chartNamespaces(&c, namespace, path),
			valueSources(c.ValuesFrom, path.Child("valuesFrom")),
			memberValues(&c, path.Child("memberValues")),
			optionalMembers(c.MemberSelector, path),
			optional(c.Rerender, atMost(maxValueBytes), path.Child("rerender")),
			distinct(c.Integers, maxIntegers, isValuePointer, path.Child("integers")),
			optional(c.Reseed, atMost(maxValueBytes), path.Child("reseed")),
		)
	})
	if references > maxHostReferences {
		detail := fmt.Sprintf("may have at most %d entries of valuesFrom in all", maxHostReferences)
		errs = append(errs, field.Invalid(path, omitted, detail))
	}
	if versions > maxMemberVersions {
		detail := fmt.Sprintf("may have at most %d entries of memberValues with a version in all", maxMemberVersions)
		errs = append(errs, field.Invalid(path, omitted, detail))
	}
	return errs
}

func chartSource(meter *budget.Meter, c *v1alpha1.Chart, old []v1alpha1.Chart, path *field.Path) field.ErrorList {
	switch {
	case c.Source+c.Path != "" && (len(c.Archive) > 0 || c.Repository+c.Chart+c.Version+c.Digest != ""):
		return field.ErrorList{field.Forbidden(path.Child("source"),
			"may not be set together with repository, chart, version, digest or archive")}
	case c.Source+c.Path != "":
		// These two are checked with the sources.
		return nil
	case len(c.Archive) == 0 && c.Repository+c.Chart+c.Version == "":
		return field.ErrorList{field.Required(path,
			"needs repository, chart and version, or archive, or source and path")}
	case len(c.Archive) == 0:
		return slices.Concat(
			repositoryURL(c.Repository, path.Child("repository")),
			required(c.Chart, isChartName, path.Child("chart")),
			chartVersion(c, path),
		)
	case c.Repository+c.Chart+c.Version+c.Digest != "":
		return field.ErrorList{field.Forbidden(path.Child("archive"),
			"may not be set together with repository, chart, version or digest")}
	case slices.ContainsFunc(old, func(was v1alpha1.Chart) bool { return bytes.Equal(was.Archive, c.Archive) }):
		return nil
	}
	if err := chart.CheckArchive(c.Archive, meter.Charge); err != nil {
		return field.ErrorList{field.Invalid(path.Child("archive"), omitted, err.Error())}
	}
	return nil
}

func chartNamespaces(c *v1alpha1.Chart, namespace string, path *field.Path) (errs field.ErrorList) {
	if namespace == "" {
		return append(optional(c.Namespace, validation.IsDNS1123Label, path.Child("namespace")),
			distinct(c.LookupNamespaces, maxItems, validation.IsDNS1123Label, path.Child("lookupNamespaces"))...)
	}
	if c.Namespace != "" {
		errs = append(errs, field.Forbidden(path.Child("namespace"), "a Bundle delivers only to its own namespace"))
	}
	if len(c.LookupNamespaces) > 0 {
		errs = append(errs, field.Forbidden(path.Child("lookupNamespaces"),
			"the chart of a Bundle may look only in its own namespace"))
	}
	return errs
}

func valueSources(sources []v1alpha1.ValueSource, path *field.Path) field.ErrorList {
	paths := sets.New[string]()
	return each(sources, maxItems, path, func(v v1alpha1.ValueSource, path *field.Path) field.ErrorList {
		errs := slices.Concat(
			required(v.Path, isValuePath, path.Child("path")),
			required(v.Secret, validation.IsDNS1123Subdomain, path.Child("secret")),
			required(v.Key, validation.IsConfigMapKey, path.Child("key")),
			optionalMembers(v.MemberSelector, path),
		)
		if paths.Has(v.Path) && !template.IsSet(v.MemberSelector) {
			duplicate := field.Duplicate(path.Child("path"), v.Path)
			duplicate.Detail = "the last match wins, so the entry for all members must come first"
			errs = append(errs, duplicate)
		}
		paths.Insert(v.Path)
		return errs
	})
}

func memberValues(c *v1alpha1.Chart, path *field.Path) field.ErrorList {
	names := sets.New[string]()
	return each(c.MemberValues, maxRules, path, func(entry v1alpha1.MemberValues, path *field.Path) field.ErrorList {
		errs := slices.Concat(
			required(entry.Name, isName, path.Child("name")),
			unique(names, entry.Name, path.Child("name")),
			memberSelector(entry.MemberSelector, path),
			optional(entry.Version, isExactVersion, path.Child("version")),
			optional(entry.Digest, isDigest, path.Child("digest")),
		)
		switch {
		case entry.Version != "" && len(c.Archive) > 0:
			errs = append(errs, field.Forbidden(path.Child("version"),
				"needs a chart from a repository; an archive has only one version"))
		case entry.Version != "" && c.Source != "":
			errs = append(errs, field.Forbidden(path.Child("version"),
				"needs a chart from a repository; a source has only one version of it"))
		case entry.Version == "" && entry.Digest != "":
			errs = append(errs, field.Forbidden(path.Child("digest"), "may be set only together with version"))
		case entry.Version == "" && entry.Values == nil && len(entry.ValuesFiles) == 0:
			errs = append(errs, field.Required(path.Child("values"), "needs values or version, or valuesFiles"))
		}
		return errs
	})
}

func chartPin(pin v1alpha1.ChartPin, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		repositoryURL(pin.Repository, path.Child("repository")),
		required(pin.Chart, isChartName, path.Child("chart")),
		required(pin.Version, isExactVersion, path.Child("version")),
		required(pin.Digest, isDigest, path.Child("digest")),
	)
	if pin.Bytes < 1 || pin.Bytes > chart.MaxPacked {
		detail := validation.InclusiveRangeError(1, chart.MaxPacked)
		errs = append(errs, field.Invalid(path.Child("bytes"), pin.Bytes, detail))
	}
	return errs
}

// ChartPart checks a new part.
func ChartPart(p *v1alpha1.ChartPart) (errs field.ErrorList) {
	if chart.DigestOfPart(p.Name) == "" {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), p.Name,
			"must be the SHA-256 of the archive, a hyphen, and a number from 0 to 15"))
	}
	if len(p.Data) == 0 || len(p.Data) > chart.PartBytes {
		detail := fmt.Sprintf("must have from 1 to %d bytes", chart.PartBytes)
		errs = append(errs, field.Invalid(field.NewPath("data"), omitted, detail))
	}
	return errs
}
