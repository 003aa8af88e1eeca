//go:build unix

package launch

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

var relayedSignals = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2}

// sentByTerminal reports whether a key press most likely sent the signal, and so
// to the child as well. Many programs take a second Ctrl-C as "quit at once".
func sentByTerminal(received os.Signal, stdin io.Reader) bool {
	terminal, ok := stdin.(*os.File)
	if !ok || received != unix.SIGINT && received != unix.SIGQUIT {
		return false
	}
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground == own
}
