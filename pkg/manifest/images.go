package manifest

import (
	"regexp"
	"strings"
)

var imageTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// IsImageTag reports whether a registry allows a text as a tag.
func IsImageTag(text string) bool { return imageTag.MatchString(text) }

// ImageName returns a reference to an image without its tag and digest.
func ImageName(reference string) string {
	name, _, _ := strings.Cut(reference, "@")
	// A colon before the last slash belongs to the registry's port.
	colon := strings.LastIndex(name, ":")
	if colon > strings.LastIndex(name, "/") {
		return name[:colon]
	}
	return name
}

// ImageRepository returns the one spelling of the repository that a container runtime pulls an image from.
// For nginx:1.27 that is docker.io/library/nginx.
func ImageRepository(reference string) string {
	name := ImageName(reference)
	registry, path, hasSlash := strings.Cut(name, "/")
	namesRegistry := hasSlash && (strings.ContainsAny(registry, ".:") || registry == "localhost")
	if !namesRegistry {
		registry = "docker.io"
		path = name
	}
	registry = strings.ToLower(registry)
	if registry == "index.docker.io" || registry == "registry-1.docker.io" {
		registry = "docker.io"
	}
	if registry == "docker.io" && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return registry + "/" + path
}

// EachContainerImage visits each field of an object that names the image of a container or of a volume.
// It goes by the shape of a pod's spec, and so finds the pod templates of custom kinds too.
func EachContainerImage(object map[string]any, visit func(holder map[string]any, key string)) {
	// A PodTemplate is the one kind that has its pod outside of spec.
	for _, top := range []string{"spec", "template"} {
		eachMap(object[top], top, func(key string, value map[string]any) {
			switch key {
			case "containers", "initContainers", "ephemeralContainers":
				visit(value, "image")
			case "volumes":
				visit(Map(value, "image"), "reference")
			}
		})
	}
}
