package fleet

import "syscall"

// childAttributes makes a child die with this process, however that ends, and keeps Ctrl-C from
// reaching it first.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
