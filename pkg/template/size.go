package template

import "github.com/flotilla-dev/flotilla/pkg/manifest"

const (
	// objectBytes is about what an object or an override takes in a template, besides its text.
	objectBytes = 512
	// deliveredBytes is about what the server keeps for each object in each member.
	deliveredBytes = 2 << 10
	// ignoredBytes is about what an ignored path takes for each object, and segmentBytes for each of its segments.
	ignoredBytes, segmentBytes = 32, 16
)

func sizeOf(object *manifest.Object) int { return objectBytes + len(object.Body) }

// Size estimates how many bytes of memory the template takes.
func (t *Template) Size() (bytes int) {
	for _, object := range t.objects {
		bytes += sizeOf(object)
		for _, ignored := range object.Ignored {
			bytes += ignoredBytes + segmentBytes*len(ignored.Path)
		}
	}
	for _, r := range t.recipes {
		bytes += len(r.source) + segmentBytes*(len(r.overrides)+2*len(r.expressions))
	}
	for i := range t.overrides {
		bytes += objectBytes + len(t.overrides[i].patch) + t.overrides[i].selectorWork
	}
	return bytes + t.charts.size()
}

// Delivered returns how many objects the template counts as in each member. The live state of one with
// ignored fields is kept, so it counts as several, and as the most if its size depends on the member.
func (t *Template) Delivered() (objects int) {
	for i, object := range t.objects {
		switch objects++; {
		case len(object.Ignored) == 0:
		case t.recipes[i] != nil:
			objects += manifest.MaxKept / deliveredBytes
		default:
			objects += min(len(object.Body), manifest.MaxKept) / deliveredBytes
		}
	}
	return objects
}
