package broker

import (
	"context"
	"errors"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/lease"
)

// ErrNoSession refuses a session token that belongs to no lease.
var ErrNoSession = errors.New("the session token is not valid")

// Principal is whoever makes a CRP call, once authenticated.
type Principal struct {
	Caller lease.Caller
	// TraceParent is the call's W3C header of that name.
	TraceParent string

	// session is the one lease that the bearer of a session token may act on.
	session lease.Key
}

// Session authenticates the bearer of a lease's session token.
func (b *Broker) Session(ctx context.Context, token string) (Principal, error) {
	key, ok := lease.SessionKey(token)
	if !ok {
		return Principal{}, ErrNoSession
	}
	h, err := b.leases.Get(ctx, key)
	if err != nil {
		return Principal{}, err
	}
	if h == nil || h.revoked || !h.Session.Matches(token) {
		return Principal{}, ErrNoSession
	}
	// A lease can be revoked without being marked so, as when the store's epoch ends.
	if _, err := b.live(ctx, nil, h, b.now()); errors.Is(err, errRevoked) {
		return Principal{}, ErrNoSession
	}
	return Principal{Caller: h.Caller, session: key}, nil
}

// IsSession reports whether the principal holds only a session token.
func (p Principal) IsSession() bool { return !p.session.IsZero() }

func errSessionOnly() error {
	return crp.NewError(crp.PolicyDenied, "a session token can only renew, release and delegate from its own lease")
}

// own returns one of the principal's leases, whatever its state. Another's is unknown.
func (b *Broker) own(ctx context.Context, p Principal, id lease.ID) (*held, error) {
	if !id.WellFormed() {
		return nil, errUnknown
	}
	h, err := b.find(ctx, id.Key())
	if err == nil && (!h.Caller.Is(p.Caller) || p.IsSession() && p.session != h.key) {
		return nil, errUnknown
	}
	return h, err
}
