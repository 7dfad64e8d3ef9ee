//go:build !linux

package fleet

import "syscall"

// childAttributes leaves a child in this process group, so that Ctrl-C ends it too. Only Linux can
// tie its life to ours.
func childAttributes() *syscall.SysProcAttr { return nil }
