package broker

import (
	"context"
	"crypto/sha256"
	"os"
	"sync"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/internal/build"
	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

const (
	replicaRoll      = "replicas"
	presenceInterval = 5 * time.Second
	presenceLife     = 3 * presenceInterval
)

// What keeps a replica from serving, and from writing what the others could not read.
var (
	// ErrWrongKey means that its master key is not the one that sealed the store.
	ErrWrongKey = records.ErrWrongKey
	// ErrLaterLayout means that a later version has rearranged the store.
	ErrLaterLayout = records.ErrLaterLayout
)

// membership is this replica's place in the fleet.
type membership struct {
	id    string
	since time.Time
	bell  wait.Bell

	resealing sync.Mutex
}

// Epoch is the store's: see [lease.Fleet].
func (b *Broker) Epoch() uint64 { return b.store.Epoch() }

// Now is the fleet's clock.
func (b *Broker) Now() time.Time { return b.now() }

// Digest is a keyed hash of some parts that is the same on every replica, and
// stays so when the master key is rotated.
func (b *Broker) Digest(ctx context.Context, parts ...string) ([sha256.Size]byte, error) {
	return b.book.Digest(ctx, parts...)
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
	return records.ReadAll[Replica](ctx, b.book, replicaRoll)
}

// keepMembership checks the master key, tells the fleet of this replica, and
// finishes a key rotation when the time has come.
func (b *Broker) keepMembership() {
	name := kindReplica + ":" + b.fleet.id
	for next := time.Duration(0); b.fleet.bell.Wait(b.life, next); {
		next = time.Second
		until := b.now().Add(presenceLife)
		if b.book.Recheck(b.life) != nil || records.Put(b.life, b.book, name, b.Replica(), until) != nil ||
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
