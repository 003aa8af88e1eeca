package audit

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/secret"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// keyring has one master key for each letter. The first one seals.
func keyring(letters string) *seal.Keyring {
	var keys []secret.Value
	for _, letter := range []byte(letters) {
		keys = append(keys, secret.New(base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{letter}, 32))))
	}
	return must(seal.NewKeyring(keys[0], keys[1:]...))
}

func start(t testing.TB, options Options) *Log {
	t.Helper()
	if options.Keyring == nil {
		options.Keyring = keyring("a")
	}
	l := must(Open(options))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func write(l *Log, n int) {
	for i := range n {
		check(l.Write(&Record{Event: Request, Party: &Party{Identity: "alice"}, Path: fmt.Sprintf("/item/%d", i)}))
	}
}

// runOnce logs n requests in a run of their own, and returns its chain.
func runOnce(t testing.TB, options Options, n int) string {
	l := start(t, options)
	write(l, n)
	check(l.Close())
	return l.Chain()
}

func collect(records iter.Seq2[Record, error]) (all []Record) {
	for record, err := range records {
		check(err)
		all = append(all, record)
	}
	return all
}

func read(filter Filter, paths ...string) []Record { return collect(Read(paths, filter)) }

func verify(t testing.TB, evidence Evidence, paths ...string) *Report {
	if evidence.Keyring == nil {
		evidence.Keyring = keyring("a")
	}
	return must(Verify(t.Context(), paths, evidence))
}

func wantIntact(t testing.TB, report *Report) *Report {
	t.Helper()
	if !report.OK || len(report.Problems) > 0 {
		t.Fatalf("false alarm: %v", report.Problems)
	}
	return report
}

func wantProblem(t testing.TB, report *Report, text string) {
	t.Helper()
	if report.OK || !strings.Contains(report.Problems[0].String(), text) {
		t.Fatalf("problems = %v, want the first to say %q", report.Problems, text)
	}
}

func logFiles(dir string) []string { return must(filepath.Glob(filepath.Join(dir, "*.jsonl"))) }

func editLines(path string, edit func([]string) []string) {
	lines := strings.SplitAfter(string(must(os.ReadFile(path))), "\n")
	check(os.WriteFile(path, []byte(strings.Join(edit(lines[:len(lines)-1]), "")), 0o600))
}

func save(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "saved.jsonl")
	check(os.WriteFile(path, content, 0o600))
	return path
}

func export(t testing.TB, dir string) string {
	var out bytes.Buffer
	check(Export(&out, dir))
	return save(t, out.Bytes())
}

func copyDir(t testing.TB, dir string) string {
	copied := t.TempDir()
	check(os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// anchorStore keeps the latest anchor of each chain.
type anchorStore struct{ sync.Map }

func (s *anchorStore) put(chain string, anchor []byte) { s.Store(chain, anchor) }

func (s *anchorStore) evidence() (e Evidence) {
	for _, anchor := range s.Range {
		e.Anchors = append(e.Anchors, anchor.([]byte))
	}
	return e
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
