package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/leasegate/leasegate/internal/wait"
)

const (
	streamLength = 4096
	// eagerPolls is how often a publisher asks for acknowledgements without a pause.
	// A healthy fleet has answered by then, and the shortest sleep would be longer.
	eagerPolls  = 8
	longestPoll = 25 * time.Millisecond
)

var (
	publishScript = newScript(always, "time", "fleet", "publish")
	heardScript   = newScript(always, "time", "fleet", "heard")

	// Names may be any bytes, which CBOR's text strings may not.
	noticeEncoding, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	noticeDecoding, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed}.DecMode()
)

// notice is one entry of the stream. Its field numbers are a stored format.
type notice struct {
	From  string   `cbor:"1,keyasint"`
	Names []string `cbor:"2,keyasint"`
	// Writes makes every replica a witness of the publisher's durable writes.
	Writes map[shard]int64 `cbor:"3,keyasint,omitempty"`
	Epoch  int64           `cbor:"4,keyasint"`
}

func (f *fleet) hear(e *era, encoded string) {
	var n notice
	if err := noticeDecoding.Unmarshal([]byte(encoded), &n); err != nil {
		f.tell(nil)
		return
	}
	for sh, writes := range n.Writes {
		if n.Epoch == e.epoch && 0 <= sh && sh < shardCount {
			e.witness(sh, writes)
		}
	}
	if n.From != f.id {
		f.tell(n.Names)
	}
}

// Publish implements [lease.Fleet]. For a window after the registry of replicas may
// have been lost, which includes a fleet's first start, it waits that window out.
func (s *Store) Publish(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	s.fleet.tell(names)
	for {
		e := s.history.era.Load()
		writes := e.unannounced()
		encoded, err := noticeEncoding.Marshal(notice{From: s.fleet.id, Names: names, Writes: writes, Epoch: e.epoch})
		if err != nil {
			return err
		}
		publish := fleetStep(publishScript, e.epoch, s.fleet.id, encoded, streamLength)
		if err = s.run(ctx, publish); errors.Is(err, errUnheard) {
			err = s.awaitHearing(ctx, e, publish.reply.number(1))
		}
		if err == nil {
			e.announced(writes)
		}
		if !errors.Is(err, errStale) {
			return err
		}
		if err := s.history.succeed(ctx, e); err != nil {
			return err
		}
	}
}

// awaitHearing returns once every registered replica has acknowledged an entry, or
// after a window: whoever is fresh by then began a read after the entry was written.
// That holds only if they read the same history, so Redis must still answer in this
// epoch: the silent ones may have moved on to a primary that never had the entry.
func (s *Store) awaitHearing(ctx context.Context, e *era, entry int64) error {
	written := time.Now()
	for polls := 1; ; polls++ {
		last := time.Since(written) >= window
		err := s.run(ctx, fleetStep(heardScript, e.epoch, s.fleet.id, entry))
		if last && errors.Is(err, errUnheard) {
			return nil
		}
		if last || err == nil || errors.Is(err, errStale) {
			return err
		}
		if polls >= eagerPolls && !wait.For(ctx, min(time.Duration(polls-eagerPolls+1)*time.Millisecond/2, longestPoll)) {
			return ctx.Err()
		}
	}
}
