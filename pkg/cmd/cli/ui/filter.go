package ui

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// memberRow is a member in a list, or as a column of the fleet.
type memberRow struct {
	state
	Name string
	// Cluster is nil if the user may not read it. The state then has no word.
	Cluster *v1alpha1.MemberCluster
	Tally   tally
}

func (now *snapshot) memberRow(name string) *memberRow {
	row := &memberRow{Name: name, Cluster: now.members[name], state: state{Mark: markReady}}
	if row.Cluster != nil {
		row.state = stateOf(view.OfMember(row.Cluster))
	}
	return row
}

// memberFilter chooses members by a part of their name or, if its text has an operator, by a label selector.
// It learns of members from Bundles too, because a user may have no right to list members.
type memberFilter struct {
	Text string
	// ByLabels is true if the user may read the labels of some member.
	ByLabels bool
	// Invalid says why the text cannot be used, in which case all members are kept. Caveat says why it may miss some.
	Invalid, Caveat string

	now      *snapshot
	part     string
	selector labels.Selector
	// rows has nil for a member that is filtered out.
	rows map[string]*memberRow
}

func newMemberFilter(text string, now *snapshot) *memberFilter {
	f := &memberFilter{
		Text:     text,
		ByLabels: now.listsMembers || len(now.members) > 0,
		now:      now,
		rows:     map[string]*memberRow{},
	}
	if !strings.ContainsAny(text, "=!(") {
		f.part = strings.ToLower(strings.TrimSpace(text))
		return f
	}
	selector, err := labels.Parse(text)
	switch {
	case !f.ByLabels:
		f.Invalid = "You may not read the labels of members. Filter by a name."
	case err != nil:
		f.Invalid = err.Error()
	default:
		f.selector = selector
		if !now.listsMembers {
			f.Caveat = "You may read only the labels of " + view.Names(slices.Sorted(maps.Keys(now.members))) + "."
		}
	}
	return f
}

// narrows reports whether the filter can leave out a member.
func (f *memberFilter) narrows() bool { return f.part != "" || f.selector != nil }

func (f *memberFilter) matches(row *memberRow) bool {
	if f.selector == nil {
		return strings.Contains(row.Name, f.part)
	}
	return row.Cluster != nil && f.selector.Matches(labels.Set(row.Cluster.Labels))
}

// row returns a member's row, and adds it if it is new. It returns nil for a member that is filtered out.
func (f *memberFilter) row(name string) *memberRow {
	row, known := f.rows[name]
	if known {
		return row
	}
	row = f.now.memberRow(name)
	if !f.matches(row) {
		row = nil
	}
	f.rows[name] = row
	return row
}

// count adds a Bundle's deliveries to the marks of the members that are kept.
func (f *memberFilter) count(b *v1alpha1.Bundle) {
	for i := range b.Status.Clusters {
		entry := &b.Status.Clusters[i]
		if row := f.row(entry.Name); row != nil {
			m, _ := markIn(b, entry)
			row.Tally.marks[m]++
		}
	}
}

// worstFirst returns the rows of the members that are kept.
func (f *memberFilter) worstFirst() (rows []*memberRow) {
	for _, row := range f.rows {
		if row != nil {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b *memberRow) int {
		return cmp.Or(cmp.Compare(a.Mark, b.Mark), a.Tally.compare(b.Tally), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

// search is some words in lower case, all of which have to be found.
type search []string

func newSearch(text string) search { return strings.Fields(strings.ToLower(text)) }

// finds reports whether each word is in one of some texts.
func (words search) finds(texts ...string) bool {
	if len(words) == 0 {
		return true
	}
	all := strings.ToLower(strings.Join(texts, " "))
	for _, word := range words {
		if !strings.Contains(all, word) {
			return false
		}
	}
	return true
}
