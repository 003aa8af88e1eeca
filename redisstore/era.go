package redisstore

import (
	"maps"
	"sync"
	"sync/atomic"
)

// era is what this replica has seen of one epoch. Each count only grows in Redis,
// so a Redis that shows less has gone back in time.
type era struct {
	epoch int64
	// head counts notices.
	head atomic.Int64
	// writes counts each shard's durable writes, and beats the patrols that passed it.
	writes, beats [shardCount]atomic.Int64
	// doubted says why the epoch must end, once a step has seen a reason.
	doubted atomic.Pointer[string]

	mu sync.Mutex
	// news holds this replica's own durable writes until a notice has carried them.
	news map[shard]int64
}

func newEra(epoch int64) *era { return &era{epoch: epoch, news: map[shard]int64{}} }

func (e *era) doubt(reason string) { e.doubted.Store(&reason) }

func (e *era) witness(sh shard, writes int64) { raise(&e.writes[sh], writes) }

func (e *era) announce(sh shard, writes int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.news[sh] = max(e.news[sh], writes)
}

func (e *era) unannounced() map[shard]int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.news)
}

func (e *era) announced(news map[shard]int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.news, func(sh shard, writes int64) bool { return writes <= news[sh] })
}

// testimony is an era at one moment. Only what Redis says later can contradict it.
type testimony struct {
	epoch, head   int64
	writes, beats [shardCount]int64
	doubted       *string
}

func (e *era) testify() *testimony {
	t := &testimony{epoch: e.epoch, head: e.head.Load(), doubted: e.doubted.Load()}
	for sh := range shardCount {
		t.writes[sh], t.beats[sh] = e.writes[sh].Load(), e.beats[sh].Load()
	}
	return t
}

func raise(count *atomic.Int64, to int64) {
	for {
		if held := count.Load(); held >= to || count.CompareAndSwap(held, to) {
			return
		}
	}
}
