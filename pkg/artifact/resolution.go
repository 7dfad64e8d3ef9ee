package artifact

import (
	"errors"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ErrPending is what an Obtain function returns while its first attempt at a fetch is under way.
var ErrPending = errors.New("it has not been fetched yet")

// Error says which reference has no artifact, and why.
type Error struct {
	Reference
	Err error
}

// Error names the entry, its source and the cause.
func (e *Error) Error() string {
	return fmt.Sprintf("%s %s (%s): %v", e.Source.Noun(), e.Entry, e.Source, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Obtain returns what a source gives now. It is asked only for a source of which the Bundle has no pin.
type Obtain func(Source) (Blob, error)

// Resolution resolves the revisions of one Bundle, as it is stored at one time.
type Resolution struct {
	// Pins are those of the Bundle's status, with what has been resolved since.
	Pins []v1alpha1.ChartPin

	stored   []v1alpha1.ChartPin
	rollback int64
	obtain   Obtain
}

// NewResolution begins with a Bundle's pins. rollback is the latest revision that a rollback made, or 0.
func NewResolution(pins []v1alpha1.ChartPin, rollback int64, obtain Obtain) *Resolution {
	return &Resolution{Pins: slices.Clone(pins), stored: pins, rollback: rollback, obtain: obtain}
}

// Resolve returns an artifact for each reference of a revision, or an *Error.
//
// listed are the artifacts that the stored revision has, if any, and no others will do then. A digest alone gives no
// right to read an artifact, so one that is listed but has no pin is fetched.
func (r *Resolution) Resolve(
	revision int64, content *v1alpha1.Content, listed []v1alpha1.Artifact,
) ([]v1alpha1.Artifact, error) {
	var artifacts []v1alpha1.Artifact
	var failure error
	// The loop goes on after an error, so that all fetches begin at once.
	for _, reference := range References(content) {
		pin, err := r.pin(revision, reference.ResolvedTo(listed).Source)
		switch {
		case err == nil:
			artifacts = append(artifacts, reference.artifact(pin))
		case failure == nil || errors.Is(failure, ErrPending):
			// A failure is worth more to the user than a wait.
			failure = &Error{Reference: reference, Err: err}
		}
	}
	if failure != nil {
		return nil, failure
	}
	return artifacts, nil
}

// pin returns the pin of a source for a revision, and notes that the revision uses it.
func (r *Resolution) pin(revision int64, source Source) (v1alpha1.ChartPin, error) {
	rollback := revision == r.rollback
	if source.find(r.stored, revision, rollback) < 0 {
		blob, err := r.obtain(source)
		if err != nil {
			return v1alpha1.ChartPin{}, err
		}
		if source.find(r.Pins, revision, rollback) < 0 {
			r.Pins = append(r.Pins, source.pin(blob))
		}
	}
	at := source.find(r.Pins, revision, rollback)
	if at < 0 {
		return v1alpha1.ChartPin{}, fmt.Errorf("what was fetched does not have the digest %s", source.Digest)
	}
	r.Pins = use(r.Pins, at, revision)
	return r.Pins[at], nil
}
