package audit

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func paths(records []Record) string {
	var all []string
	for _, r := range records {
		all = append(all, r.Path)
	}
	return strings.Join(all, " ")
}

func TestFilters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const guid = "0F8FAD5B-D9CB-469F-A165-70867728950E"
		dir, began := t.TempDir(), time.Now()
		l := start(t, Options{Dir: dir})
		for _, r := range []*Record{
			{Path: "a", Event: Grant, Party: &Party{Consumer: "ci", Identity: `Zoë "Z"`, Service: "graph", Lease: "root"}},
			{Path: "b", Event: Request, Party: &Party{Self: `Zoë "Z"`, Identity: guid, Service: "graph", Lease: "child", Ancestry: []string{"root"}}},
			{Path: "c", Event: Refusal, Detail: "ci", Reason: "graph", Grant: "root", Method: `Zoë "Z"`, TraceID: guid},
			{Path: "d", Event: Revoke, Affected: []string{"child"}},
		} {
			check(l.Write(r))
			time.Sleep(time.Second)
		}
		for _, test := range []struct {
			filter Filter
			want   string
		}{
			{Filter{}, "a b c d"},
			{Filter{Agent: `Zoë "Z"`}, "a b"},
			{Filter{Agent: strings.ToLower(guid)}, "b"},
			{Filter{Consumer: "ci"}, "a"},
			{Filter{Service: "graph", Events: []Event{Request, Refusal}}, "b"},
			{Filter{Lease: "root"}, "a b"},
			{Filter{Lease: "child"}, "b d"},
			{Filter{Since: began.Add(2 * time.Second)}, "c d"},
		} {
			if got := paths(read(test.filter, dir)); got != test.want {
				t.Errorf("%+v selects %q, want %q", test.filter, got, test.want)
			}
		}
	})
}

func TestReplicasAreMergedByTimeWithoutRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dirs := []string{t.TempDir(), t.TempDir()}
		var logs []*Log
		for _, dir := range append(dirs, dirs[0]) {
			logs = append(logs, start(t, Options{Dir: dir, RotateBytes: 700}))
		}
		var want, sources []string
		for i := range 40 {
			want = append(want, fmt.Sprint(i))
			check(logs[i*i/3%3].Write(&Record{Event: Request, Path: want[i]}))
			if time.Sleep(time.Millisecond); i%13 == 0 {
				synctest.Wait()
				sources = append(sources, export(t, dirs[0]), export(t, dirs[1]))
			}
		}
		for _, sources := range [][]string{dirs, sources, append(sources[:4:4], dirs...)} {
			for _, n := range []int{0, 1, 17, 40, 99} {
				if got := paths(collect(Tail(sources, Filter{}, n))); got != strings.Join(want[max(40-n, 0):], " ") {
					t.Errorf("the last %d are %q", n, got)
				}
			}
			if got := paths(read(Filter{}, sources...)); got != strings.Join(want, " ") {
				t.Errorf("read %q", got)
			}
		}
	})
}

func TestFollowCrossesFilesAndRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{Dir: t.TempDir(), RotateBytes: 500}
		runOnce(t, options, 5)
		ctx, cancel := context.WithCancel(t.Context())
		followed := make(chan []Record)
		go func() { followed <- collect(Follow(ctx, []string{options.Dir}, Filter{}, 2)) }()
		for range 2 {
			pass(time.Millisecond)
			l := start(t, options)
			for n := range 5 {
				write(l, n)
				pass(followInterval)
			}
			check(l.Close())
		}
		cancel()
		if got, want := paths(<-followed), paths(read(Filter{}, options.Dir)[3:]); got != want {
			t.Errorf("followed %q\nwant %q", got, want)
		}
	})
}

func TestReadRefusesWhatIsNoLog(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing"), save(t, []byte("hello\n")), save(t, make([]byte, maxLineBytes+1))} {
		var failure error
		for _, failure = range Read([]string{path}, Filter{}) {
		}
		if failure == nil || !strings.Contains(failure.Error(), path) {
			t.Errorf("reading %s: %v", path, failure)
		}
	}
}

func TestBackwardsIsForwardsReversed(t *testing.T) {
	property(t, func(t *rapid.T) {
		var content []byte
		for i, length := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 50, readBytes - 1, readBytes, 3 * readBytes}), 0, 6).Draw(t, "lengths") {
			content = append(append(content, bytes.Repeat([]byte{'a' + byte(i)}, length)...), '\n')
		}
		content = append(content, rapid.SampledFrom([]string{"", "torn"}).Draw(t, "end")...)
		var forward, backward []string
		for l, err := range forwards(bytes.NewReader(content), 0) {
			forward = append(forward, fmt.Sprint(string(l.text), l.start, l.end, l.whole, err))
		}
		for l, err := range backwards(bytes.NewReader(content), 0, int64(len(content))) {
			backward = append(backward, fmt.Sprint(string(l.text), l.start, l.end, l.whole, err))
		}
		if slices.Reverse(backward); !slices.Equal(forward, backward) {
			t.Fatalf("%d lines forwards differ from %d backwards", len(forward), len(backward))
		}
	})
}
