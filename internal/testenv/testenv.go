// Package testenv gives tests what they need from the machine.
package testenv

import (
	"net"
	"os"
	"os/exec"
	"testing"
	"time"
)

// Program returns the path of a program on PATH. Without it the test is skipped,
// except in CI, where it fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Missing skips a test that lacks something, except in CI, where it fails.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed", what)
	}
	t.Skipf("%s is not installed", what)
}

// IsSlow reports whether the long runs were asked for.
func IsSlow() bool { return os.Getenv("LEASEGATE_SLOW") != "" }

// Slow skips a long run unless LEASEGATE_SLOW is set.
func Slow(t testing.TB) {
	t.Helper()
	if !IsSlow() {
		t.Skip("set LEASEGATE_SLOW=1 to run")
	}
}

// Eventually waits until holds returns true. Its patience is for a machine under
// load, and is not a claim about speed.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// FreeAddr returns a loopback address that nothing listens on, for a server that
// cannot pick its own.
func FreeAddr(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}
