// Package hub holds what the controllers and the previewer both start from: the hub's
// settings, and its connections to its own API and to the host.
//
// Of the other groups, it may import only assignment, builder, fairness, manifest, member, plan, telemetry and
// template.
package hub
