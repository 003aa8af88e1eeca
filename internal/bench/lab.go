package main

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The cores: one for what is measured, one for everything else.
const (
	measured = "0"
	others   = "1"
)

// lab is a temporary folder and the processes that run from it.
type lab struct {
	dir string

	mu       sync.Mutex
	cleanups []func()
}

func newLab() *lab {
	l := &lab{dir: must(os.MkdirTemp("", "leasegate-bench-"))}
	check(os.Chmod(l.dir, 0o755)) // nginx and PostgreSQL do not run as root
	return l
}

func (l *lab) build() {
	const module = "github.com/leasegate/leasegate/"
	run("go", "build", "-o", l.path("bare"), module+"internal/bench/bare")
	if *binary == "" {
		*binary = l.path("leasegate")
		run("go", "build", "-o", *binary, module+"cmd/leasegate")
	}
	run("taskset", "-a", "-cp", others, strconv.Itoa(os.Getpid()))
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(name, content string) string {
	check(os.MkdirAll(filepath.Dir(l.path(name)), 0o755))
	check(os.WriteFile(l.path(name), []byte(content), 0o644))
	return l.path(name)
}

func (l *lab) onStop(cleanup func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cleanups = append(l.cleanups, cleanup)
}

func (l *lab) stopAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
	l.cleanups = nil
}

func (l *lab) close() {
	l.stopAll()
	_ = os.RemoveAll(l.dir)
}

func run(name string, args ...string) string {
	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		panic(fmt.Errorf("%s: %w\n%s", name, err, out))
	}
	return string(out)
}

// process is a server on one core.
type process struct {
	addr string
	pid  int
}

// start runs a server, and waits until it listens on addr.
func (l *lab) start(core, addr string, argv ...string) process {
	command := exec.Command("taskset", append([]string{"-c", core}, argv...)...)
	output := must(os.CreateTemp(l.dir, "output-"))
	command.Dir, command.Stdout, command.Stderr = l.dir, output, output
	command.Env = append(os.Environ(), "XDG_CONFIG_HOME="+l.dir, "XDG_DATA_HOME="+l.dir)
	check(command.Start())
	l.onStop(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
		output.Close()
	})
	await(func() string { return argv[0] + " did not listen:\n" + string(must(os.ReadFile(output.Name()))) }, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return process{addr, command.Process.Pid}
}

func await(failure func() string, holds func() bool) {
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(500 * time.Microsecond) {
		if time.Now().After(deadline) {
			panic(failure())
		}
	}
}

func freeAddr() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

func (p process) proc(name string) string {
	return string(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, name))))
}

// cpu is the processor time that the process has used.
func (p process) cpu() time.Duration {
	fields := strings.Fields(p.proc("stat"))
	return time.Duration(must(strconv.Atoi(fields[13]))+must(strconv.Atoi(fields[14]))) * 10 * time.Millisecond
}

// mebibytes reads VmRSS, the resident memory, or VmHWM, its peak.
func (p process) mebibytes(field string) float64 {
	return number(p.proc("status"), field+`:\s+(\d+)`) / 1024
}

// number returns what the pattern's one group matches, or zero.
func number(text, pattern string) float64 {
	match := append(regexp.MustCompile(pattern).FindStringSubmatch(text), "", "")
	return must(strconv.ParseFloat(cmp.Or(match[1], "0"), 64))
}
