// Package artifact turns the references in a spec into artifacts: bytes that are named by their digest.
// The controller and the previewer both resolve with it. The packages below it fetch artifacts, and keep them in
// the hub once for each digest. Nothing below the resolving step imports it, so nothing there knows of repositories.
//
// docs/architecture.md says what a new kind of reference needs.
//
// Of the other groups, it may import only builder (but for the sandbox and what runs in it), fairness, integration,
// manifest and telemetry.
package artifact
