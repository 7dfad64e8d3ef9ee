package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// report holds the lines of two tables, with tabs between their cells.
type report struct {
	results, costs []string
	// row is the one that is running.
	row string
	// figures are the numbers in both tables that can be compared between releases. In each, less is better.
	figures []measured
}

// figureKey finds the same figure in the report of another run.
type figureKey struct {
	row, work string
	// repeat counts the earlier figures of the row that have the same name.
	repeat int
}

type measured struct {
	figureKey
	value  float64
	format string
}

func (r *report) keep(work string, value float64, format string) {
	key := figureKey{row: r.row, work: work}
	for _, earlier := range r.figures {
		if earlier.figureKey == key {
			key.repeat++
		}
	}
	r.figures = append(r.figures, measured{key, value, format})
}

// limit adds a figure with the most that it may be.
func (r *report) limit(work string, value, most float64, format string) {
	cells := []string{work, figure(format, value), "", "", "≤ " + figure(format, most), verdict(value, most)}
	r.results = append(r.results, strings.Join(cells, "\t"))
	r.keep(work, value, format)
}

// ratio adds a time with the most that it may be, as a multiple of another.
func (r *report) ratio(work string, measured, against times, most float64) {
	ratio := measured.median().Seconds() / against.median().Seconds()
	line := fmt.Sprintf("%s\t%s\t%s\t%.2f\t≤ %.1f\t%s", work, measured, against, ratio, most, verdict(ratio, most))
	r.results = append(r.results, line)
	r.keep(work, ratio, "%.2f times")
	r.keep("  its own time", measured.median().Seconds(), "%.3f s")
}

// note adds a text that has no target.
func (r *report) note(work, value string) {
	r.results = append(r.results, "  "+work+"\t"+value+"\t\t\t\t")
}

// took adds a time that has no target.
func (r *report) took(work string, measured ...time.Duration) {
	r.note(work, times(measured).String())
	r.keep("  "+work, times(measured).median().Seconds(), "%.3f s")
}

// cost adds what some work of Flotilla's has cost.
func (r *report) cost(work string, c cost) {
	r.otherCost(work, c)
	r.keep("server's CPU for "+work, c.cpu.server, "%.2f s")
}

// otherCost adds a cost that says nothing of a release, such as that of the floor.
func (r *report) otherCost(work string, c cost) {
	cells := []string{work}
	for _, requests := range []float64{c.hubWrites, c.hubReads, c.memberWrites, c.memberOthers} {
		cells = append(cells, figure("%.0f", requests))
	}
	for _, seconds := range []float64{c.cpu.server, c.cpu.host, c.cpu.members, c.cpu.bench} {
		cells = append(cells, figure("%.2f", seconds))
	}
	r.costs = append(r.costs, strings.Join(append(cells, figure("%.0f", c.peak)), "\t"))
}

func (r *report) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	lines := slices.Concat(
		[]string{"", "WORK\tMEASURED (RANGE)\tAGAINST\tRATIO\tTARGET\t"}, r.results,
		[]string{"", "\tHUB\t\tMEMBER\t\tCPU SECONDS\t\t\t\tSERVER"},
		[]string{"COST OF\tWRITES\tREADS\tWRITES\tOTHERS\tSERVER\tHOST\tMEMBERS\tBENCH\tPEAK MiB"}, r.costs,
		[]string{"", "BENCH is this process: the clients, the etcd of host and members, and simulated members.", ""},
	)
	if _, err := io.WriteString(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

func figure(format string, value float64) string {
	if math.IsNaN(value) {
		return "n/a"
	}
	return fmt.Sprintf(format, value)
}

func verdict(value, most float64) string {
	switch {
	case math.IsNaN(value):
		return "not measured"
	case value <= most:
		return "met"
	}
	return "MISSED"
}

// times are repeated measurements of one thing.
type times []time.Duration

// percentile is by nearest rank.
func (t times) percentile(percent int) time.Duration {
	return slices.Sorted(slices.Values(t))[(len(t)*percent+99)/100-1]
}

func (t times) median() time.Duration { return t.percentile(50) }

// String gives the median and the range.
func (t times) String() string {
	unit := float64(time.Second)
	name := "s"
	digits := 2
	if t.median() < time.Second {
		unit = float64(time.Millisecond)
		name = "ms"
		digits = 1
	}
	in := func(d time.Duration) string { return fmt.Sprintf("%.*f", digits, float64(d)/unit) }
	if len(t) == 1 {
		return in(t[0]) + " " + name
	}
	return fmt.Sprintf("%s %s (%s-%s)", in(t.median()), name, in(slices.Min(t)), in(slices.Max(t)))
}
