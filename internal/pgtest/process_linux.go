package pgtest

import (
	"os"
	"syscall"
)

const nobody = 65534

// unprivileged says how to start a server, which refuses to run as root, and how to give it a file.
func unprivileged() (_ *syscall.SysProcAttr, handOver func(path string) error) {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT} // a test that panics leaves no server behind
	if os.Geteuid() != 0 {
		return attributes, func(string) error { return nil }
	}
	attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return attributes, func(path string) error { return os.Chown(path, nobody, nobody) }
}
