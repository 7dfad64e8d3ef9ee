package files

import "fmt"

// Position is a place in the input. Line 0 is the file as a whole.
type Position struct {
	File string
	Line int
}

// String returns "file:line".
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an *Error at the position.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{Position: p, Err: fmt.Errorf(format, args...)}
}

// Error is a fault at a place in the input.
type Error struct {
	Position Position
	Err      error
}

// Error returns "file:line: cause".
func (e *Error) Error() string { return e.Position.String() + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }
