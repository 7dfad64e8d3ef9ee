package template

import "github.com/flotilla-dev/flotilla/pkg/manifest"

const (
	// objectBytes is about what an object or an override takes in a template, besides its text.
	objectBytes = 512
	// deliveredBytes is about what the server keeps for each object in each member.
	deliveredBytes = 2 << 10
	// ignoredBytes is about what an ignored path takes for each object.
	ignoredBytes = 32
	// segmentBytes is about what each segment of such a path takes.
	segmentBytes = 16
)

func sizeOf(object *manifest.Object) int { return objectBytes + len(object.Body) }

// Size estimates how many bytes of memory the template takes, without what is its members' own.
func (t *Template) Size() int {
	bytes := t.objectsSize() + t.generators.size() + t.folders.size()
	for i := range t.overrides {
		bytes += objectBytes + len(t.overrides[i].patch) + t.overrides[i].selectorWork
	}
	for i := range t.omissions {
		bytes += objectBytes + t.omissions[i].members.work
	}
	return bytes
}

func (t *Template) objectsSize() (bytes int) {
	for _, object := range t.objects {
		bytes += sizeOf(object)
		for _, ignored := range object.Ignored {
			bytes += ignoredBytes + segmentBytes*len(ignored.Path)
		}
	}
	for _, r := range t.recipes {
		bytes += len(r.source) + segmentBytes*(len(r.overrides)+2*len(r.expressions))
	}
	return bytes
}

// Delivered returns how many objects the template counts as in each member.
func (t *Template) Delivered() int { return t.delivered }

// countsAs returns how many objects one counts as. The server keeps the live state of an object with ignored fields,
// so such an object counts as several. If its size depends on the member, it counts as the largest that is kept.
func (t *Template) countsAs(i int) int {
	object := t.objects[i]
	switch {
	case len(object.Ignored) == 0:
		return 1
	case t.recipes[i] != nil:
		return 1 + manifest.MaxKept/deliveredBytes
	}
	return 1 + min(len(object.Body), manifest.MaxKept)/deliveredBytes
}
