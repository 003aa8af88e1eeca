package broker

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/internal/build"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

const (
	fleetKeyName = kindFleet + ":key"
	replicaRoll  = "replicas"
	anchorRoll   = "anchors"

	// storeLayout is the version of the names, rolls and counters in a store. It is
	// kept with the fleet's key, which a replica reads before it touches anything.
	storeLayout = 1

	presenceInterval = 5 * time.Second
	presenceLife     = 3 * presenceInterval
	anchorLife       = 30 * 24 * time.Hour
)

// ErrWrongKey keeps a replica from serving, and from writing what the others could not read.
var ErrWrongKey = errors.New("this replica's master key is not the one that sealed the store")

// ErrLaterLayout does the same for a store that a later version has rearranged.
var ErrLaterLayout = errors.New("the store has the layout of a later version of Leasegate")

// fleetKey keys the hashes that name stored things. It is sealed under the master
// key instead of being derived from it each time, so that names survive a rotation,
// and a replica that cannot open it knows that its master key is wrong.
type fleetKey [sha256.Size]byte

// membership is this replica's place in the fleet.
type membership struct {
	id    string
	since time.Time
	bell  wait.Bell

	key       atomic.Pointer[fleetKey]
	resealing sync.Mutex
	wrongKey  atomic.Bool
}

func (b *Broker) fleetKey(ctx context.Context) (*fleetKey, error) {
	switch key := b.fleet.key.Load(); {
	case key != nil:
		return key, nil
	case b.fleet.wrongKey.Load():
		return nil, ErrWrongKey
	}
	return b.checkKey(ctx)
}

// checkKey reads the fleet's key, and writes it if the store has none.
func (b *Broker) checkKey(ctx context.Context) (*fleetKey, error) {
	for {
		old, record, err := open[fleetKey](ctx, b, fleetKeyName)
		switch {
		case errors.Is(err, seal.ErrUnknownKey), err == nil && record == nil && b.fleet.wrongKey.Load():
			if b.fleet.key.Store(nil); !b.fleet.wrongKey.Swap(true) {
				b.log.Error(ErrWrongKey.Error(), "keyId", b.keyring.KeyID(), "hint", "give every replica the same master_key, or list the fleet's under other_keys")
			}
			return nil, ErrWrongKey
		case err != nil:
			return nil, err
		case record != nil && record.Layout > storeLayout:
			b.fleet.key.Store(nil)
			return nil, ErrLaterLayout
		case record != nil:
			b.fleet.wrongKey.Store(false)
			b.fleet.key.Store(&record.Value)
			return &record.Value, nil
		}
		record = &envelope[fleetKey]{Value: b.keyring.Digest("fleet", nil), Layout: storeLayout}
		if known := b.fleet.key.Load(); known != nil {
			record.Value = *known
		}
		err = b.store.Swap(ctx, lease.Write{Name: fleetKeyName, Old: old, New: seal.Record(b.keyring, fleetKeyName, record)})
		if err != nil && !errors.Is(err, lease.ErrConflict) {
			return nil, err
		}
	}
}

// Digest is a keyed hash of some parts that is the same on every replica, and
// stays so when the master key is rotated.
func (b *Broker) Digest(ctx context.Context, parts ...string) (sum [sha256.Size]byte, err error) {
	key, err := b.fleetKey(ctx)
	if err != nil {
		return sum, err
	}
	input := make([]byte, 0, 256)
	for _, part := range parts {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	mac := hmac.New(sha256.New, key[:])
	mac.Write(input)
	return [sha256.Size]byte(mac.Sum(nil)), nil
}

// Replica is one running gateway of the fleet.
type Replica struct {
	ID         string    `json:"id" cbor:"1,keyasint"`
	Host       string    `json:"host" cbor:"2,keyasint"`
	Version    string    `json:"version" cbor:"3,keyasint"`
	ConfigHash string    `json:"configHash" cbor:"4,keyasint"`
	KeyID      string    `json:"keyId" cbor:"5,keyasint"`
	AuditChain string    `json:"auditChain" cbor:"6,keyasint"`
	StartedAt  time.Time `json:"startedAt" cbor:"7,keyasint"`
	SeenAt     time.Time `json:"seenAt" cbor:"8,keyasint"`
}

// Replica describes this replica.
func (b *Broker) Replica() Replica {
	host, _ := os.Hostname() // it is only shown
	return Replica{
		ID: b.fleet.id, Host: host, Version: build.Describe().Version, ConfigHash: b.Config().Hash,
		KeyID: b.keyring.KeyID(), AuditChain: b.audit.Chain(), StartedAt: b.fleet.since.UTC(), SeenAt: b.now(),
	}
}

// Replicas returns the replicas that have been heard from lately.
func (b *Broker) Replicas(ctx context.Context) ([]Replica, error) {
	return readAll[Replica](ctx, b, replicaRoll)
}

// keepMembership checks the master key, tells the fleet of this replica, and
// finishes a key rotation when the time has come.
func (b *Broker) keepMembership() {
	name := kindReplica + ":" + b.fleet.id
	for next := time.Duration(0); b.fleet.bell.Wait(b.life, next); {
		next = time.Second
		until := b.now().Add(presenceLife)
		if _, err := b.checkKey(b.life); err != nil || put(b.life, b, name, b.Replica(), until) != nil ||
			b.store.Enroll(b.life, lease.Roll{Name: replicaRoll}, name, until) != nil {
			continue
		}
		next = presenceInterval
		if b.keyring.Rotating() && b.fleet.resealing.TryLock() {
			b.workers.Go(func() {
				defer b.fleet.resealing.Unlock()
				if err := b.finishRotation(b.life); err != nil && b.life.Err() == nil {
					b.log.Warn("stored records are not all sealed with the new master key yet", "error", err)
				}
			})
		}
	}
	_ = b.store.Strike(context.Background(), replicaRoll, name) // or it lapses
}

// Anchor keeps the tip of an audit chain in the store, out of reach of whoever can
// change the log's folder.
func (b *Broker) Anchor(ctx context.Context, chain string, anchor []byte) error {
	name, until := kindAnchor+":"+chain, b.now().Add(anchorLife)
	if err := put(ctx, b, name, anchor, until); err != nil {
		return err
	}
	return b.store.Enroll(ctx, lease.Roll{Name: anchorRoll}, name, until)
}

// Anchors returns what [Broker.Anchor] has kept in a store. It writes nothing.
func Anchors(ctx context.Context, store lease.Store, keyring *seal.Keyring) ([][]byte, error) {
	reader := &Broker{store: store, keyring: keyring, log: slog.Default()}
	reader.fleet.key.Store(new(fleetKey)) // reading needs none
	return readAll[[]byte](ctx, reader, anchorRoll)
}
