//go:build !race

package runner

const underRaceDetector = false
