package template

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// images are the entries of a revision's spec.images, in order.
type images []image

type image struct {
	name, repository string
	paths            []manifest.Pointer
	// pin is what follows the name in a reference, as in :2.1.0@sha256:<hex>. It is empty until that is resolved.
	pin string
}

func compileImages(in *Input) images {
	var all images
	for _, spec := range in.Content.Images {
		compiled := image{name: spec.Name, repository: manifest.ImageRepository(spec.Name)}
		for _, text := range spec.Paths {
			path, _ := manifest.ParsePointer(text) // Validation has parsed it.
			compiled.paths = append(compiled.paths, path)
		}
		if resolved, err := in.artifact(v1alpha1.ArtifactImage, spec.Name); err == nil {
			compiled.pin = ":" + resolved.Version + "@" + resolved.Digest
		}
		all = append(all, compiled)
	}
	return all
}

// checkResolved keeps an object from being delivered with the tag that its manifest happens to have.
func (all images) checkResolved() error {
	for _, one := range all {
		if one.pin == "" {
			return fmt.Errorf("image %s: the revision has no digest for it", one.name)
		}
	}
	return nil
}

// key returns a text that changes with each tag and digest. It is empty if there are no images.
func (all images) key() (text string) {
	for _, one := range all {
		text += one.repository + one.pin + " "
	}
	return text
}

// set gives an object the tags and digests. A reference keeps its own spelling of the repository.
func (all images) set(meter *budget.Meter, m manifest.Manifest) error {
	return all.rewrite(meter, m, func(one *image, reference string) string {
		if one.pin == "" || manifest.ImageRepository(reference) != one.repository {
			return reference
		}
		return manifest.ImageName(reference) + one.pin
	})
}

// rewrite passes each text of an object that may name one of the images through a function.
func (all images) rewrite(meter *budget.Meter, m manifest.Manifest, change func(*image, string) string) error {
	if len(all) == 0 {
		return nil
	}
	steps := 0
	// The pod templates within a Bundle that is delivered are that one's own business.
	if !manifest.OwnKind(m.ID.GroupKind()) {
		manifest.EachContainerImage(m.Content, func(holder map[string]any, key string) {
			for i := range all {
				steps++
				if reference, isText := holder[key].(string); isText {
					holder[key] = change(&all[i], reference)
				}
			}
		})
	}
	for i := range all {
		for _, path := range all[i].paths {
			rewriteAt(m.Content, path, &steps, func(reference string) string { return change(&all[i], reference) })
		}
	}
	return meter.Charge(matchWork * steps)
}

// rewriteAt returns a value in which the texts at a path are changed. It counts the steps that it takes.
func rewriteAt(value any, path manifest.Pointer, steps *int, change func(string) string) any {
	*steps++
	if len(path) == 0 {
		if text, isText := value.(string); isText {
			return change(text)
		}
		return value
	}
	leadsTo := func(key string) bool {
		*steps++
		return path[0] == "*" || path[0] == key
	}
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if leadsTo(key) {
				value[key] = rewriteAt(child, path[1:], steps, change)
			}
		}
	case []any:
		for i, item := range value {
			if leadsTo(strconv.Itoa(i)) {
				value[i] = rewriteAt(item, path[1:], steps, change)
			}
		}
	}
	return value
}

// UnusedImages returns the names of the images that nothing in a revision can use, given its parsed objects.
// An image counts as used if an override, a variable or a host object could bring it in for some member.
func UnusedImages(in Input, manifests []manifest.Manifest) ([]string, error) {
	all := compileImages(&in)
	if len(all) == 0 || slices.ContainsFunc(in.Content.FromHost, mayHavePods) {
		return nil, nil
	}
	used := map[string]bool{}
	note := func(one *image, reference string) string {
		isOpen := in.Content.Substitute && strings.Contains(manifest.ImageName(reference), opening)
		if isOpen || manifest.ImageRepository(reference) == one.repository {
			used[one.name] = true
		}
		return reference
	}
	// Of an object that several folders have, the manifests hold only the first version.
	for _, folder := range foldersOf(in.Content) {
		if !folder.isForSome() {
			continue
		}
		objects, err := parseFolder(&in, folder.name)
		if err != nil {
			return nil, err
		}
		manifests = slices.Concat(manifests, objects)
	}
	for _, m := range manifests {
		if err := all.rewrite(in.Meter, m, note); err != nil {
			return nil, err
		}
	}
	var unused []string
	for _, one := range all {
		names := func(o v1alpha1.Override) bool { return bytes.Contains(o.Patch.Raw, []byte(one.name)) }
		if !used[one.name] && !slices.ContainsFunc(in.Content.Overrides, names) {
			unused = append(unused, one.name)
		}
	}
	return unused, nil
}

func mayHavePods(reference v1alpha1.HostReference) bool {
	return !manifest.NeededByPods(kindOf(reference))
}

// UnusedImageAdvice follows the name of an image that matches nothing.
const UnusedImageAdvice = "matches no container of the Bundle; correct its name, or give it paths"

// checkImagesUsed fails if an image matches nothing, given all objects that any member can get.
func checkImagesUsed(in Input, manifests []manifest.Manifest) error {
	unused, err := UnusedImages(in, manifests)
	if err != nil || len(unused) == 0 {
		return err
	}
	return errUnusedImage(unused[0])
}

func errUnusedImage(name string) error {
	return fmt.Errorf("spec.images: %s %s", name, UnusedImageAdvice)
}

// chartsDifferByMember reports whether the spec can give one member's charts an image that another's lack.
func chartsDifferByMember(content *v1alpha1.Content) bool {
	differs := func(c v1alpha1.Chart) bool {
		return IsSet(c.MemberSelector) || len(c.MemberValues)+len(c.ValuesFrom) > 0
	}
	return content.Substitute || slices.ContainsFunc(content.Charts, differs)
}

// UnusedImages returns the images that match nothing in a template that With has returned. t may be nil.
// Other members' charts may use them.
func (t *Template) UnusedImages() []string {
	if t == nil {
		return nil
	}
	return t.unusedImages
}
