//go:build !linux

package testenv

import "syscall"

// DieWithParent returns no attributes, since only Linux can tie a process to its parent.
func DieWithParent() *syscall.SysProcAttr { return nil }
