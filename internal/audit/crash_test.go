//go:build linux || darwin

package audit

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/testenv"
)

const childDirVariable = "AUDIT_TEST_CHILD_DIR"

// child runs the calling test again in a process of its own, where it finds dir in childDirVariable.
func child(t *testing.T, dir string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	command.Env = append(os.Environ(), childDirVariable+"="+dir)
	return command
}

func TestKilledWritersLoseNothingThatTheyConfirmed(t *testing.T) {
	if dir := os.Getenv(childDirVariable); dir != "" {
		l := start(t, Options{Dir: dir, RotateBytes: 100_000})
		for range 32 {
			go func() {
				for request, outcome := typicalRecords(); ; l.Note(outcome) {
					check(l.Write(request))
					fmt.Println(request.Chain, request.Seq)
				}
			}()
		}
		time.Sleep(time.Hour)
	}

	dir := t.TempDir()
	confirmed := map[string]bool{}
	for round := range 2 {
		var writers []*exec.Cmd
		var outputs []*bufio.Scanner
		for range 2 { // which share the folder
			writer := child(t, dir)
			writers, outputs = append(writers, writer), append(outputs, bufio.NewScanner(must(writer.StdoutPipe())))
			check(writer.Start())
		}
		for i, output := range outputs {
			for n := 0; output.Scan(); n++ {
				if confirmed[output.Text()] = true; n == 500+round*1500 {
					check(writers[i].Process.Kill())
				}
			}
			_ = writers[i].Wait()
			wantIntact(t, verify(t, Evidence{}, dir))
		}
	}
	runOnce(t, Options{Dir: dir}, 1)
	wantIntact(t, verify(t, Evidence{}, dir, export(t, dir)))
	total := len(confirmed)
	for _, r := range read(Filter{Events: []Event{Request}}, dir) {
		delete(confirmed, fmt.Sprint(r.Chain, " ", r.Seq))
	}
	if total < 5000 || len(confirmed) > 0 {
		t.Errorf("of %d confirmed records these are lost: %v", total, confirmed)
	}
}

func TestFullDiskRefusesAndRecovers(t *testing.T) {
	dir := os.Getenv(childDirVariable)
	if dir == "" {
		if output, err := child(t, t.TempDir()).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}

	l := start(t, Options{Dir: dir})
	var unlimited syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &unlimited))
	check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 10_000, Max: unlimited.Max}))
	written := 0
	var err error
	for ; err == nil; written++ {
		l.Note(&Record{Event: Outcome, Detail: strings.Repeat("x", 500)})
		err = l.Write(&Record{Event: Request})
	}
	if !errors.Is(err, syscall.EFBIG) || l.Ready() == nil {
		t.Errorf("Write: %v; Ready: %v", err, l.Ready())
	}
	testenv.Eventually(t, "no half record is left", func() bool {
		return strings.HasSuffix(string(must(os.ReadFile(logFiles(dir)[0]))), "\n")
	})
	wantIntact(t, verify(t, Evidence{}, dir))

	check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &unlimited))
	testenv.Eventually(t, "the log is ready, with no traffic", func() bool { return l.Ready() == nil })
	write(l, 1) // in place of the one that was refused
	check(l.Close())
	wantIntact(t, verify(t, Evidence{}, dir))
	for _, event := range []Event{Request, Outcome} {
		if got := len(read(Filter{Events: []Event{event}}, dir)); got != written {
			t.Errorf("%d records of %s, want %d", got, event, written)
		}
	}
}
