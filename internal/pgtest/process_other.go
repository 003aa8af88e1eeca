//go:build !linux

package pgtest

import "syscall"

func unprivileged() (_ *syscall.SysProcAttr, handOver func(path string) error) {
	return nil, func(string) error { return nil }
}
