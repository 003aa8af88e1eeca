package tokens

import (
	"maps"
	"sync"
	"time"

	"github.com/leasegate/leasegate/exchangers"
)

// Health is how a service's mints have gone on this replica.
type Health struct {
	Mints       int64     `json:"mints"`
	Failures    int64     `json:"failures"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	LastFailure time.Time `json:"lastFailure,omitzero"`
	// Problem and Hint describe the last failure.
	Problem string `json:"problem,omitempty"`
	Hint    string `json:"hint,omitempty"`
}

type healthBook struct {
	mu       sync.Mutex
	services map[string]Health
}

func (book *healthBook) note(service string, now time.Time, failure *exchangers.Error) {
	book.mu.Lock()
	defer book.mu.Unlock()
	health := book.services[service]
	if failure == nil {
		health.Mints, health.LastSuccess = health.Mints+1, now
	} else {
		health.Failures, health.LastFailure, health.Problem, health.Hint = health.Failures+1, now, failure.Error(), failure.Hint
	}
	if book.services == nil {
		book.services = map[string]Health{}
	}
	book.services[service] = health
}

// Health returns the health of each service that this replica has minted for.
func (c *Cache) Health() map[string]Health {
	book := &c.health
	book.mu.Lock()
	defer book.mu.Unlock()
	return maps.Clone(book.services)
}
