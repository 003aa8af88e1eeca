package telemetry

import (
	"sync"
	"time"
)

const recentSeconds = 300

// Second is what a replica did in one second.
type Second struct {
	// Time is in seconds since 1970.
	Time     int64 `json:"time"`
	Requests int64 `json:"requests"`
	Refusals int64 `json:"refusals"`
	Mints    int64 `json:"mints"`
	// MeanMillis and MaxMillis are over the requests that ended in it.
	MeanMillis float64 `json:"meanMillis"`
	MaxMillis  float64 `json:"maxMillis"`

	micros int64
}

type recent struct {
	mu   sync.Mutex
	ring [recentSeconds + 1]Second
}

func (r *recent) add(event Second) {
	now := time.Now().Unix()
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.at(now)
	s.Requests += event.Requests
	s.Refusals += event.Refusals
	s.Mints += event.Mints
	s.micros += event.micros
	s.MaxMillis = max(s.MaxMillis, float64(event.micros)/1000)
}

func (r *recent) at(second int64) *Second {
	s := &r.ring[second%int64(len(r.ring))]
	if s.Time != second {
		*s = Second{Time: second}
	}
	return s
}

// Recent returns the last five minutes of whole seconds, oldest first.
func (m *Metrics) Recent() []Second {
	now := time.Now().Unix()
	m.recent.mu.Lock()
	defer m.recent.mu.Unlock()
	seconds := make([]Second, 0, recentSeconds)
	for second := now - recentSeconds; second < now; second++ {
		s := *m.recent.at(second)
		s.MeanMillis = float64(s.micros) / 1000 / float64(max(s.Requests, 1))
		seconds = append(seconds, s)
	}
	return seconds
}
