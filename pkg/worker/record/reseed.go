package record

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// maxRetired is how many earlier reseed texts of a chart are known again.
const maxRetired = 128

// WithReseed returns the chart with the reseed text under which it is to draw. That only goes forward, because an
// earlier text would bring back a password that was retired, and that a database no longer takes.
//
// goingBack is true if the text comes with a rollback or a restore. The member may then never have had it,
// because the member joined later.
func (c Chart) WithReseed(text string, goingBack bool) Chart {
	switch {
	case text == c.Reseed:
		return c
	case c.Namespace == "":
		// The chart is new to the member, and has no values to keep.
		c.Reseed = text
		return c
	case text == "" || slices.Contains(c.Retired, reseedDigest(text)):
		return c
	case goingBack && c.Reseed != "":
		return c.Retire(text)
	}
	c = c.Retire(c.Reseed)
	c.Reseed = text
	return c
}

// Retire returns the chart with one more reseed text that it is never to draw under.
func (c Chart) Retire(text string) Chart {
	if text != "" {
		c.Retired = last(append(slices.Clip(c.Retired), reseedDigest(text)), maxRetired)
	}
	return c
}

func reseedDigest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
