package broker

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leasegate/leasegate/broker/internal/bulk"
	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

const (
	// Together these keep the promise that a stream ends within a second of its
	// lease, also on a replica that cannot reach the store.
	watchInterval = 200 * time.Millisecond
	watchPatience = 700 * time.Millisecond
)

// passList holds the calls in flight. It is linked through them, so that
// joining and leaving allocate nothing.
type passList struct {
	mu    sync.Mutex
	first *Pass
	count int
}

func (list *passList) add(p *Pass) {
	p.key = p.lease.key
	list.mu.Lock()
	defer list.mu.Unlock()
	if p.next = list.first; p.next != nil {
		p.next.prev = p
	}
	list.first = p
	list.count++
}

// remove returns why the call was aborted, if it was.
func (list *passList) remove(p *Pass) *Refusal {
	list.mu.Lock()
	defer list.mu.Unlock()
	if p.prev != nil {
		p.prev.next = p.next
	} else {
		list.first = p.next
	}
	if p.next != nil {
		p.next.prev = p.prev
	}
	p.abort = nil
	list.count--
	return p.endedBy
}

// byLease returns the calls that can still be aborted.
func (list *passList) byLease() map[lease.Key][]*Pass {
	list.mu.Lock()
	defer list.mu.Unlock()
	passes := map[lease.Key][]*Pass{}
	for p := list.first; p != nil; p = p.next {
		if p.abort != nil {
			passes[p.key] = append(passes[p.key], p)
		}
	}
	return passes
}

func (list *passList) end(passes []*Pass, why *Refusal) {
	list.mu.Lock()
	defer list.mu.Unlock()
	for _, p := range passes {
		if p.abort != nil {
			p.abort()
			p.abort, p.endedBy = nil, why
		}
	}
}

// EndedBy returns why the call was aborted, or nil. [Call.Abort] itself must not ask.
func (p *Pass) EndedBy() *Refusal {
	p.broker.passes.mu.Lock()
	defer p.broker.passes.mu.Unlock()
	return p.endedBy
}

// InFlight returns how many admitted calls have not finished.
func (b *Broker) InFlight() int {
	b.passes.mu.Lock()
	defer b.passes.mu.Unlock()
	return b.passes.count
}

// AbortAll ends every call in flight, as the last step of a shutdown.
func (b *Broker) AbortAll() {
	for _, passes := range b.passes.byLease() {
		b.passes.end(passes, errShutdown)
	}
}

// watchPasses aborts the calls whose lease has ended, or cannot be shown to be live.
func (b *Broker) watchPasses() {
	for wait.For(b.life, watchInterval) {
		var checks errgroup.Group
		checks.SetLimit(bulk.Width)
		deadline := time.Now().Add(watchPatience)
		for key, passes := range b.passes.byLease() {
			if b.store.Fresh() {
				deadline = time.Now().Add(watchPatience) // only a store that is out of reach shares one deadline
			}
			ctx, cancel := context.WithDeadline(b.life, deadline)
			checks.Go(func() error {
				defer cancel()
				if err := b.stillUsable(ctx, key); err != nil {
					b.passes.end(passes, Refuse(err))
				}
				return nil
			})
		}
		_ = checks.Wait() // none fails
	}
}

func (b *Broker) stillUsable(ctx context.Context, key lease.Key) error {
	h, err := b.find(ctx, key)
	if err == nil {
		_, err = b.usable(ctx, b.Config(), nil, h, b.store.Now())
	}
	return err
}
