package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// lane is a queue to one primary. Durable steps have their own, so that nothing
// else waits for a disk.
type lane struct {
	primary *redis.Client
	durable bool
}

// batch is the steps that share one pipeline.
type batch struct {
	steps []*step
	// deadline is that of the caller who came first.
	deadline time.Time
	done     chan struct{}
}

// lanes lets concurrent callers share pipelines. A lane sends at once when it is
// idle, and whatever arrives meanwhile goes in its next pipeline.
type lanes struct {
	// ready fails batches at once while Redis is known to be down.
	ready func() error

	mu sync.Mutex
	// next has an entry for each busy lane, which is nil while nothing waits.
	next map[lane]*batch
}

// carry returns when every step has been answered or has failed.
func (l *lanes) carry(byPrimary map[*redis.Client][]*step) {
	joined := make([]*batch, 0, 4)
	l.mu.Lock()
	for primary, steps := range byPrimary {
		way := lane{primary, steps[0].durable}
		b, busy := l.next[way]
		if b == nil {
			b = &batch{deadline: time.Now().Add(patience), done: make(chan struct{})}
			l.next[way] = b
		}
		b.steps = append(b.steps, steps...)
		joined = append(joined, b)
		if !busy {
			go l.drain(way)
		}
	}
	l.mu.Unlock()
	for _, b := range joined {
		<-b.done
	}
}

func (l *lanes) drain(way lane) {
	for b := l.take(way); b != nil; b = l.take(way) {
		if err := l.ready(); err != nil {
			for _, st := range b.steps {
				st.err = err
			}
		} else if way.durable {
			sendDurably(way.primary, b.steps)
		} else {
			ctx, cancel := context.WithDeadline(context.Background(), b.deadline)
			send(ctx, way.primary.Pipeline(), b.steps)
			cancel()
		}
		close(b.done)
	}
}

func (l *lanes) take(way lane) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.next[way]
	if l.next[way] = nil; b == nil {
		delete(l.next, way)
	}
	return b
}
