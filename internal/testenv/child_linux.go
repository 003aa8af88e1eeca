package testenv

import "syscall"

// DieWithParent returns the attributes of a process that must not outlive the test
// binary, whose cleanups do not run when it panics, times out or is killed.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
