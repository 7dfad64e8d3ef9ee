package ui

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
)

func (s *Server) bundleLink(ref hub.Ref) string {
	return path.Join(s.root, ref.Resource(), ref.Namespace, ref.Name)
}

// withQuery returns the link to the same screen with some parameters changed.
// Each name is followed by its value, and the value "" removes the parameter.
func withQuery(r *http.Request, changes ...string) string {
	query := r.URL.Query()
	for pair := range slices.Chunk(changes, 2) {
		name, value := pair[0], pair[1]
		if value == "" {
			query.Del(name)
		} else {
			query.Set(name, value)
		}
	}
	return (&url.URL{Path: r.URL.Path, RawQuery: query.Encode()}).String()
}

// numberIn returns a parameter as a number, or zero if it is none.
func numberIn(query url.Values, name string) int64 {
	number, _ := strconv.ParseInt(query.Get(name), 10, 64)
	return number
}

// pager says which part of a long list is shown.
type pager struct {
	Noun               string
	First, Last, Total int
	Previous, Next     string
}

// page returns the part of a list that a parameter of the request asks for.
func page[Item any](r *http.Request, parameter, noun string, items []Item, size int) ([]Item, pager) {
	number, _ := strconv.Atoi(r.URL.Query().Get(parameter))
	pages := (len(items) + size - 1) / size
	number = max(1, min(number, pages))
	p := pager{Noun: noun, First: (number-1)*size + 1, Last: min(number*size, len(items)), Total: len(items)}
	if number > 1 {
		p.Previous = withQuery(r, parameter, strconv.Itoa(number-1))
	}
	if p.Last < p.Total {
		p.Next = withQuery(r, parameter, strconv.Itoa(number+1))
	}
	return items[p.First-1 : p.Last], p
}
