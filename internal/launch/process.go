package launch

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// standIn runs the child, passing signals down and its exit status up.
func standIn(child *exec.Cmd) (status int, err error) {
	signals := make(chan os.Signal, len(relayedSignals))
	for _, relayed := range relayedSignals {
		// Catching an ignored signal would undo nohup for the child.
		if !signal.Ignored(relayed) {
			signal.Notify(signals, relayed)
		}
	}
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return 0, err
	}
	exited := make(chan error)
	go func() { exited <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			if !sentByTerminal(received, child.Stdin) {
				_ = child.Process.Signal(received) // fails only once the child has exited
			}
		case err := <-exited:
			if child.ProcessState == nil || child.ProcessState.Success() {
				return 0, err
			}
			return statusOf(child.ProcessState), nil
		}
	}
}

// statusOf reports death by a signal as a shell does.
func statusOf(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
