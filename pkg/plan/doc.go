// Package plan puts placement, rollout and replica division together: from a
// Bundle and what is known of the fleet, it decides what each member is to do
// and what the Bundle's status says. It reads no clock and talks to no cluster.
//
// Of the other groups, it may import only assignment, fairness/budget, manifest, telemetry/message and template.
package plan
