// Package worker carries out assignments. Each member has a worker, which owns all that
// concerns that member, so a slow or dead member costs the others nothing. The controllers
// call down into this package. It never calls them: it answers with reports on a channel.
//
// Of the other groups, it may import only assignment, builder, fairness, manifest, member, plan/placement,
// telemetry and template.
package worker
