package harden

import "golang.org/x/sys/unix"

func forbidInspection() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
