package message

import (
	"strings"
	"testing"
)

func TestAMessageCannotDriveATerminalOrForgeALine(t *testing.T) {
	got := Shorten("a\x1b[2J\nReady\u202e\u0085é\xff")
	want := `a\u001b[2J Ready\u202e\u0085é`
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	long := Shorten(strings.Repeat("\x00", 10*MaxLength))
	if len(long) > MaxLength+5 || Shorten(long) != long {
		t.Errorf("got %d bytes, which then become %d", len(long), len(Shorten(long)))
	}
}
