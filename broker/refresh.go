package broker

import (
	"errors"
	"time"

	"github.com/leasegate/leasegate/exchangers"
)

// maxRefreshes bounds the tokens that one replica keeps fresh. Others are minted on demand.
const maxRefreshes = 50_000

// refresh is the appointment to replace a token that has been used. Its successor
// gets one only once it is used in turn, so an idle token lapses.
type refresh struct {
	timer  *time.Timer
	source *source
	token  *token
}

// schedule is called at a cached token's first use.
func (ts *tokens) schedule(s *source, t *token) {
	ts.scheduleIn(t.RefreshAt.Sub(ts.b.store.Now()), s, t)
}

func (ts *tokens) scheduleIn(wait time.Duration, s *source, t *token) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if earlier := ts.refreshes[s.name]; earlier != nil {
		earlier.timer.Stop()
	} else if ts.refreshes == nil || len(ts.refreshes) >= maxRefreshes {
		return
	}
	r := &refresh{source: s, token: t}
	r.timer = time.AfterFunc(wait, func() { ts.keep(r) })
	ts.refreshes[s.name] = r
}

// keep carries out a refresh. Every replica that uses the token comes here at the
// same time: one mints, and the others wait to take over should it die.
func (ts *tokens) keep(r *refresh) {
	ts.mu.Lock()
	if ts.refreshes[r.source.name] == r {
		delete(ts.refreshes, r.source.name)
	}
	ts.mu.Unlock()

	err := ts.b.stillDraws(r.token.user.Load(), r.source)
	if _, ended := errors.AsType[*Refusal](err); ended {
		r.token.user.Store(nil) // so that its next use, by another lease, comes back here
		return
	}
	if err == nil {
		_, err, _ = ts.flights.Do("ahead "+r.source.name, func() (any, error) { return ts.obtain(r.source, true) })
	}
	wait := firstBackoff
	if failure, ok := errors.AsType[*exchangers.Error](err); ok {
		wait = max(failure.RetryAfter, wait)
	}
	if err != nil && r.token.valid(ts.b.store.Now().Add(wait)) {
		ts.scheduleIn(wait, r.source, r.token)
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
