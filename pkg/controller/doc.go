// Package controller runs the controllers that keep members as their Bundles declare.
//
// Of the other groups, it may import only artifact, assignment, builder, fairness, hub, integration, manifest,
// member, plan, storage, telemetry, template and worker.
package controller
