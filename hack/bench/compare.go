package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// tolerance is the most that a figure may be, as a multiple of the earlier release's.
const tolerance = 1.1

// newRows measure what no earlier release can do, so only the checkout runs them.
var newRows = []string{"proxy", "versions", "get"}

// side is one of the two versions that are compared.
type side struct {
	name    string
	release fleet.Release
	options options
	rows    []row
	reports []*report
}

// compare runs the rows on an earlier release and on the checkout in turn, each time in a new fleet.
func compare(ctx context.Context, o options, rows []row) error {
	progress("building %s", o.against)
	release, err := fleet.BuildRelease(ctx, o.against)
	if err != nil {
		return fmt.Errorf("-against %s: %w", o.against, err)
	}
	earlier := &side{name: o.against, release: release, options: o}
	earlier.rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return slices.Contains(newRows, r.name) })
	// The earlier release may lack the flags.
	earlier.options.serverArgs = ""
	if o.profile != "" {
		earlier.options.profile = filepath.Join(o.profile, o.against)
	}
	today := &side{name: "the checkout", options: o, rows: rows}

	order := []*side{earlier, today}
	for round := range o.rounds {
		for _, s := range order {
			fmt.Printf("\nRound %d: %s\n", round+1, s.name)
			r, err := runRows(ctx, s.options, s.release, s.rows)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			s.reports = append(s.reports, r)
		}
		// If the machine gets slower or faster with time, that must not always favour the same side.
		slices.Reverse(order)
	}
	return printComparison(os.Stdout, earlier, today)
}

// printComparison prints each figure of both sides, as the median of the rounds, and their ratio.
func printComparison(out io.Writer, earlier, today *side) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nROW\tWORK\t%s\tCHECKOUT\tRATIO\t\n", earlier.name)
	for _, f := range today.reports[0].figures {
		before := earlier.median(f.figureKey)
		now := today.median(f.figureKey)
		ratio := now / before
		if now == before {
			// That includes counts that are zero on both sides.
			ratio = 1
		}
		remark := ""
		if ratio > tolerance {
			remark = "WORSE"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n",
			f.row, f.work, figure(f.format, before), figure(f.format, now), figure("%.2f", ratio), remark)
	}
	return table.Flush()
}

// median returns NaN if no round has the figure. Of an even number, it is the mean of the two in the middle.
func (s *side) median(key figureKey) float64 {
	var values []float64
	for _, r := range s.reports {
		for _, f := range r.figures {
			if f.figureKey == key {
				values = append(values, f.value)
			}
		}
	}
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
