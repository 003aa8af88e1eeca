package broker

import (
	"context"
	"errors"
	"net/http"

	"github.com/leasegate/leasegate/lease"
)

// fit is how well a lease suits a call, from worst to best.
type fit int

const (
	fitsOtherHost fit = iota
	fitsUnknown       // the lease cannot be used, so it may have been the one
	fitsHost
	fitsRoute
)

// Choose returns those of a forward proxy's leases that best suit a call, in the
// order given. If none allows it, they are the ones whose refusal says most. It
// decides nothing: it neither spends nor audits, and the call must still be admitted.
func (b *Broker) Choose(ctx context.Context, leases []lease.ID, call Call) (best []lease.ID) {
	if len(leases) == 1 {
		return leases
	}
	bestFit := fitsOtherHost
	for _, call.Lease = range leases {
		switch f := b.fitOf(ctx, &call); {
		case f > bestFit:
			best, bestFit = append(best[:0], call.Lease), f
		case f == bestFit:
			best = append(best, call.Lease)
		}
	}
	return best
}

func (b *Broker) fitOf(ctx context.Context, call *Call) fit {
	p := Pass{broker: b}
	switch err := p.locate(ctx, call); {
	case errors.Is(err, errOtherHost):
		return fitsOtherHost
	case err != nil:
		return fitsUnknown
	case call.Method != http.MethodConnect && p.access.checkRoute(call, lease.Path{}) != nil:
		return fitsHost
	}
	return fitsRoute
}
