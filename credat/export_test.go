package credat

import (
	"context"
	"net"
	"net/netip"
	"time"
)

const MaxMemoryEntries = maxMemoryEntries

var DocumentURL = documentURL

func NewMemoryStore(now func() time.Time) Store { return newMemoryStore(now) }

func (a *Auth) VerifyDelegation(token string) (*Delegation, error) {
	return a.verifyDelegation(context.Background(), *a.owners.Load(), token)
}

func (a *Auth) Verify(p Presentation) (*Delegation, error) { return a.verify(context.Background(), &p) }

func (k PublicKey) Signed(message, signature string) bool { return k.signed(message, signature) }

// SetNetwork replaces the resolver and the dialer, so that a test reaches nothing real.
func (a *Auth) SetNetwork(lookup func(host string) []netip.Addr, dial func(address string) (net.Conn, error)) {
	for _, owner := range *a.owners.Load() {
		owner.web.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) { return lookup(host), nil }
		owner.web.dial = func(_ context.Context, _, address string) (net.Conn, error) { return dial(address) }
	}
}
