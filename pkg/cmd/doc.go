// Package cmd groups the three programs: each turns flags into a running server, CLI or agent.
// It may import every other group, and none imports it.
package cmd
