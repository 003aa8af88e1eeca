package audit

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	syncInterval = time.Second
	// restateInterval is how often an idle run says that it lives, and makes up for an anchor that was lost.
	restateInterval = time.Minute
)

// keeper does what no request should wait for: syncing, anchoring and retention.
type keeper struct {
	chain     *chain
	folder    *folder
	retention time.Duration

	synced          position
	recorded, swept time.Time
	err             atomic.Pointer[error]

	anchors             chan []byte // holds the latest only
	quit, done, drained chan struct{}
}

func startKeeper(c *chain, f *folder, options Options) *keeper {
	k := &keeper{
		chain: c, folder: f, retention: options.Retention, anchors: make(chan []byte, 1),
		quit: make(chan struct{}), done: make(chan struct{}), drained: make(chan struct{}),
	}
	go k.keep()
	go func() {
		defer close(k.drained)
		for anchor := range k.anchors {
			if options.Anchor != nil {
				options.Anchor(c.id, anchor)
			}
		}
	}()
	return k
}

func (k *keeper) keep() {
	defer close(k.done)
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for {
		if err := k.anchor(false); err != nil {
			err = fmt.Errorf("cannot anchor the audit log: %w", err)
			k.err.Store(&err)
		} else {
			k.err.Store(nil)
		}
		if k.retention > 0 && time.Since(k.swept) >= min(k.retention, restateInterval) {
			// A file that stays a little longer is no reason to refuse requests, and the next sweep tries again.
			k.swept = time.Now()
			_ = k.folder.expire(k.chain.id, k.swept.Add(-k.retention))
		}
		if !k.await(ticker.C) {
			return
		}
	}
}

// await writes the chain back until the next tick, and returns false if the log closes first.
func (k *keeper) await(tick <-chan time.Time) bool {
	for {
		select {
		case <-k.chain.piled:
			k.chain.writeBack()
		case <-tick:
			return true
		case <-k.quit:
			return false
		}
	}
}

func (k *keeper) trouble() error {
	if err := k.err.Load(); err != nil {
		return *err
	}
	return nil
}

// anchor syncs the chain, and only then says how far it has got.
func (k *keeper) anchor(closed bool) error {
	last, err := k.chain.sync(k.synced)
	if err != nil {
		return err
	}
	if last == k.synced && !closed && time.Since(k.recorded) < restateInterval {
		return nil
	}
	state := run{Chain: k.chain.id, Seq: last.seq, MAC: last.mac.String(), Time: now(), Closed: closed}
	if err := k.folder.record(state); err != nil {
		return err
	}
	k.synced, k.recorded = last, time.Now()
	select {
	case <-k.anchors:
	default:
	}
	k.anchors <- k.folder.statement(kindAnchor, state)
	return nil
}

// stop anchors the chain for the last time: as closed, unless its last write failed.
func (k *keeper) stop(writeErr error) error {
	close(k.quit)
	<-k.done
	err := errors.Join(writeErr, k.anchor(writeErr == nil), k.chain.file.Close())
	close(k.anchors)
	<-k.drained
	return err
}
