package credat

import (
	"context"
	"time"

	"github.com/leasegate/leasegate/secret"
)

// Store keeps what replicas must agree on. It is written to only for presentations
// that verify. Its methods are called concurrently, and any error denies.
type Store interface {
	// Keys is called for every challenge, so it should cost no I/O.
	Keys(ctx context.Context) (Keys, error)
	// Spend marks a nonce as used, at least until the time given. Of all calls with
	// one nonce, on all replicas, exactly one is the first.
	Spend(ctx context.Context, nonce string, until time.Time) (first bool, err error)
	// Save keeps a login until the time given, in place of any that its session has.
	// A Login survives encoding as JSON. An [*Error] reaches the agent as it is.
	Save(ctx context.Context, login *Login, until time.Time) error
	// Load returns the login of a session, or nil if there is none.
	Load(ctx context.Context, session Session) (*Login, error)
	// Delete removes the login of a session, if there is one.
	Delete(ctx context.Context, session Session) error
}

// Keys are random secrets of 32 bytes or more, the same on every replica.
type Keys struct {
	// Nonce authenticates nonces. It must change whenever marks may have been lost.
	Nonce secret.Value
	// Session authenticates the IDs from [Auth.NewSessionID].
	Session secret.Value
}
