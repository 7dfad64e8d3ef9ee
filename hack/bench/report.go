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
type report struct{ results, costs []string }

// limit adds a figure with the most that it may be.
func (r *report) limit(work string, value, most float64, format string) {
	r.results = append(r.results, strings.Join([]string{work, figure(format, value), "", "", "≤ " + figure(format, most), verdict(value, most)}, "\t"))
}

// ratio adds a time with the most that it may be, as a multiple of another.
func (r *report) ratio(work string, measured, against times, most float64) {
	ratio := measured.median().Seconds() / against.median().Seconds()
	r.results = append(r.results, fmt.Sprintf("%s\t%s\t%s\t%.2f\t≤ %.1f\t%s", work, measured, against, ratio, most, verdict(ratio, most)))
}

// note adds a figure that has no target.
func (r *report) note(work, value string) {
	r.results = append(r.results, "  "+work+"\t"+value+"\t\t\t\t")
}

func (r *report) cost(work string, c cost) {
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
		[]string{"", "\tHUB\t\tMEMBER\t\tCPU SECONDS\t\t\t\tSERVER", "COST OF\tWRITES\tREADS\tWRITES\tOTHERS\tSERVER\tHOST\tMEMBERS\tBENCH\tPEAK MiB"}, r.costs,
		[]string{"", "BENCH is this process: the clients, the etcd of host and members, and the simulated members.", ""},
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
	unit, name, digits := float64(time.Second), "s", 2
	if t.median() < time.Second {
		unit, name, digits = float64(time.Millisecond), "ms", 1
	}
	in := func(d time.Duration) string { return fmt.Sprintf("%.*f", digits, float64(d)/unit) }
	if len(t) == 1 {
		return in(t[0]) + " " + name
	}
	return fmt.Sprintf("%s %s (%s-%s)", in(t.median()), name, in(slices.Min(t)), in(slices.Max(t)))
}
