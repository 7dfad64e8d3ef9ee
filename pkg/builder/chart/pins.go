package chart

import (
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// MaxPins bounds the pins in the status of one Bundle.
const MaxPins = 256

// PinnedBytes returns what the archives of some pins take, each counted once.
func PinnedBytes(pins []v1alpha1.ChartPin) (bytes int64) {
	for i, pin := range pins {
		if !slices.ContainsFunc(pins[:i], func(p v1alpha1.ChartPin) bool { return p.Digest == pin.Digest }) {
			bytes += pin.Bytes
		}
	}
	return bytes
}
