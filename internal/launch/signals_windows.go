package launch

import (
	"io"
	"os"
)

var relayedSignals = []os.Signal{os.Interrupt}

// sentByTerminal is always true, since a console sends Ctrl-C to all its processes.
func sentByTerminal(os.Signal, io.Reader) bool { return true }
