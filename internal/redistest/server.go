// Package redistest runs real Redis servers on loopback for tests, alone or as a
// Sentinel group or a Cluster, and makes them fail. Everything that it starts ends
// with the test.
package redistest

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leasegate/leasegate/internal/testenv"
)

// Server is one process. Unless its arguments say otherwise it saves nothing by itself.
type Server struct {
	Addr string
	// Dir holds its snapshot and its append-only files.
	Dir string

	t       testing.TB
	program string
	config  []string // a Sentinel's file, which must come first
	args    []string
	client  *redis.Client
	process *os.Process
	exited  chan struct{}
}

// Start runs redis-server with extra arguments, such as "--appendonly", "yes".
func Start(t testing.TB, extraArgs ...string) *Server {
	t.Helper()
	return launch(&Server{t: t, program: testenv.Program(t, "redis-server"), args: extraArgs})
}

// StartValkey is [Start] for valkey-server.
func StartValkey(t testing.TB, extraArgs ...string) *Server {
	t.Helper()
	return launch(&Server{t: t, program: testenv.Program(t, "valkey-server"), args: extraArgs})
}

// StartReplica runs a replica of the server at primary, and waits until it is in step.
func StartReplica(t testing.TB, primary string, extraArgs ...string) *Server {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary)
	s := Start(t, append([]string{"--replicaof", host, port}, extraArgs...)...)
	s.AwaitInfo("master_link_status", "up")
	return s
}

func launch(s *Server) *Server {
	s.t.Helper()
	s.Dir = s.t.TempDir()
	s.t.Cleanup(s.Kill)
	// Another process may take a free port before the server does.
	for range 5 {
		if s.Addr = testenv.FreeAddr(s.t); s.run() {
			s.client = redis.NewClient(s.clientOptions())
			s.t.Cleanup(func() { _ = s.client.Close() })
			return s
		}
	}
	s.t.Fatalf("%s did not start:\n%s", s.program, s.Log())
	return nil
}

func (s *Server) clientOptions() *redis.Options {
	options := &redis.Options{Addr: s.Addr, Protocol: 2, ReadTimeout: time.Minute, DisableIdentity: true}
	if i := slices.Index(s.args, "--requirepass"); i >= 0 {
		options.Password = s.args[i+1]
	}
	return options
}

// run starts the process, and reports whether it came to accept connections.
func (s *Server) run() bool {
	s.t.Helper()
	args := slices.Concat(s.config, []string{"--bind", "127.0.0.1", "--port", s.port(), "--dir", s.Dir, "--logfile", s.logPath()})
	ready := "Sentinel ID is"
	if s.config == nil {
		args = append(args, "--save", "", "--repl-diskless-sync-delay", "0")
		ready = "Ready to accept connections"
	}
	_ = os.Remove(s.logPath())
	cmd := exec.Command(s.program, append(args, s.args...)...)
	cmd.SysProcAttr = testenv.DieWithParent()
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	testenv.Eventually(s.t, s.program+" starts", func() bool { return !s.running() || strings.Contains(s.Log(), ready) })
	return s.running()
}

func (s *Server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return true
	}
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

func (s *Server) logPath() string { return filepath.Join(s.Dir, "log") }

// Log returns what the server has logged since it last started.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath())
	return string(text)
}

// URL returns the server's address as a redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr + "/0" }

// Client returns a client that lasts as long as the test.
func (s *Server) Client() *redis.Client { return s.client }

// Do runs a command that must succeed.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	cmd := s.client.Do(context.Background(), args...)
	if err := cmd.Err(); err != nil {
		s.t.Fatalf("%v on %s: %v", args, s.Addr, err)
	}
	return cmd
}

// Info returns one field of INFO, or "" if there is none or no answer.
func (s *Server) Info(field string) string {
	for _, section := range s.client.InfoMap(context.Background(), "everything").Val() {
		if value, ok := section[field]; ok {
			return value
		}
	}
	return ""
}

// AwaitInfo waits until a field of INFO has a value.
func (s *Server) AwaitInfo(field, value string) {
	s.t.Helper()
	testenv.Eventually(s.t, s.Addr+" has "+field+":"+value, func() bool { return s.Info(field) == value })
}

// Pause freezes the process: its connections stay open, and nothing answers.
func (s *Server) Pause() { s.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (s *Server) Resume() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal os.Signal) {
	if err := s.process.Signal(signal); err != nil {
		s.t.Errorf("signalling %s: %v", s.Addr, err)
	}
}

// Kill ends the process at once, if it is running.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
	}
}

// Restart kills the process and starts another on the same address and files.
// After Do("SAVE") and further writes, that is a restart from an old snapshot.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	testenv.Eventually(s.t, s.Addr+" restarts", s.run)
}

// Backup copies the server's files, and returns a function that kills the server
// and starts it from the copy.
func (s *Server) Backup() (restore func()) {
	s.t.Helper()
	backup := s.t.TempDir()
	if err := os.CopyFS(backup, os.DirFS(s.Dir)); err != nil {
		s.t.Fatal(err)
	}
	return func() {
		s.t.Helper()
		s.Kill()
		if err := os.RemoveAll(s.Dir); err != nil {
			s.t.Fatal(err)
		}
		if err := os.CopyFS(s.Dir, os.DirFS(backup)); err != nil {
			s.t.Fatal(err)
		}
		s.Restart()
	}
}

// FillMemory makes the server refuse new data, until the returned function is called.
func (s *Server) FillMemory() (free func()) {
	s.t.Helper()
	s.Do("CONFIG", "SET", "maxmemory", "1")
	return func() { s.Do("CONFIG", "SET", "maxmemory", "0") }
}

// AwaitReplicas waits until n replicas have acknowledged everything written so far.
func (s *Server) AwaitReplicas(n int) {
	s.t.Helper()
	testenv.Eventually(s.t, "the replicas of "+s.Addr+" are in step", func() bool {
		ctx, pipe := context.Background(), s.client.Pipeline()
		pipe.Publish(ctx, "redistest", "") // moves this connection's offset to the end
		acknowledged := pipe.Do(ctx, "WAIT", n, 100)
		_, _ = pipe.Exec(ctx)
		count, _ := acknowledged.Int()
		return count >= n
	})
}

// Follow makes the server a replica of another. It keeps its connections, and answers READONLY.
func (s *Server) Follow(primary string) {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(primary)
	s.Do("REPLICAOF", host, port)
}
