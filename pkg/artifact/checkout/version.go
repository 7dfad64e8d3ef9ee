package checkout

import (
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Highest finds the tag with the highest version in a range, among tags that it is shown one by one.
// It takes a pre-release only if the range has one.
type Highest struct {
	versions *semver.Constraints
	text     string
	best     *semver.Version
	tag      string
}

// ParseRange returns a *Fault if the text is no range.
func ParseRange(text string) (*semver.Constraints, error) {
	constraints, err := semver.NewConstraint(text)
	if err != nil {
		return nil, Faultf("%q is not a range of versions, as ^1.2 or 1.4.x is", text)
	}
	return constraints, nil
}

// ParseVersion returns false for a tag that is no version.
// In it, "_" stands for the "+" that a registry does not allow.
func ParseVersion(tag string) (*semver.Version, bool) {
	// A tag such as v2 or 2.1 usually moves, and one such as 20240115 is no version at all. So all three numbers count.
	version, err := semver.StrictNewVersion(strings.ReplaceAll(strings.TrimPrefix(tag, "v"), "_", "+"))
	return version, err == nil
}

// NewHighest returns a *Fault if the text is no range.
func NewHighest(versions string) (*Highest, error) {
	constraints, err := ParseRange(versions)
	if err != nil {
		return nil, err
	}
	return &Highest{versions: constraints, text: versions}, nil
}

// Offer reports whether a tag is the best so far.
func (h *Highest) Offer(tag string) bool {
	version, isVersion := ParseVersion(tag)
	if !isVersion || !h.versions.Check(version) {
		return false
	}
	// Of equal versions the name decides, so that the order of a list does not.
	if h.best != nil && (version.LessThan(h.best) || (version.Equal(h.best) && tag < h.tag)) {
		return false
	}
	h.best = version
	h.tag = tag
	return true
}

// Tag returns the best tag, or a *Fault if there is none.
func (h *Highest) Tag() (string, error) {
	if h.best == nil {
		return "", Faultf("no tag is a version in the range %s", h.text)
	}
	return h.tag, nil
}
