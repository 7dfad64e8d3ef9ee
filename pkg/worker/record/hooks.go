package record

import (
	"strconv"
	"strings"
)

// maxInterrupted is how many events in a row can be interrupted before the hooks of the first are run again.
const maxInterrupted = 8

// HookMark returns the value of the hook annotation for the stage that a chart is at.
func (r *Record) HookMark(chart string) string {
	state := r.Charts[chart]
	return chart + "/" + r.Sign([]byte(strconv.Itoa(state.Begun)))[:8] + "-" + state.HookEvent()
}

// ChartOfHook returns the chart that a hook's mark names.
func ChartOfHook(mark string) string {
	chart, _, _ := strings.Cut(mark, "/")
	return chart
}

// IsDeleteHook reports whether a hook with this mark was created for the removal of its chart.
func IsDeleteHook(mark string) bool { return strings.HasSuffix(mark, "-"+string(Delete)) }

// Interrupts reports whether a chart has begun an event again before the first hooks of that event had all passed.
func (r *Record) Interrupts(earlier *Record, chart string) bool {
	was, is := earlier.Charts[chart], r.Charts[chart]
	return was.Stage == Before && is.Stage == Before && was.Event == is.Event && was.Begun != is.Begun
}

// NoteInterrupted remembers the marks of the interrupted event, for as long as the chart is at its present stage.
func (r *Record) NoteInterrupted(earlier *Record, chart string) {
	marks := last(append(earlier.InterruptedMarks(chart), earlier.HookMark(chart)), maxInterrupted)
	r.Ledger.Note(Run{Key: interruptedKey(chart, r.Charts[chart]), State: Started, Hash: strings.Join(marks, " ")})
}

// InterruptedMarks returns the marks of the hooks that count for a chart's present stage, if they are unchanged.
func (r *Record) InterruptedMarks(chart string) []string {
	run, _ := r.Ledger.Find(interruptedKey(chart, r.Charts[chart]))
	return strings.Fields(run.Hash)
}

func interruptedKey(chart string, state Chart) RunKey {
	return RunKey(stagePrefix(chart, state) + "interrupted")
}
