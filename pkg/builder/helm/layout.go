package helm

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// This file finds where draws land. Each call gets a code: the renders in which it has its second value. All codes
// have equally many renders, so a field that changes in exactly those of one code has that call's value and no other's.
// Thirteen renders give enough codes for the most draws that a chart may make.

var errShapeChanges = errors.New("the number of objects depends on a random value")

// search is one call of findLayout.
type search struct {
	archive []byte
	request *chart.Request
	begin   func(name string)
	// first has the files as they are while each call has its first value, and objects those that were needed so far.
	first   map[string]string
	objects map[string][]flatObject
	// names has the other names that an object has had.
	names map[objectAt][]string
}

// objectAt finds an object in each render, even if its name is drawn.
type objectAt struct {
	file  string
	index int
}

type fieldAt struct {
	objectAt
	path string
}

// findLayout returns nil if the chart does not render with made-up values, or takes another shape with them.
func findLayout(archive []byte, request *chart.Request, begin func(name string)) *chart.Layout {
	s := &search{
		archive: archive, request: request, begin: begin,
		objects: map[string][]flatObject{}, names: map[objectAt][]string{},
	}
	first, calls, err := s.render(nil)
	if err != nil || len(calls) > maxDraws {
		return nil
	}
	s.first = first

	codes, renders := codesFor(len(calls))
	changes := map[fieldAt]chart.RenderSet{}
	for n := range renders {
		render := chart.RenderSet(1) << n
		changed := map[string]bool{}
		for i, call := range calls {
			changed[call.site] = codes[i]&render != 0
		}
		fields, err := s.changedFields(changed)
		if err != nil {
			return nil
		}
		for _, at := range fields {
			changes[at] |= render
		}
	}
	layout := s.layoutOf(calls, codes, changes)
	if s.addParts(layout, calls, changes) != nil || s.markAnew(layout, calls, changes) != nil {
		return nil
	}
	return layout
}

// codesFor returns so many codes, and how few renders they need.
func codesFor(count int) (codes []chart.RenderSet, renders int) {
	for len(codes) < count {
		renders++
		codes = nil
		for code := range chart.RenderSet(1) << renders {
			if bits.OnesCount16(uint16(code)) == max(1, renders/2) {
				codes = append(codes, code)
			}
		}
	}
	return codes[:count], renders
}

func (s *search) render(changed map[string]bool) (map[string]string, []probedCall, error) {
	r := newRendering(s.request, s.begin)
	r.probe = &probe{changed: changed, seen: map[string]bool{}}
	files, err := r.renderFiles(s.archive)
	return files, r.probe.calls, err
}

// changedFields returns the fields that change when the calls at some sites have their second values.
func (s *search) changedFields(changed map[string]bool) (fields []fieldAt, _ error) {
	files, _, err := s.render(changed)
	if err != nil {
		return nil, err
	}
	for file, text := range files {
		if text == s.first[file] {
			continue
		}
		more, err := s.compare(file, text)
		if err != nil {
			return nil, err
		}
		fields = append(fields, more...)
	}
	return fields, nil
}

// compare returns the fields in which another text of a file differs from its first.
func (s *search) compare(file, text string) (fields []fieldAt, err error) {
	if s.objects[file] == nil {
		s.objects[file], err = flatten(s.first[file])
		if err != nil {
			return nil, err
		}
	}
	others, err := flatten(text)
	if err != nil {
		return nil, err
	}
	if len(others) != len(s.objects[file]) {
		return nil, errShapeChanges
	}
	for i, object := range s.objects[file] {
		at := objectAt{file, i}
		if others[i].id.Name != object.id.Name {
			s.names[at] = append(s.names[at], others[i].id.Name)
		}
		for path, value := range object.fields {
			if others[i].fields[path] != value {
				fields = append(fields, fieldAt{at, path})
			}
		}
	}
	return fields, nil
}

func (s *search) object(at objectAt) *flatObject { return &s.objects[at.file][at.index] }

func (s *search) field(at fieldAt) field { return s.object(at.objectAt).fields[at.path] }

func (s *search) layoutOf(calls []probedCall, codes []chart.RenderSet, changes map[fieldAt]chart.RenderSet) *chart.Layout {
	layout := &chart.Layout{Landings: map[string]chart.Landing{}, Changes: map[string]chart.RenderSet{}}
	byCode := map[chart.RenderSet][]fieldAt{}
	for _, at := range slices.SortedFunc(maps.Keys(changes), compareFields) {
		layout.Changes[s.place(at, "").ID] |= changes[at]
		byCode[changes[at]] = append(byCode[changes[at]], at)
	}
	for i, call := range calls {
		var inSecrets, elsewhere []chart.Place
		for _, at := range byCode[codes[i]] {
			place := s.place(at, call.text)
			switch {
			case layout.Changes[place.ID] != codes[i]:
				// Another object has the same name, but for a part that is drawn.
			case place.InSecret:
				inSecrets = append(inSecrets, place)
			case s.object(at.objectAt).id.GroupKind() == manifest.Job:
				// A Job keeps nothing, and often has a new name each time.
			case !s.field(at).byIndex && !isChecksum(at.path, s.field(at), call):
				elsewhere = append(elsewhere, place)
			}
		}
		landing := chart.Landing{Code: codes[i], Own: inSecrets}
		if len(inSecrets) == 0 {
			landing.Own = elsewhere
		}
		layout.Landings[call.site] = landing
	}
	return layout
}

func compareFields(a, b fieldAt) int {
	return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.index, b.index), cmp.Compare(a.path, b.path))
}

// isChecksum reports whether a field of some metadata only follows a call's value. It says nothing of whose that is.
func isChecksum(path string, f field, call probedCall) bool {
	return strings.Contains(path, "/metadata/") && !holds(f, call)
}

// holds reports whether a call's text stands in a field as it is, though perhaps cut short or in other case.
func holds(f field, call probedCall) bool {
	const enough = 5
	start := call.text[:min(len(call.text), enough)]
	return start != "" && strings.Contains(strings.ToLower(f.value), strings.ToLower(start))
}

// place returns that of a field. text is the value of the call that lands there, or "".
func (s *search) place(at fieldAt, text string) chart.Place {
	object, f := s.object(at.objectAt), s.field(at)
	id := object.id
	id.Name = withoutDrawnPart(id.Name, s.names[at.objectAt])
	place := chart.Place{
		ID: chart.PlaceID(id, s.request.Namespace, at.path), Label: id.Kind + " " + id.Name,
		InSecret: f.inSecret, Hook: object.hook,
	}
	place.Field = place.ID
	if !f.inSecret {
		return place
	}
	place.Label = "the key " + at.path + " of " + place.Label
	switch {
	case text == "":
	case text == f.value:
		place.Form = chart.Plain
	case text == base64.StdEncoding.EncodeToString([]byte(f.value)):
		place.Form = chart.Encoded
	}
	return place
}

// withoutDrawnPart returns a name with a * for each of its words that some other names do not share.
func withoutDrawnPart(name string, others []string) string {
	words := strings.Split(name, "-")
	for _, other := range others {
		otherWords := strings.Split(other, "-")
		for i := range words {
			if i >= len(otherWords) || words[i] != otherWords[i] {
				words[i] = "*"
			}
		}
	}
	return strings.Join(words, "-")
}
