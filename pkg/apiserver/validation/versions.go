package validation

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	maxImages     = 32
	maxImagePaths = 16
	// maxVersionPins is well above what the controller keeps.
	maxVersionPins = 10_000
)

// imageRepository is the grammar of the distribution spec, after a host with an optional port.
var imageRepository = regexp.MustCompile(
	`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:[0-9]{1,5})?(/[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*)+$`)

func isImageName(name string) []string {
	switch {
	case strings.Contains(name, "://"):
		return []string{"must be written as in a container's image, with no scheme"}
	case manifest.ImageName(name) != name:
		return []string{"may not have a tag or a digest; tag, version or tagPattern chooses those"}
	case len(name) > maxValueBytes || !imageRepository.MatchString(manifest.ImageRepository(name)):
		return []string{"must be the repository of an image in lower case, such as registry.example.com/shop/web"}
	}
	return nil
}

var (
	isImageTag   = must(manifest.IsImageTag, "must be a tag, of at most 128 letters, digits, and the signs _ . and -")
	isTagPattern = atMost(maxValueBytes, problemOf(func(pattern string) error {
		_, err := artifact.NewOrder(artifact.Entry{Pattern: pattern})
		return err
	}))
	isImagePath = atMost(maxValueBytes, problemOf(func(text string) error {
		_, err := manifest.ParsePointer(text)
		return err
	}), must(func(text string) bool { return !isIdentityPath(text) }, "may not lead to the identity of an object"))
)

func isIdentityPath(text string) bool {
	path, err := manifest.ParsePointer(text)
	matches := func(segment, key string) bool { return segment == "*" || segment == key }
	return err == nil && slices.ContainsFunc(protected, func(p manifest.Pointer) bool {
		return slices.EqualFunc(path, p, matches)
	})
}

// images checks those of some content, given its listed objects.
func images(meter *budget.Meter, c *v1alpha1.Content, manifests []manifest.Manifest, path *field.Path) field.ErrorList {
	repositories := sets.New[string]()
	errs := each(c.Images, maxImages, path, func(image v1alpha1.Image, path *field.Path) field.ErrorList {
		errs := slices.Concat(
			required(image.Name, isImageName, path.Child("name")),
			unique(repositories, manifest.ImageRepository(image.Name), path.Child("name")),
			optional(image.Tag, isImageTag, path.Child("tag")),
			optional(image.Version, isVersionRange, path.Child("version")),
			optional(image.TagPattern, isTagPattern, path.Child("tagPattern")),
			distinct(image.Paths, maxImagePaths, isImagePath, path.Child("paths")),
		)
		choices := []string{image.Tag, image.Version, image.TagPattern}
		switch len(slices.DeleteFunc(choices, func(choice string) bool { return choice == "" })) {
		case 0:
			errs = append(errs, field.Required(path, "needs tag, version or tagPattern"))
		case 1:
		default:
			errs = append(errs, field.Forbidden(path, "may have only one of tag, version and tagPattern"))
		}
		return errs
	})
	if len(errs) > 0 || template.Generates(c) || template.HasFolders(c) {
		// What charts render and folders hold is checked when it is known.
		return errs
	}
	unused, err := template.UnusedImages(template.Input{Content: c, Meter: meter}, manifests)
	if err != nil {
		return field.ErrorList{field.Invalid(path, omitted, err.Error())}
	}
	for i, image := range c.Images {
		if slices.Contains(unused, image.Name) {
			errs = append(errs, field.Invalid(path.Index(i).Child("name"), image.Name, template.UnusedImageAdvice))
		}
	}
	return errs
}

// chartVersion checks the version of a chart from a repository, and its digest.
func chartVersion(c *v1alpha1.Chart, path *field.Path) field.ErrorList {
	switch {
	case !artifact.IsRange(c.Version):
		return append(required(c.Version, isExactVersion, path.Child("version")),
			optional(c.Digest, isDigest, path.Child("digest"))...)
	case len(isVersionRange(c.Version)) > 0:
		const detail = "must be one exact version, such as 1.2.3, or a range, such as 1.2.x"
		return field.ErrorList{field.Invalid(path.Child("version"), c.Version, detail)}
	case c.Digest != "":
		return field.ErrorList{field.Forbidden(path.Child("digest"), "may be set only together with an exact version")}
	}
	return nil
}

func notNegative(d *metav1.Duration, path *field.Path) field.ErrorList {
	if d == nil || d.Duration >= 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, d.Duration.String(), "may not be negative")}
}

func followPolicy(policy *v1alpha1.FollowPolicy, path *field.Path) field.ErrorList {
	if policy == nil {
		return nil
	}
	return slices.Concat(
		notNegative(policy.MinAge, path.Child("minAge")),
		pollInterval(policy.Interval, path.Child("interval")),
	)
}

func pollInterval(interval *metav1.Duration, path *field.Path) field.ErrorList {
	if interval == nil || interval.Duration >= shortestPoll {
		return nil
	}
	detail := fmt.Sprintf("must be at least %s; to be quicker, call `flotilla refresh`", shortestPoll)
	return field.ErrorList{field.Invalid(path, interval.Duration.String(), detail)}
}

func promoteFrom(b *v1alpha1.Bundle, path *field.Path) field.ErrorList {
	from := b.Spec.PromoteFrom
	if from == nil {
		return nil
	}
	errs := slices.Concat(
		required(from.Name, isName, path.Child("name")),
		optional(from.Namespace, validation.IsDNS1123Label, path.Child("namespace")),
		oneOf(from.Kind, path.Child("kind"), v1alpha1.KindBundle, v1alpha1.KindClusterBundle),
		notNegative(from.Soak, path.Child("soak")),
	)
	upstream, _ := artifact.UpstreamOf(b)
	switch {
	case b.Namespace == "" && from.Kind == v1alpha1.KindBundle:
		errs = append(errs, field.Forbidden(path.Child("kind"), "a ClusterBundle promotes only from a ClusterBundle"))
	case from.Kind == v1alpha1.KindClusterBundle && from.Namespace != "":
		errs = append(errs, field.Forbidden(path.Child("namespace"), "a ClusterBundle has none"))
	case upstream == manifest.Owner{Namespace: b.Namespace, Name: b.Name}:
		errs = append(errs, field.Invalid(path.Child("name"), from.Name, "a Bundle cannot promote from itself"))
	case len(b.Spec.Sources)+len(artifact.AllEntries(&b.Spec.Content)) == 0:
		errs = append(errs, field.Forbidden(path, "needs a source, an image or a chart from a repository to promote"))
	}
	return errs
}

// Promotion checks a request to promote.
func Promotion(p *v1alpha1.Promotion) field.ErrorList {
	errs := atLeast(&p.Revision, 0, revisionPath)
	return capped(append(errs, optional(p.ID, validation.IsDNS1123Label, field.NewPath("id"))...))
}

// versionPin checks what goes from a pin into manifests, and what the hub reads by it.
func versionPin(pin v1alpha1.VersionPin, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		oneOf(pin.Kind, path.Child("kind"), v1alpha1.ArtifactChart, v1alpha1.ArtifactImage),
		required(strings.ReplaceAll(pin.Version, "+", "_"), isImageTag, path.Child("version")),
	)
	return append(errs, blob(v1alpha1.Artifact{Kind: pin.Kind, Digest: pin.Digest, Bytes: pin.Bytes}, path)...)
}

func versionStatus(entry v1alpha1.VersionStatus, path *field.Path) field.ErrorList {
	return atMostItems(entry.Newer, artifact.MaxNewer, path.Child("newer"))
}

func atMostItems[T any](items []T, limit int, path *field.Path) field.ErrorList {
	if len(items) > limit {
		return field.ErrorList{field.TooMany(path, len(items), limit)}
	}
	return nil
}
