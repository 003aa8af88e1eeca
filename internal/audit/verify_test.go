package audit

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

// lineEdits are done to a run of a header, ten requests and a last record. Line is the first bad one.
var lineEdits = []struct {
	name string
	edit func([]string) []string
	line int
	want string
}{
	{"edited", func(l []string) []string { l[4] = strings.Replace(l[4], "alice", "carol", 1); return l }, 5, "record 5 was changed"},
	{"edited header", func(l []string) []string { l[0] = strings.Replace(l[0], "started", "stopped", 1); return l }, 1, "record 1 was changed"},
	{"reordered", func(l []string) []string { l[4], l[5] = l[5], l[4]; return l }, 5, "record 6 is out of place"},
	{"removed", func(l []string) []string { return slices.Delete(l, 4, 7) }, 5, "record 8 is out of place: records 5 to 7"},
	{"repeated", func(l []string) []string { return slices.Insert(l, 4, l[3]) }, 5, "record 4 is out of place"},
	{"inserted", func(l []string) []string { return slices.Insert(l, 4, `{"seq":5,"chain":"x"}`+"\n") }, 5, "this line is not a record"},
	{"head cut", func(l []string) []string { return l[3:] }, 1, "record 4 is out of place: records 1 to 3"},
	{"tail cut", func(l []string) []string { return l[:8] }, 9, "the log was cut: the tip vouches for records 9 to 12"},
	{"last line cut", func(l []string) []string { return l[:11] }, 12, "the log was cut"},
	{"last line torn", func(l []string) []string { l[11] = l[11][:60]; return l }, 12, ""},
	{"appended", func(l []string) []string { return append(l, "x") }, 13, "this line is not a record"},
	{"re-hashed with another key", func(l []string) []string { return rehash(l, []byte("guess")) }, 5, "record 5 was changed"},
	{"re-hashed with the key", func(l []string) []string { return rehash(l, newKeySet(keyring("a")).byID[keyring("a").KeyID()]) }, 12, "record 12 is not the one that the tip vouches for"},
}

// rehash changes the fifth record, and computes every MAC from there on afresh.
func rehash(lines []string, key []byte) []string {
	content := func(line string) string { return line[:len(line)-trailerBytes-1] }
	previous := macFrom(lines[3][len(content(lines[3]))+len(macMember):])
	lines[4] = strings.Replace(lines[4], "alice", "carol", 1)
	for i := 4; i < len(lines); i++ {
		var line []byte
		line, previous = newSigner(key).finish([]byte(content(lines[i])), 0, previous)
		lines[i] = string(line)
	}
	return lines
}

func TestVerifyNamesTheFirstBadRecord(t *testing.T) {
	original := t.TempDir()
	runOnce(t, Options{Dir: original}, 10)
	for _, test := range lineEdits {
		t.Run(test.name, func(t *testing.T) {
			dir := copyDir(t, original)
			exported, file := export(t, dir), logFiles(dir)[0]
			editLines(file, test.edit)
			want := fmt.Sprintf("%s:%d: %s", file, test.line, test.want)
			wantProblem(t, verify(t, Evidence{}, dir), want)
			wantProblem(t, verify(t, Evidence{}, file), want)
			runOnce(t, Options{Dir: dir}, 1)
			wantProblem(t, verify(t, Evidence{}, dir), want)

			editLines(exported, func(l []string) []string { return append(l[:2:2], test.edit(l[2:])...) })
			wantProblem(t, verify(t, Evidence{}, exported), fmt.Sprintf("%s:%d: %s", exported, test.line+2, test.want))
		})
	}
}

func TestAnyChangedByteIsFound(t *testing.T) {
	dir := t.TempDir()
	runOnce(t, Options{Dir: dir, RotateBytes: 500}, 4)
	runOnce(t, Options{Dir: dir}, 1)
	paths := append(logFiles(dir), filepath.Join(dir, tipName))
	property(t, func(rt *rapid.T) {
		path := rapid.SampledFrom(paths).Draw(rt, "file")
		content := must(os.ReadFile(path))
		defer os.WriteFile(path, content, 0o600) //nolint:errcheck // the next round would fail
		changed := bytes.Clone(content)
		// The last byte is left alone: a line may end in any way.
		changed[rapid.IntRange(0, len(content)-2).Draw(rt, "at")] ^= rapid.ByteMin(1).Draw(rt, "bits")
		check(os.WriteFile(path, changed, 0o600))
		if verify(t, Evidence{}, dir).OK {
			rt.Fatalf("accepted %s", changed)
		}
	})
}

func TestVerifyMissesWhatWasDeleted(t *testing.T) {
	original := t.TempDir()
	var store anchorStore
	var chains []string
	for range 3 {
		chains = append(chains, runOnce(t, Options{Dir: original, RotateBytes: 500, Anchor: store.put}, 6))
	}
	wantIntact(t, verify(t, store.evidence(), original))
	remove := func(pattern string) func(string) {
		return func(dir string) {
			for _, path := range must(filepath.Glob(filepath.Join(dir, pattern))) {
				check(os.Remove(path))
			}
		}
	}
	tests := map[string]func(dir string){
		"first run":  remove("*" + chains[0] + "*"),
		"middle run": remove("*" + chains[1] + "*"),
		"last run":   remove("*" + chains[2] + "*"),
		"every file": remove("*.jsonl"),
		"tip":        remove(tipName),
		"tip and tail": func(dir string) {
			remove(tipName)(dir)
			editLines(slices.Max(logFiles(dir)), func(l []string) []string { return l[:1] })
		},
		"tip emptied": func(dir string) { check(os.WriteFile(filepath.Join(dir, tipName), nil, 0o600)) },
		"anchor as the tip": func(dir string) {
			remove("*" + chains[1] + "*")(dir)
			remove("*" + chains[2] + "*")(dir)
			anchor, _ := store.Load(chains[0])
			check(os.WriteFile(filepath.Join(dir, tipName), anchor.([]byte), 0o600))
		},
		"file renamed": func(dir string) {
			file := logFiles(dir)[0]
			check(os.Rename(file, strings.Replace(file, "000000000001.", "000000000000.", 1)))
		},
	}
	for i, file := range logFiles(original) {
		tests[fmt.Sprint("file ", i)] = remove(filepath.Base(file))
	}
	for name, damage := range tests {
		t.Run(name, func(t *testing.T) {
			dir := copyDir(t, original)
			damage(dir)
			wantProblem(t, verify(t, Evidence{}, dir), dir)
			runOnce(t, Options{Dir: dir}, 1)
			wantProblem(t, verify(t, Evidence{}, dir), dir)
		})
	}
}

func TestRecordsPastTheAnchorAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := start(t, Options{Dir: dir})
		write(l, 5)
		pass(syncInterval)
		write(l, 3)
		if report := wantIntact(t, verify(t, Evidence{}, dir)); report.Unanchored != 3 || report.Runs[0].State != "open" {
			t.Errorf("report = %+v", report)
		}

		crashed := copyDir(t, dir)
		editLines(logFiles(crashed)[0], func(l []string) []string { l[8] = l[8][:90]; return l })
		for range 2 {
			if report := wantIntact(t, verify(t, Evidence{}, crashed)); len(report.Notes) != 1 || report.Unanchored != 2 {
				t.Errorf("report = %+v", report)
			}
			wantIntact(t, verify(t, Evidence{}, export(t, crashed)))
			if got := len(read(Filter{}, crashed)); got != 7 {
				t.Errorf("%d records", got)
			}
			runOnce(t, Options{Dir: crashed}, 0)
		}

		editLines(logFiles(dir)[0], func(l []string) []string { return l[:5] })
		wantProblem(t, verify(t, Evidence{}, dir), "the log was cut")
	})
}

func TestRollbackIsFoundAgainstEvidenceKeptElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		var store anchorStore
		runOnce(t, Options{Dir: t.TempDir(), Anchor: store.put}, 1) // another replica
		l := start(t, Options{Dir: dir, Anchor: store.put})
		write(l, 2)
		pass(syncInterval)
		midRun, earlyExport := copyDir(t, dir), export(t, dir)
		write(l, 2)
		check(l.Close())
		betweenRuns := copyDir(t, dir)
		runOnce(t, Options{Dir: dir, Anchor: store.put}, 1)

		for _, evidence := range []Evidence{
			store.evidence(),
			{Checkpoints: []string{save(t, must(os.ReadFile(filepath.Join(dir, tipName))))}},
			{Checkpoints: []string{export(t, dir)}},
		} {
			wantIntact(t, verify(t, evidence, dir))
			for _, rolledBack := range []string{midRun, betweenRuns} {
				wantIntact(t, verify(t, Evidence{}, rolledBack))
				wantProblem(t, verify(t, evidence, rolledBack), "rolled back")
				runOnce(t, Options{Dir: rolledBack}, 9)
			}
		}
		wantIntact(t, verify(t, Evidence{Checkpoints: []string{earlyExport}}, dir))
		wantIntact(t, verify(t, store.evidence(), earlyExport))

		forged := store.evidence()
		forged.Anchors[0] = bytes.Replace(forged.Anchors[0], []byte(`"seq":`), []byte(`"seq":1`), 1)
		wantProblem(t, verify(t, forged, dir), "an anchor in the store cannot be trusted")
		if _, err := Verify(t.Context(), []string{dir}, Evidence{Keyring: keyring("a"), Checkpoints: logFiles(dir)[:1]}); err == nil {
			t.Error("a file without a tip passed for a checkpoint")
		}
	})
}

func TestNoLineWithoutAMACPassesForARecord(t *testing.T) {
	dir := t.TempDir()
	l := start(t, Options{Dir: dir})
	write(l, 2)
	members := fmt.Sprintf(`"chain":%q,"seq":4,"time":"2030-01-01T00:00:00Z","event":"grant"}`, l.Chain())

	exported := export(t, dir)
	editLines(exported, func(l []string) []string { return slices.Insert(l, 0, `{"audit":"key","format":1,`+members+"\n") })
	wantProblem(t, verify(t, Evidence{}, exported), ":1: this line is not a record")

	crashed := t.TempDir()
	for _, path := range append(logFiles(dir), filepath.Join(dir, tipName)) {
		check(os.WriteFile(filepath.Join(crashed, filepath.Base(path)), must(os.ReadFile(path)), 0o600))
	}
	editLines(logFiles(crashed)[0], func(l []string) []string { return append(l, "{"+members) })
	wantProblem(t, verify(t, Evidence{}, crashed), ":4: this line is not a record")
}

func TestExportsVerify(t *testing.T) {
	dir := t.TempDir()
	runOnce(t, Options{Dir: dir, RotateBytes: 500}, 5)
	earlier := must(os.ReadFile(export(t, dir)))
	runOnce(t, Options{Dir: dir}, 5)
	content := must(os.ReadFile(export(t, dir)))
	for name, saved := range map[string][]byte{
		"as written":      content,
		"saved by editor": slices.Concat(byteOrderMark, bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))),
		"no last newline": bytes.TrimSpace(content),
		"joined":          slices.Concat(earlier, content),
	} {
		t.Run(name, func(t *testing.T) {
			path := save(t, saved)
			wantIntact(t, verify(t, Evidence{}, filepath.Dir(path)))
			if got := len(read(Filter{}, path)); got != 10 {
				t.Errorf("%d records", got)
			}
		})
	}
	path := save(t, content)
	wantProblem(t, verify(t, Evidence{Keyring: keyring("z")}, path), "master key that the configuration does not have")
	editLines(path, func(l []string) []string { return l[2 : len(l)-2] })
	wantProblem(t, verify(t, Evidence{}, path), "the tip is missing")
	wantProblem(t, verify(t, Evidence{}, save(t, nil)), "the tip is missing")
}

func TestCapturesVerify(t *testing.T) {
	var capture bytes.Buffer
	capture.WriteString("level=INFO msg=listening\n")
	runOnce(t, Options{Dir: t.TempDir(), Mirror: &capture, RotateBytes: 500}, 4)
	runOnce(t, Options{Dir: t.TempDir(), Mirror: &capture}, 3)
	capture.Truncate(capture.Len() - 30) // killed as it wrote
	runOnce(t, Options{Dir: t.TempDir(), Mirror: &capture}, 2)
	path := save(t, capture.Bytes())
	report := wantIntact(t, verify(t, Evidence{}, path))
	if len(report.Runs) != 3 || report.Runs[1].State != "open" || report.Runs[2].State != "closed" || len(read(Filter{}, path)) != 9 {
		t.Errorf("report = %+v", report)
	}
	editLines(path, func(l []string) []string { return slices.Insert(l, 4, `{"seq":3,"chain":"x"}`+"\n") })
	wantProblem(t, verify(t, Evidence{}, path), ":5: this line is not a record")
	editLines(path, func(l []string) []string { return slices.Delete(l, 3, 5) })
	wantProblem(t, verify(t, Evidence{}, path), ":4: record 3 is out of place")
}

func TestAuditKeysSurviveRotation(t *testing.T) {
	dir, gone := t.TempDir(), t.TempDir()
	runOnce(t, Options{Dir: dir}, 1)
	runOnce(t, Options{Dir: gone}, 1)
	oldExport := export(t, gone)
	wantIntact(t, verify(t, Evidence{Keyring: keyring("ba")}, oldExport))

	running := start(t, Options{Dir: dir, Keyring: keyring("ba")})
	check(Rewrap(dir, keyring("cb")))
	check(running.Close())
	latest := Evidence{Keyring: keyring("c")}
	wantIntact(t, verify(t, latest, dir))
	runOnce(t, Options{Dir: dir, Keyring: latest.Keyring}, 1)
	wantIntact(t, verify(t, latest, dir))
	wantIntact(t, verify(t, latest, export(t, dir)))

	wantProblem(t, verify(t, latest, oldExport), "master key")
	latest.KeyDir = dir
	wantIntact(t, verify(t, latest, oldExport))
}

func TestLogOutlivesAMislaidMasterKey(t *testing.T) {
	dir := t.TempDir()
	first := runOnce(t, Options{Dir: dir}, 1)
	runOnce(t, Options{Dir: dir, Keyring: keyring("b")}, 1)
	wantProblem(t, verify(t, Evidence{Keyring: keyring("b")}, dir), "master key")
	both := Evidence{Keyring: keyring("ba")}
	wantIntact(t, verify(t, both, dir))
	wantIntact(t, verify(t, both, export(t, dir)))

	check(os.Remove(must(filepath.Glob(filepath.Join(dir, "*"+first+"*")))[0]))
	check(os.Remove(must(filepath.Glob(filepath.Join(dir, "tip.*")))[0]))
	wantProblem(t, verify(t, both, dir), "the earlier tip")
}
