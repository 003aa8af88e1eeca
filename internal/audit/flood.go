package audit

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Together these hold what anonymous callers can add to the log to some megabytes a day.
const (
	anonymousBurst     = 100
	anonymousInterval  = 10 * time.Second
	anonymousTextBytes = 128
	sumInterval        = time.Minute
	maxSums            = 16
)

// flood lets a few anonymous events through, and counts the rest.
type flood struct {
	allowance *rate.Limiter
	write     func(*Record)

	mu    sync.Mutex
	sums  map[likeness]int
	timer *time.Timer
}

// likeness is what the events of one sum have in common.
type likeness struct {
	event         Event
	decision, via string
	status        int
}

func newFlood(write func(*Record)) *flood {
	return &flood{allowance: rate.NewLimiter(rate.Every(anonymousInterval), anonymousBurst), write: write, sums: map[likeness]int{}}
}

func (f *flood) note(r *Record) {
	brief := func(text string) string { return tidy(text, anonymousTextBytes) }
	if f.allowance.Allow() {
		f.write(&Record{
			Event: r.Event, Party: r.Party, Decision: brief(r.Decision), Reason: brief(r.Reason), Detail: brief(r.Detail),
			Via: r.Via, Method: brief(r.Method), Path: brief(r.Path), TraceID: brief(r.TraceID), Status: r.Status, Count: r.Count,
		})
		return
	}
	like := likeness{r.Event, brief(r.Decision), r.Via, r.Status}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.sums) == 0 {
		f.timer = time.AfterFunc(sumInterval, f.sumUp)
	}
	if f.sums[like] == 0 && len(f.sums) >= maxSums {
		like = likeness{event: r.Event}
	}
	f.sums[like] += max(r.Count, 1)
}

func (f *flood) sumUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for like, count := range f.sums {
		f.timer.Stop()
		f.write(&Record{Event: like.event, Decision: like.decision, Via: like.via, Status: like.status, Count: count})
	}
	clear(f.sums)
}
