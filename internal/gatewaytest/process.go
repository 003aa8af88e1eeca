package gatewaytest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/testenv"
)

// Binary returns the path of the leasegate command. It is a tool of this module,
// so the go command builds it once for all packages and keeps it in its cache.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildBinary()
	must(t, err)
	return path
}

var packageDir, _ = os.Getwd() // tests may leave it

var buildBinary = sync.OnceValues(func() (path string, _ error) {
	for _, args := range [][]string{{"tool", "leasegate", "version"}, {"tool", "-n", "leasegate"}} {
		command := exec.Command("go", args...)
		command.Dir = packageDir
		out, err := command.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("building leasegate: %w\n%s", err, out)
		}
		path = strings.TrimSpace(string(out))
	}
	return path, nil
})

// Command returns the binary with arguments, to be run in the setup's folder.
func (s *Setup) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.Command(Binary(t), args...)
	command.Dir, command.SysProcAttr = s.Dir, testenv.DieWithParent()
	return command
}

// Process is a gateway in a process of its own.
type Process struct {
	*Setup
	// URL is its public_url.
	URL string

	command *exec.Cmd
	output  Buffer
	exited  chan struct{}
}

// Serve runs `leasegate serve` from the folder until the test ends, and waits until it listens.
func (s *Setup) Serve(t testing.TB) *Process {
	t.Helper()
	p := &Process{Setup: s, command: s.Command(t, "serve"), exited: make(chan struct{})}
	p.command.Stdout, p.command.Stderr = &p.output, &p.output
	must(t, p.command.Start())
	go func() {
		_ = p.command.Wait() // Wait tells how
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("the log of %s:\n%.8000s", p.URL, p.Log())
		}
	})
	testenv.Eventually(t, "the gateway listens", func() bool {
		select {
		case <-p.exited:
			t.Fatal("the gateway exited")
		default:
		}
		for line := range strings.Lines(p.Log()) {
			var entry struct{ Msg, URL string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "serving" {
				p.URL = entry.URL
			}
		}
		return p.URL != ""
	})
	return p
}

// AwaitReady waits until /readyz says yes.
func (p *Process) AwaitReady(t testing.TB) *Process {
	t.Helper()
	testenv.Eventually(t, "the gateway is ready", func() bool {
		status, _ := Get(t, p.URL+"/readyz")
		return status == http.StatusOK
	})
	return p
}

// Client returns a client that calls as the consumer "test".
func (p *Process) Client() *crp.Client { return &crp.Client{URL: p.URL, Token: crp.StaticToken(Token)} }

// Log returns what the process has written.
func (p *Process) Log() string { return p.output.String() }

// Pid returns the process's ID.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Kill ends the process as kill -9 does, and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Wait returns the process's exit status.
func (p *Process) Wait() int {
	<-p.exited
	return p.command.ProcessState.ExitCode()
}
