// Package checkout has what Git repositories and OCI artifacts have in common: a ref is resolved to a target,
// and the target is fetched into memory, within limits.
package checkout

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

// Remote is a repository as one set of credentials reaches it. It is for one poll and the fetch that follows,
// and not for concurrent use.
type Remote interface {
	// Resolve returns what a ref stands for now. It transfers no file.
	Resolve(ctx context.Context, ref Ref) (Target, error)
	// Fetch returns the files of a target. held is nil, or any earlier checkout that the same credentials fetched
	// from this repository. It is not changed, and what it has need not be transferred again.
	Fetch(ctx context.Context, target Target, held *Checkout) (*Checkout, error)
}

// Ref chooses a commit or an artifact. At most one field is set. With none, it stands for the default branch,
// or for the tag "latest" of a registry.
type Ref struct {
	Branch, Tag, Commit, Digest string
	// Version is a range. It stands for the tag with the highest version in it.
	Version string
	// Name is a ref as a person gives it: a commit or digest, a full name such as refs/pull/7/head, a branch or a tag.
	Name string
}

// Target is what a ref stood for.
type Target struct {
	// ID is that of a commit, or the digest of an artifact's manifest.
	ID string
	// Name is the full name of the branch or tag, or the tag in a registry. It is empty if the ref was an ID.
	Name string
}

var commitSyntax = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)

// IsCommit reports whether a text is the full ID of a commit.
func IsCommit(text string) bool { return commitSyntax.MatchString(text) }

// Checkout is the files of a target. It is shared, and must not be changed.
type Checkout struct {
	// ID is that of the target.
	ID string
	// Author and Subject are one short line each. Whoever may commit chooses them, so they must be shown as text.
	Author, Subject string
	// Time is when the commit or artifact says that it was made, or zero.
	Time time.Time
	Tree *tree.Node
	// Transferred counts the bytes of the pack or layer that was fetched.
	Transferred int64
}

// Line returns the first line of a text, short and without characters that drive a terminal.
func Line(text string) string {
	const maxBytes = 200
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	line = strings.TrimSpace(line[:min(len(line), 2*maxBytes)])
	line = message.Clean(strings.ToValidUTF8(line, "\uFFFD"))
	if len(line) > maxBytes {
		return strings.ToValidUTF8(line[:maxBytes], "") + "..."
	}
	return line
}

// Fault is an error in what was asked for or in what was sent, as a missing ref or a pack that is cut short is.
// Any other error means that the repository is down, or refuses the credentials.
type Fault struct{ Err error }

// Faultf returns a *Fault.
func Faultf(format string, args ...any) error { return &Fault{Err: fmt.Errorf(format, args...)} }

// Error returns the text of the cause.
func (f *Fault) Error() string { return f.Err.Error() }

// Unwrap returns the cause.
func (f *Fault) Unwrap() error { return f.Err }

// Busy is the error of a server that has asked to be left alone.
type Busy struct {
	Err  error
	Wait time.Duration
}

// Error returns the text of the cause.
func (b *Busy) Error() string { return b.Err.Error() }

// Unwrap returns the cause.
func (b *Busy) Unwrap() error { return b.Err }
