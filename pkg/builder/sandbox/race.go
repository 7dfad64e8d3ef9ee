//go:build race

package sandbox

// The race detector maps far more memory than any limit allows.
const underRaceDetector = true
