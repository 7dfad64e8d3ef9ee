// Package integration says which Integration covers an address, and makes the clients with which the hub calls one.
//
// Of the other groups, it may import only telemetry.
package integration
