// Package manifest decodes, identifies, cleans, orders and hashes the objects
// that Bundles carry. It knows no schema and talks to no cluster.
//
// Of the other groups, it may import only fairness/budget and telemetry/message.
package manifest
