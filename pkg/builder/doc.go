// Package builder groups what turns an artifact into objects, and the confined child process in which that runs.
//
// Of the other groups, it may import only fairness, manifest and telemetry.
package builder
