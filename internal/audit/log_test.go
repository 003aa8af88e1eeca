package audit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/internal/testenv"
)

func TestConcurrentWritesGetTheirOwnSeq(t *testing.T) {
	dir := t.TempDir()
	l := start(t, Options{Dir: dir, RotateBytes: 20_000})
	var written sync.Map
	var wg sync.WaitGroup
	for writer := range 16 {
		wg.Go(func() {
			for i := range 50 {
				r := Record{Event: Request, Path: fmt.Sprint(writer, "/", i)}
				check(l.Write(&r))
				written.Store(r.Seq, r)
				l.Note(&Record{Event: Outcome, Of: r.Seq})
			}
		})
	}
	wg.Wait()
	requests := read(Filter{Events: []Event{Request}}, dir)
	for _, got := range requests {
		if want, _ := written.Load(got.Seq); want == nil || want.(Record).Path != got.Path || !want.(Record).Time.Equal(got.Time) || got.Chain != l.Chain() {
			t.Fatalf("read %+v, wrote %+v", got, want)
		}
	}
	wantIntact(t, verify(t, Evidence{}, dir))
	check(l.Close())
	if all := read(Filter{}, dir); len(requests) != 800 || len(all) != 1600 || len(logFiles(dir)) < 2 {
		t.Errorf("%d requests among %d records in %d files", len(requests), len(all), len(logFiles(dir)))
	}
	if report := wantIntact(t, verify(t, Evidence{}, dir)); report.Runs[0].State != "closed" {
		t.Errorf("run = %+v", report.Runs[0])
	}
	if l.Write(&Record{}) == nil || l.Ready() == nil || l.Close() != nil {
		t.Error("a closed log must refuse records, and close again without complaint")
	}
}

func TestRecordsShareWritesOnOneCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	writes := 0
	l := start(t, Options{Dir: t.TempDir(), Mirror: writerFunc(func(p []byte) (int, error) { writes++; return len(p), nil })})
	var wg sync.WaitGroup
	for range 64 {
		wg.Go(func() { write(l, 50) })
	}
	wg.Wait()
	check(l.Close())
	if writes > 64*50/8 {
		t.Errorf("%d writes for %d records", writes, 64*50)
	}
}

func TestNoteIsWrittenWithoutCompany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := start(t, Options{Dir: dir})
		for n := 1; n <= 3; n++ {
			time.Sleep(time.Second)
			l.Note(&Record{Event: Outcome})
			pass(noteDelay)
			if got := len(read(Filter{}, dir)); got != n {
				t.Fatalf("%d of %d notes", got, n)
			}
		}
	})
}

// pass lets time go by in a bubble, and everything finish that was due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestHungWriteRefusesPromptlyAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, gate := t.TempDir(), make(chan struct{})
		var hung atomic.Bool
		l := start(t, Options{Dir: dir, Mirror: writerFunc(func(p []byte) (int, error) {
			if hung.Load() {
				<-gate
			}
			return len(p), nil
		})})
		hung.Store(true)
		began, errs := time.Now(), make(chan error)
		for _, path := range []string{"in the write", "in the queue"} {
			go func() { errs <- l.Write(&Record{Event: Request, Path: path}) }()
			synctest.Wait()
		}
		for _, err := range []error{<-errs, <-errs, l.Write(&Record{Event: Request}), l.Ready()} {
			if !errors.Is(err, errStalled) || time.Since(began) > writePatience {
				t.Errorf("after %v: %v", time.Since(began), err)
			}
		}
		const notes = 10_000
		for range notes {
			l.Note(&Record{Event: Outcome, Detail: strings.Repeat("x", 1000)})
		}

		close(gate)
		pass(retryDelay)
		check(l.Ready())
		kept := len(read(Filter{Events: []Event{Outcome}}, dir))
		recovered := collect(Tail([]string{dir}, Filter{Events: []Event{Upkeep}}, 1))[0]
		if kept == 0 || kept*1000 > maxQueueBytes || recovered.Decision != "recovered" || recovered.Count != notes-kept+1 {
			t.Errorf("kept %d notes, then %+v", kept, recovered)
		}
		if requests := read(Filter{Events: []Event{Request}}, dir); len(requests) != 1 {
			t.Errorf("requests = %+v, want only the one whose write had begun", requests)
		}
		wantIntact(t, verify(t, Evidence{}, dir))
	})
}

func TestCloseGivesUpOnAHungWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		defer synctest.Wait() // the log then finishes with its folder
		defer close(gate)
		l := start(t, Options{Dir: t.TempDir(), Mirror: writerFunc(func(p []byte) (int, error) {
			if bytes.Contains(p, stoppedBody) {
				<-gate
			}
			return len(p), nil
		})})
		if l.Close() == nil {
			t.Error("Close claims to have closed the chain")
		}
	})
}

func TestFailingMirrorLeavesNoGapInTheCapture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var capture bytes.Buffer
		var failing atomic.Bool
		l := start(t, Options{Dir: t.TempDir(), Mirror: writerFunc(func(p []byte) (int, error) {
			if failing.Load() {
				return must(capture.Write(p[:len(p)/2])), errors.New("no space")
			}
			return capture.Write(p)
		})})
		failing.Store(true)
		l.Note(&Record{Event: Outcome})
		if l.Write(&Record{Event: Request}) == nil {
			t.Error("a record counts as written that the mirror lacks")
		}
		pass(2 * retryDelay)
		failing.Store(false)
		pass(retryDelay)
		write(l, 1)
		check(l.Close())
		path := save(t, capture.Bytes())
		wantIntact(t, verify(t, Evidence{}, path))
		if outcomes := read(Filter{Events: []Event{Outcome}}, path); len(outcomes) != 1 {
			t.Errorf("outcomes = %+v", outcomes)
		}
	})
}

func TestBlockedAnchorHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, gate := t.TempDir(), make(chan struct{})
		defer close(gate)
		l := start(t, Options{Dir: dir, Anchor: func(string, []byte) { <-gate }})
		for range 5 {
			write(l, 1)
			pass(syncInterval)
		}
		if report := wantIntact(t, verify(t, Evidence{}, dir)); report.Unanchored != 0 {
			t.Errorf("report = %+v", report)
		}
	})
}

func TestLogGoesOnAfterItsFolderIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := start(t, Options{Dir: dir})
		write(l, 3)
		synctest.Wait()
		check(os.RemoveAll(dir))
		pass(syncInterval)
		write(l, 2)
		check(l.Close())
		if got := len(read(Filter{}, dir)); got != 2 {
			t.Errorf("%d records", got)
		}
		wantProblem(t, verify(t, Evidence{}, dir), "records 1 to 4 should come before it")
	})
}

func TestAnonymousFloodIsSummedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, observed := t.TempDir(), 0
		l := start(t, Options{Dir: dir, Observe: func(*Record) { observed++ }})
		const events = 30_000
		long := strings.Repeat("x", 5000)
		for i := range events {
			l.NoteAnonymous(&Record{Event: Refusal, Decision: fmt.Sprint(i), Path: long, QueryKeys: []string{long}})
			if i%10_000 == 0 {
				pass(sumInterval)
			}
		}
		check(l.Close())
		total := 0
		for _, r := range read(Filter{}, dir) {
			total += max(r.Count, 1)
		}
		if size := must(os.Stat(logFiles(dir)[0])).Size(); total != events || observed != events || size > 64<<10 {
			t.Errorf("%d bytes stand for %d events; %d were observed", size, total, observed)
		}
	})
}

func TestLogsShareAFolder(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 5 {
				runOnce(t, Options{Dir: dir, RotateBytes: 1000}, 10)
			}
		})
	}
	wg.Wait()
	if report := wantIntact(t, verify(t, Evidence{}, dir)); len(report.Runs) != 20 || len(read(Filter{}, dir)) != 200 {
		t.Errorf("report = %+v", report)
	}
}

func typicalRecords() (request, outcome *Record) {
	party := &Party{
		Consumer: "platform", Subject: "system:serviceaccount:agents:billing", Self: "billing", Identity: "billing",
		Service: "graph", Lease: "0123456789abcdef",
	}
	return &Record{Event: Request, Party: party, Decision: "allow", Via: "proxy", Method: "GET", Path: "/v1.0/users/12345678/mailFolders/inbox/messages"},
		&Record{Event: Outcome, Party: party, Via: "proxy", Status: 200, Bytes: 1024, Micros: 1234}
}

// BenchmarkRequest is what one proxied request costs, among 64 at a time on each core.
func BenchmarkRequest(b *testing.B) {
	l := start(b, Options{Dir: b.TempDir()})
	b.SetParallelism(64)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		request, outcome := typicalRecords()
		for pb.Next() {
			check(l.Write(request))
			outcome.Of = request.Seq
			l.Note(outcome)
		}
	})
	b.StopTimer()
}

// bulk makes a closed log of n typical records.
func bulk(t testing.TB, n int) string {
	dir := t.TempDir()
	l := start(t, Options{Dir: dir})
	request, outcome := typicalRecords()
	for i := range n {
		if i%1000 == 0 {
			check(l.Write(request))
		} else {
			l.Note(outcome)
		}
	}
	check(l.Close())
	return dir
}

func BenchmarkVerifyMillion(b *testing.B) {
	dir := bulk(b, 1_000_000)
	for b.Loop() {
		wantIntact(b, verify(b, Evidence{}, dir))
	}
}

func TestVerifyTakesConstantMemory(t *testing.T) {
	n := 50_000
	if testenv.IsSlow() {
		n = 1_000_000
	}
	dir := bulk(t, n)
	var before, after runtime.MemStats
	var done, total int64
	runtime.ReadMemStats(&before)
	report := verify(t, Evidence{Progress: func(d, t int64) { done, total = d, t }}, dir)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; wantIntact(t, report).Records < n || allocated > 2<<20 {
		t.Errorf("%d records took %d bytes in all", report.Records, allocated)
	}
	if done < total/2 || done > total {
		t.Errorf("progress ended at %d of %d", done, total)
	}
}
