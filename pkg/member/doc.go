// Package member holds everything that talks to one cluster: how to reach it, its
// discovery, and the watches that tell which objects Flotilla has in it.
//
// Of the other groups, it may import only assignment, builder/chart, fairness, manifest, plan/placement and
// telemetry.
package member
