package manifest

import (
	"errors"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxWave bounds waves in both directions, and with that the passes of one sync.
const maxWave = 100

// ErrWave says what a wave must look like.
var ErrWave = fmt.Errorf(`must be a whole number from -%d to %d, in quotes, such as "-1"`, maxWave, maxWave)

// ParseWave reads the value of a wave annotation. With an error, it returns 0.
func ParseWave(text string) (int32, error) {
	wave, err := strconv.ParseInt(text, 10, 32)
	if err != nil || max(wave, -wave) > maxWave {
		return 0, ErrWave
	}
	return int32(wave), nil
}

// WaveOf returns the wave of a manifest.
func WaveOf(content map[string]any) (int32, error) {
	value := Map(content, "metadata", "annotations")[v1alpha1.AnnotationWave]
	if value == nil {
		return 0, nil
	}
	text, _ := value.(string)
	return ParseWave(text)
}

// RunsOnce reports whether the manifest of a Job asks to run once.
func RunsOnce(job map[string]any) bool {
	return Text(job, "metadata", "annotations", v1alpha1.AnnotationRun) == v1alpha1.RunOnce
}

// CheckRun returns what is wrong with the run annotation of a manifest.
func CheckRun(m Manifest) error {
	value := Map(m.Content, "metadata", "annotations")[v1alpha1.AnnotationRun]
	switch {
	case value == nil:
		return nil
	case value != v1alpha1.RunOnce:
		return errors.New("must be " + v1alpha1.RunOnce)
	case m.ID.GroupKind() != Job:
		return errors.New("is only for Jobs")
	}
	return nil
}

// CheckOrder finds the first object that is in an earlier wave than its Namespace or its CRD. That wave
// could never become Ready. It returns the index of the object, and why. Only ID, Wave and Defines are read.
func CheckOrder(objects []*Object) (int, error) {
	namespaces := map[string]*Object{}
	definitions := map[schema.GroupKind]*Object{}
	for _, o := range objects {
		switch o.ID.GroupKind() {
		case Namespace:
			namespaces[o.ID.Name] = o
		case CRD:
			definitions[o.Defines] = o
		}
	}
	for i, o := range objects {
		for _, needed := range []*Object{namespaces[o.ID.Namespace], definitions[o.ID.GroupKind()]} {
			if needed != nil && needed.Wave > o.Wave {
				return i, fmt.Errorf("is in wave %d, and needs %s, which is in wave %d; annotate that with %s: \"%d\"",
					o.Wave, needed.ID, needed.Wave, v1alpha1.AnnotationWave, o.Wave)
			}
		}
	}
	return 0, nil
}
