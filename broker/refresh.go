package broker

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/lease"
)

// maxRefreshes bounds the tokens that one replica keeps fresh. Others are minted on demand.
const maxRefreshes = 50_000

// refresh is the appointment to replace a token that has been used. Its successor
// gets one only once it is used in turn, so an idle token lapses.
type refresh struct {
	timer  *time.Timer
	source *source
	demand *demand
}

// demand is what a refresh needs to know of a token, apart so that it does not keep the token in memory.
type demand struct {
	refreshAt, expiresAt time.Time
	// user is the lease that last used the token.
	user atomic.Pointer[lease.Key]
}

// schedule is called at a cached token's first use.
func (ts *tokens) schedule(s *source, d *demand) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if earlier := ts.refreshes[s.name]; earlier != nil {
		earlier.timer.Stop()
	} else if ts.refreshes == nil || len(ts.refreshes) >= maxRefreshes {
		return
	}
	r := &refresh{source: s, demand: d}
	r.timer = time.AfterFunc(d.refreshAt.Sub(ts.b.store.Now()), func() { ts.keep(r) })
	ts.refreshes[s.name] = r
}

// postpone puts a refresh back, unless a later token has taken its place.
func (ts *tokens) postpone(r *refresh, wait time.Duration) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.refreshes != nil && ts.refreshes[r.source.name] == nil && len(ts.refreshes) < maxRefreshes {
		ts.refreshes[r.source.name] = r
		r.timer.Reset(wait)
	}
}

// keep carries out a refresh. Every replica that uses the token comes here at the
// same time: one mints, and the others wait to take over should it die.
func (ts *tokens) keep(r *refresh) {
	ts.mu.Lock()
	if ts.refreshes[r.source.name] == r {
		delete(ts.refreshes, r.source.name)
	}
	ts.mu.Unlock()

	// A timer can run ahead of the fleet's clock, by which the token would still do.
	if early := r.demand.refreshAt.Sub(ts.b.now()); early > 0 {
		ts.postpone(r, max(early, time.Millisecond))
		return
	}
	err := ts.b.stillDraws(r.demand.user.Load(), r.source)
	if _, ended := errors.AsType[*Refusal](err); ended {
		r.demand.user.Store(nil) // so that its next use, by another lease, comes back here
		return
	}
	if err == nil {
		_, err, _ = ts.flights.Do("ahead "+r.source.name, func() (any, error) { return ts.obtain(r.source, true) })
	}
	wait := firstBackoff
	if failure, ok := errors.AsType[*exchangers.Error](err); ok {
		wait = max(failure.RetryAfter, wait)
	}
	if err != nil && ts.b.store.Now().Add(wait).Before(r.demand.expiresAt) {
		ts.postpone(r, wait)
	}
}

// begin counts a mint in, unless the broker is closing.
func (ts *tokens) begin() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.refreshes != nil {
		ts.mints.Add(1)
	}
	return ts.refreshes != nil
}

func (ts *tokens) stop() {
	ts.mu.Lock()
	for _, r := range ts.refreshes {
		r.timer.Stop()
	}
	ts.refreshes = nil
	ts.mu.Unlock()
	ts.mints.Wait()
}
