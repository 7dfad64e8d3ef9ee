package reach

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/util/jsonpath"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	none      = "<none>"
	columnGap = 3
)

// Table prints answers as kubectl get does, with the member first. It can print more of them later.
type Table struct {
	Wide, NoHeaders, ShowLabels, ShowNamespace bool
	// Custom, if set, takes the place of the members' own columns.
	Custom []CustomColumn
	Now    time.Time

	// titles and widths are those of what was printed last.
	titles []string
	widths map[string]int
}

// CustomColumn is a column that the user has defined.
type CustomColumn struct {
	title string
	path  *jsonpath.JSONPath
}

// ParseCustomColumns reads columns in the form of kubectl's custom-columns, such as NAME:.metadata.name.
func ParseCustomColumns(text string) (columns []CustomColumn, _ error) {
	for column := range strings.SplitSeq(text, ",") {
		title, path, _ := strings.Cut(column, ":")
		if title == "" || path == "" {
			return nil, fmt.Errorf("%q is not TITLE:PATH, as in NAME:.metadata.name", column)
		}
		path = strings.TrimPrefix(strings.Trim(path, "{}"), ".")
		parsed := jsonpath.New(title).AllowMissingKeys(true)
		if err := parsed.Parse("{." + path + "}"); err != nil {
			return nil, fmt.Errorf("the path of %s: %w", title, err)
		}
		columns = append(columns, CustomColumn{title, parsed})
	}
	return columns, nil
}

type cell struct{ title, text string }

// Print prints the rows of some answers. Members of different versions can have different columns, so cells go by
// their titles. The titles are printed again only if they have changed.
func (t *Table) Print(w io.Writer, answers []Answer) error {
	titles := slices.Clone(t.titles)
	if t.widths == nil {
		t.widths = map[string]int{}
	}
	var lines []map[string]string
	for _, answer := range answers {
		for _, row := range answer.Rows {
			cells, err := t.cellsOf(answer, row)
			if err != nil {
				return err
			}
			line := map[string]string{}
			for _, c := range cells {
				// A title that a row has twice gets a space, which tells the two apart and is not seen.
				title := message.Clean(c.title)
				for line[title] != "" {
					title += " "
				}
				if !slices.Contains(titles, title) {
					titles = append(titles, title)
				}
				line[title] = cmp.Or(message.Clean(c.text), " ")
			}
			lines = append(lines, line)
		}
	}
	if !t.NoHeaders && len(titles) > len(t.titles) {
		header := map[string]string{}
		for _, title := range titles {
			header[title] = title
		}
		lines = slices.Insert(lines, 0, header)
	}
	t.titles = titles
	return t.write(w, lines)
}

func (t *Table) write(w io.Writer, lines []map[string]string) error {
	for _, line := range lines {
		for _, title := range t.titles {
			line[title] = cmp.Or(line[title], none)
			t.widths[title] = max(t.widths[title], utf8.RuneCountInString(line[title]))
		}
	}
	var text bytes.Buffer
	for _, line := range lines {
		var padded strings.Builder
		for _, title := range t.titles {
			fmt.Fprintf(&padded, "%-*s", t.widths[title]+columnGap, line[title])
		}
		text.WriteString(strings.TrimRight(padded.String(), " ") + "\n")
	}
	_, err := text.WriteTo(w)
	return err
}

func (t *Table) cellsOf(answer Answer, row Row) ([]cell, error) {
	cells := []cell{{"MEMBER", answer.Member}}
	if t.Custom != nil {
		custom, err := customCells(t.Custom, row)
		return append(cells, custom...), err
	}
	if t.ShowNamespace && answer.Kind.Namespaced {
		cells = append(cells, cell{"NAMESPACE", row.Object.GetNamespace()})
	}
	if answer.Columns == nil {
		cells = append(cells, cell{"NAME", row.Object.GetName()}, cell{"AGE", t.ageOf(row)})
	}
	for i, column := range answer.Columns {
		if i < len(row.Cells) && (t.Wide || column.Priority == 0) {
			cells = append(cells, cell{strings.ToUpper(column.Name), textOf(row.Cells[i])})
		}
	}
	if t.ShowLabels {
		cells = append(cells, cell{"LABELS", labels.FormatLabels(row.Object.GetLabels())})
	}
	return cells, nil
}

func (t *Table) ageOf(row Row) string {
	created := row.Object.GetCreationTimestamp()
	if created.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(t.Now.Sub(created.Time))
}

func textOf(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func customCells(columns []CustomColumn, row Row) (cells []cell, _ error) {
	for _, column := range columns {
		results, err := column.path.FindResults(row.Object.Object)
		if err != nil {
			return nil, fmt.Errorf("the column %s: %w", column.title, err)
		}
		var texts []string
		for _, value := range slices.Concat(results...) {
			texts = append(texts, textOf(value.Interface()))
		}
		cells = append(cells, cell{column.title, cmp.Or(strings.Join(texts, ","), none)})
	}
	return cells, nil
}
