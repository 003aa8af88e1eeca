package postgres

import (
	"container/list"
	"sync"
	"time"
)

// The bounds on clients that have not shown a lease yet.
var (
	loginPatience = 5 * time.Second
	lobbySize     = 1024
)

// lobby holds the clients that have not been admitted. When it is full, the one
// that has waited longest makes room, so silent connections cannot lock others out.
type lobby struct {
	size     int
	patience time.Duration

	mu      sync.Mutex
	waiting list.List // of func(), each of which sends its client away
}

func (l *lobby) enter(sendAway func()) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Len() >= l.size {
		l.waiting.Remove(l.waiting.Front()).(func())()
	}
	place := l.waiting.PushBack(sendAway)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(place)
	}
}
