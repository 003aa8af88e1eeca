package lease

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Grace is how long a store keeps a lease after it expires or is revoked, so
// that a late caller can be told what became of it.
const Grace = 30 * time.Second

// What a store's steps can come to. Any other error means that the store is
// unavailable, and that the step may or may not have happened.
var (
	// ErrGone means that a lease, or its meter, is missing or revoked.
	ErrGone = errors.New("the lease is gone")
	// ErrConflict means that a record no longer holds what the writer last read.
	ErrConflict = errors.New("the record has changed")
	// ErrUsedUp means that a lease or one of its ancestors has no use left.
	ErrUsedUp = errors.New("the lease is used up")
	// ErrUnconfirmed means that a write was made but might not outlast a failure.
	ErrUnconfirmed = errors.New("the store did not confirm that the write is durable")
)

// Cap names something that can be full for a while.
type Cap string

// The caps that a store enforces.
const (
	RateCap        Cap = "rate"
	ConcurrencyCap Cap = "concurrency"
	RollCap        Cap = "roll"
)

// FullError refuses a step until there is room again.
type FullError struct {
	Cap        Cap
	RetryAfter time.Duration
}

func (e *FullError) Error() string { return fmt.Sprintf("the %s cap is reached", e.Cap) }

// Store keeps a fleet's state. It holds sealed bytes that it cannot read, and
// offers only the atomic steps that the rules need. Every method is safe for
// concurrent use and fails promptly when the store cannot be reached. All times
// are on the clock of [Fleet.Now], and what has expired leaves by itself.
type Store interface {
	Leases
	Records
	Rolls
	Fleet
	Close() error
}

// Leases keeps delegation trees. Each step is atomic over one tree.
type Leases interface {
	// CreateLease stores a new lease with a full meter, and enters its key in its
	// rolls. It fails with ErrGone if the parent is missing or revoked, and with a
	// *FullError if a roll is at its cap; either way it leaves nothing behind.
	CreateLease(ctx context.Context, e Entry) error
	// Leases returns those of the leases that are there, revoked or not, in the order given.
	Leases(ctx context.Context, keys []Key) ([]Stored, error)
	// ReplaceLease rewrites a lease that still holds old (ErrConflict) and is not
	// revoked (ErrGone). Its meter keeps its counts, and its places in its parent
	// and its rolls move to the new expiry, whatever their caps.
	ReplaceLease(ctx context.Context, old []byte, e Entry) error
	// Tree returns a lease, first, and its descendants, without the revoked ones.
	Tree(ctx context.Context, key Key) ([]Stored, error)
	// RevokeTree marks a lease and its descendants revoked, for good, and returns
	// those that it marked, the lease first. Repeated within [Grace], it returns the
	// whole subtree, since the first answer may have been lost.
	// It waits until the marks are durable, and otherwise returns the leases with
	// ErrUnconfirmed. It fails with ErrGone if the lease is missing.
	RevokeTree(ctx context.Context, key Key) ([]Stored, error)
	// Spend takes one request from every meter or from none. The meters are of one
	// tree, and each belongs to a lease that was created with limits. It fails with
	// ErrGone, ErrUsedUp or a *FullError, in that order of preference. No 60
	// seconds ever hold more requests than a rate allows.
	Spend(ctx context.Context, meters []Meter) (Receipt, error)
	// Used returns how many uses a lease with limits has spent.
	Used(ctx context.Context, key Key) (int64, error)
}

// Entry is a lease on its way into a store.
type Entry struct {
	Key       Key
	Parent    Key // zero for a root
	Sealed    []byte
	ExpiresAt time.Time
	Metered   bool
	// Rolls list the lease, as the 32 bytes of its key, until it expires or is struck.
	Rolls []Roll
}

// Stored is a lease on its way out of a store.
type Stored struct {
	Key     Key
	Sealed  []byte
	Revoked bool
}

// Meter is one lease's share in a request.
type Meter struct {
	Key    Key
	Limits Limits
}

// A Receipt stands for a request in flight, and takes exactly one call. The store
// keeps its concurrency slots for as long as this process lives, and no longer.
type Receipt interface {
	// Release frees the concurrency slots. Without any it costs nothing.
	Release(ctx context.Context)
	// Refund undoes the whole spend, for a request that was never sent.
	Refund(ctx context.Context)
}

// Records keeps everything but leases, by name. A name is "kind:rest", where
// rest may be any text.
type Records interface {
	// Record returns a record, or nil if there is none.
	Record(ctx context.Context, name string) ([]byte, error)
	// Swap makes a write if the record still holds w.Old, and otherwise fails with ErrConflict.
	Swap(ctx context.Context, w Write) error
	// RecordNames returns the names of the records of one kind, in any order. It
	// may take as long as reading every name in the store.
	RecordNames(ctx context.Context, kind string) ([]string, error)
}

// Write replaces one record.
type Write struct {
	Name string
	Old  []byte // nil: there must be no record
	New  []byte // nil: delete it
	// ExpiresAt is when the record leaves the store. Zero is never.
	ExpiresAt time.Time
	// Durable waits as [Leases.RevokeTree] does, and can end in ErrUnconfirmed.
	Durable bool
}

// Rolls keeps sets whose members expire, for caps and for listing. Nothing that
// denies access rests on a roll, except in place of a record that is damaged.
type Rolls interface {
	// Enroll adds a member, or moves its expiry, where zero is never. If a new member
	// would pass the cap it fails with a *FullError that tells when the next one expires.
	Enroll(ctx context.Context, roll Roll, member string, expiresAt time.Time) error
	// Strike removes members.
	Strike(ctx context.Context, roll string, members ...string) error
	// Members returns up to limit live members in order of expiry and then of name,
	// starting after a cursor from an earlier call. The last page has no cursor.
	// A cursor is safe in a URL; one that the store did not make is ErrConflict.
	Members(ctx context.Context, roll, cursor string, limit int) (members []string, next string, err error)
	// Count returns how many live members the rolls have together.
	Count(ctx context.Context, rolls ...string) (int, error)
}

// Roll names a set, and may cap its live members. Zero is no cap.
type Roll struct {
	Name string
	Cap  int
}

// Fleet lets replicas cache what they read and still act as one gateway.
type Fleet interface {
	// Now is the store's clock, which all replicas share. It never runs backwards,
	// and costs no I/O.
	Now() time.Time
	// Lag is how much time Now has lost to a clock that was set back. The two together
	// keep up with the time that really passes, which a provider's token lives by. It costs no I/O.
	Lag() time.Duration
	// Epoch changes whenever the store may have lost writes, and what was granted in
	// an earlier one is void. After a read has returned, Epoch accounts for any loss
	// that the read could have seen. It costs no I/O, and is zero until first contact.
	Epoch() uint64
	// Watch sets the function that hears what replicas publish, this one included,
	// and hears nil when anything at all may have changed. It must not block.
	Watch(changed func(names []string))
	// Publish returns nil once every replica has either heard the names or stopped being Fresh.
	Publish(ctx context.Context, names ...string) error
	// Fresh reports whether this replica has heard every Publish that has returned, so
	// that its cache can be trusted. It costs no I/O.
	Fresh() bool
	// Ready says why the store cannot serve, or nil. It costs no I/O.
	Ready() error
}
