package audit

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/leasegate/leasegate/internal/memo"
)

// Together these hold what anonymous callers, or the holder of an unusable lease,
// can add to the log to some megabytes a day.
const (
	floodInterval = 10 * time.Second
	sumInterval   = time.Minute

	anonymousBurst     = 100
	anonymousTextBytes = 128
	maxAnonymousSums   = 16

	leaseBurst        = 20
	maxUnusableLeases = 10_000
)

// WriteUnusable is [Log.Write] for a refusal on a lease that cannot be used at all, which
// no limit holds back. Past a small allowance for each lease, its refusals are only
// counted, and summed up once a minute.
func (l *Log) WriteUnusable(r *Record) error {
	if l.flood.allowanceOf(r.Lease).Allow() {
		return l.Write(r)
	}
	l.flood.unusable.add(r.Party, r)
	l.observe(r)
	return nil
}

// flood lets a few events through of those that cost their cause nothing, and counts the rest.
type flood struct {
	write               func(*Record)
	allowance           *rate.Limiter // of all anonymous callers together
	anonymous, unusable sums

	mu     sync.Mutex
	leases *memo.Cache[string, *rate.Limiter]
}

func newFlood(write func(*Record)) *flood {
	return &flood{
		write: write, allowance: newAllowance(anonymousBurst), leases: memo.New[string, *rate.Limiter](maxUnusableLeases),
		anonymous: sums{write: write, limit: maxAnonymousSums}, unusable: sums{write: write, limit: maxUnusableLeases},
	}
}

func newAllowance(burst int) *rate.Limiter { return rate.NewLimiter(rate.Every(floodInterval), burst) }

func (f *flood) allowanceOf(lease string) *rate.Limiter {
	f.mu.Lock()
	defer f.mu.Unlock()
	allowance, ok := f.leases.Get(lease)
	if !ok {
		allowance = newAllowance(leaseBurst)
		f.leases.Set(lease, allowance)
	}
	return allowance
}

func brief(text string) string { return tidy(text, anonymousTextBytes) }

func (f *flood) note(r *Record) {
	if !f.allowance.Allow() {
		f.anonymous.add(nil, r)
		return
	}
	f.write(&Record{
		Event: r.Event, Party: r.Party, Decision: brief(r.Decision), Reason: brief(r.Reason), Detail: brief(r.Detail),
		Via: r.Via, Method: brief(r.Method), Path: brief(r.Path), TraceID: brief(r.TraceID), Status: r.Status, Count: r.Count,
	})
}

func (f *flood) sumUp() {
	f.anonymous.sumUp()
	f.unusable.sumUp()
}

// sums counts like events, and writes a record for each kind within a minute.
type sums struct {
	write func(*Record)
	// limit is how many kinds are told apart. Further ones keep only their event.
	limit int

	mu      sync.Mutex
	records map[likeness]*Record
	timer   *time.Timer
}

// likeness is what the events of one sum have in common.
type likeness struct {
	event                Event
	lease, decision, via string
	status               int
}

// add counts an event, for a party's lease or with nil for nobody.
func (s *sums) add(party *Party, r *Record) {
	like := likeness{event: r.Event, decision: brief(r.Decision), via: r.Via, status: r.Status}
	if party != nil {
		like.lease = party.Lease
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		s.records, s.timer = map[likeness]*Record{}, time.AfterFunc(sumInterval, s.sumUp)
	}
	if s.records[like] == nil && len(s.records) >= s.limit {
		like, party = likeness{event: r.Event}, nil
	}
	if s.records[like] == nil {
		s.records[like] = &Record{Event: like.event, Party: party, Decision: like.decision, Via: like.via, Status: like.status}
	}
	s.records[like].Count += max(r.Count, 1)
}

func (s *sums) sumUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		return
	}
	s.timer.Stop()
	for _, sum := range s.records {
		s.write(sum)
	}
	s.records = nil
}
