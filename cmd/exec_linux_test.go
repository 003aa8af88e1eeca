package cmd_test

import (
	"testing"

	"golang.org/x/sys/unix"
)

// The flag is read instead of /proc, which root may open in any case.
func TestExecClosesItsOwnEnvironmentToTheChild(t *testing.T) {
	startCRM(t, "")
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	startChild(t)
	if dumpable, err := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); err != nil || dumpable != 0 {
		t.Errorf("dumpable is %d, %v", dumpable, err)
	}
}
