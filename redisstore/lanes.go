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

const (
	// fullBatch is how many steps are worth a pipeline of their own, so that Redis
	// works on them while the gateway prepares the next.
	fullBatch = 32
	// maxPipelines is how many a lane has under way at once.
	maxPipelines = 4
)

// lanes lets concurrent callers share pipelines. A lane sends at once when it is
// idle. Whatever arrives meanwhile goes when a pipeline ends, or when it fills a batch.
// Pipelines can overtake each other: only the steps of one call to one primary keep their order.
type lanes struct {
	// ready fails batches at once while Redis is known to be down.
	ready func() error

	mu   sync.Mutex
	busy map[lane]queue
}

type queue struct {
	pipelines int
	next      *batch // nil while nothing waits
}

// carry returns when every step has been answered or has failed.
func (l *lanes) carry(byPrimary map[*redis.Client][]*step) {
	joined := make([]*batch, 0, 4)
	l.mu.Lock()
	for primary, steps := range byPrimary {
		way := lane{primary, steps[0].durable}
		q := l.busy[way]
		if q.next == nil {
			q.next = &batch{deadline: time.Now().Add(patience), done: make(chan struct{})}
		}
		q.next.steps = append(q.next.steps, steps...)
		joined = append(joined, q.next)
		// Durable steps gain more by sharing one wait for the disk.
		if full := len(q.next.steps) >= fullBatch && !way.durable; q.pipelines == 0 || full && q.pipelines < maxPipelines {
			go l.drain(way, q.next)
			q = queue{pipelines: q.pipelines + 1}
		}
		l.busy[way] = q
	}
	l.mu.Unlock()
	for _, b := range joined {
		<-b.done
	}
}

func (l *lanes) drain(way lane, b *batch) {
	for ; b != nil; b = l.take(way) {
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

// take returns what waits for a pipeline, or ends one that has nothing to do.
func (l *lanes) take(way lane) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.busy[way]
	switch {
	case q.next != nil:
		l.busy[way] = queue{pipelines: q.pipelines}
	case q.pipelines > 1:
		l.busy[way] = queue{pipelines: q.pipelines - 1}
	default:
		delete(l.busy, way)
	}
	return q.next
}
