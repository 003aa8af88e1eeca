package harden_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/leasegate/leasegate/internal/harden"
)

func TestTheKernelNeitherDumpsNorShowsTheProcess(t *testing.T) {
	if err := harden.Process(); err != nil {
		t.Fatal(err)
	}
	var core unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_CORE, &core); err != nil || core != (unix.Rlimit{}) {
		t.Errorf("the limit on core files is %+v, %v", core, err)
	}
	if dumpable, err := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); err != nil || dumpable != 0 {
		t.Errorf("dumpable is %d, %v", dumpable, err)
	}
}
