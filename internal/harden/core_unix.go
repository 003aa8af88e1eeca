//go:build unix

package harden

import "golang.org/x/sys/unix"

func forbidCoreDumps() error { return unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) }
