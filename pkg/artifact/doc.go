// Package artifact groups what fetches an input from outside, and keeps it in the hub under its digest.
// Nothing below the resolving step imports it, so nothing there knows of repositories.
//
// Of the other groups, it may import only builder/chart, fairness, integration, manifest and telemetry.
package artifact
