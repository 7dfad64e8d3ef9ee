// Package version tells which release of Flotilla a program is.
package version

import "runtime/debug"

// version is set by the linker in a release build.
var version string

// String returns the release, or else the module version that `go install` recorded.
func String() string {
	if version != "" {
		return version
	}
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
