// Package artifact turns the references in a spec into artifacts: bytes that are named by their digest.
// The controller and the previewer both resolve with it. The packages below it fetch artifacts, and keep them in
// the hub once for each digest. Nothing below the resolving step imports it, so nothing there knows of repositories.
//
// A new kind of reference needs an entry in References, a fetcher in package fetchers, a place in status for its
// pins, and a generator in package template.
//
// Of the other groups, it may import only builder/chart, fairness, integration, manifest and telemetry.
package artifact
