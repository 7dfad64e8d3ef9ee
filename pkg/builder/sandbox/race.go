//go:build race

package runner

// The race detector maps far more memory than any limit allows.
const underRaceDetector = true
