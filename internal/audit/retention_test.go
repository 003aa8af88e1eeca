package audit

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetentionIsToldFromDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store anchorStore
		dir := t.TempDir()
		options := Options{Dir: dir, RotateBytes: 1, Retention: 5 * time.Minute, Anchor: store.put}
		runOnce(t, options, 3)
		checkpoint := save(t, must(os.ReadFile(filepath.Join(dir, tipName))))
		l := start(t, options)
		var unexpired string
		for minute := range 12 {
			write(l, 1)
			if pass(time.Minute); minute == 3 {
				unexpired = copyDir(t, dir)
			}
			evidence := store.evidence()
			evidence.Checkpoints = []string{checkpoint}
			wantIntact(t, verify(t, evidence, dir))
			wantIntact(t, verify(t, evidence, export(t, dir)))
		}
		check(l.Close())
		if kept := len(read(Filter{}, dir)); kept < 5 || kept > 7 {
			t.Errorf("%d records are left of one a minute", kept)
		}
		if tip := must(newKeySet(keyring("a")).openTip(must(os.ReadFile(filepath.Join(dir, tipName))))); len(tip.Runs) != 1 {
			t.Errorf("the tip still lists %+v", tip.Runs)
		}

		// A crash between the change of the tip and the removal leaves an expired file.
		crashed, oldest := copyDir(t, dir), must(filepath.Glob(filepath.Join(unexpired, "*"+l.Chain()+"*")))[0]
		check(os.Rename(oldest, filepath.Join(crashed, filepath.Base(oldest))))
		wantIntact(t, verify(t, Evidence{}, crashed))

		check(os.Remove(logFiles(dir)[0]))
		wantProblem(t, verify(t, Evidence{}, dir), "should come before it")
	})
}

func TestRetentionCannotBeTrickedIntoRemovingYoungFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		options := Options{Dir: dir, RotateBytes: 1, Retention: time.Hour}
		runOnce(t, options, 3)
		files := logFiles(dir)
		for _, file := range files {
			editLines(file, func(l []string) []string {
				year := len(chainMember+seqMember+"1"+timeMember) + chainLength
				l[0] = l[0][:year] + "1990" + l[0][year+4:]
				return l
			})
			check(os.Chtimes(file, time.Unix(1, 0), time.Unix(1, 0)))
		}
		start(t, options)
		pass(2 * time.Minute)
		if left := logFiles(dir); len(left) != len(files)+1 {
			t.Errorf("of %v there remain %v", files, left)
		}
	})
}

func TestRetentionSparesAnIdleNeighbour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{Dir: t.TempDir(), Retention: 10 * time.Second}
		idle := start(t, options)
		write(idle, 1)
		start(t, options)
		pass(50 * time.Second)
		if got := len(read(Filter{}, options.Dir)); got != 1 {
			t.Errorf("%d records", got)
		}
		write(idle, 1)
		pass(time.Minute)
		if got := read(Filter{}, options.Dir); len(got) != 1 || got[0].Seq == 2 {
			t.Errorf("records = %+v, want only the later one", got)
		}
		wantIntact(t, verify(t, Evidence{}, options.Dir))
	})
}
