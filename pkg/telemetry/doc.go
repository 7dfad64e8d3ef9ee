// Package telemetry groups what the server tells of itself: metrics, messages, its version, and loops that hang.
//
// It imports no other group.
package telemetry
