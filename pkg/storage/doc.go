// Package storage groups what lies below the API: etcd, the encoding of its values, and the accounts of what it holds.
//
// Of the other groups, it may import only builder/chart, manifest and telemetry.
package storage
