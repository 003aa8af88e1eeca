package crp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	// minRenewalPause and maxRetryPause bound the waits between attempts to renew.
	minRenewalPause = 200 * time.Millisecond
	maxRetryPause   = 15 * time.Second
	// leaseCallTimeout bounds one renewal or release.
	leaseCallTimeout = 10 * time.Second
)

// ErrReleased is what [Held.Err] returns after [Held.Close].
var ErrReleased = errors.New("the lease has been released")

// Held is a lease that renews itself until it is closed or refused. It never
// takes a new lease in its place, since that would start its limits afresh.
type Held struct {
	// Handle is as it was first granted.
	Handle Handle

	client Client
	ctx    context.Context
	end    context.CancelCauseFunc
	close  func() error
}

// Hold is [Client.Use] for a lease that is then kept alive. The context bounds
// only the asking; call [Held.Close] to release the lease.
func (c *Client) Hold(ctx context.Context, params UseParams) (*Held, error) {
	handle, err := c.Use(ctx, params)
	if err != nil {
		return nil, err
	}
	h := &Held{Handle: handle, client: *c}
	if handle.SessionToken != "" {
		// The caller's own token may expire first, or be a parent lease's.
		h.client.Token = StaticToken(handle.SessionToken)
	}
	h.ctx, h.end = context.WithCancelCause(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() { h.end(h.keepAlive(params.TTL)) })
	h.close = sync.OnceValue(func() error {
		h.end(ErrReleased)
		renewing.Wait()
		return h.release()
	})
	return h, nil
}

// Done is closed once the lease is known to be over.
func (h *Held) Done() <-chan struct{} { return h.ctx.Done() }

// Err says why the lease is over, and is nil before that.
func (h *Held) Err() error { return context.Cause(h.ctx) }

// Close stops renewing and releases the lease. One that has already ended is no error.
func (h *Held) Close() error { return h.close() }

func (h *Held) release() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(h.ctx), leaseCallTimeout)
	defer cancel()
	if err := h.client.Release(ctx, h.Handle.Lease.ID); !h.isGone(err) {
		return err
	}
	return nil
}

// keepAlive renews halfway through each grant, and returns why the lease ended.
// It counts from the TTL, so the two clocks need not agree.
func (h *Held) keepAlive(ttl *int64) error {
	current, granted := h.Handle.Lease, time.Now()
	pause, failures, announced := seconds(current.TTL)/2, 0, ""
	for sleep(h.ctx, max(pause, minRenewalPause)) {
		expiry, asked := granted.Add(seconds(current.TTL)), time.Now()
		renewed, err := h.renew(current, ttl, expiry)
		left := time.Until(expiry)
		switch {
		case err == nil:
			current, granted = *renewed.Lease, asked
			pause, failures = time.Until(granted.Add(seconds(current.TTL)/2)), 0
		case h.isGone(err):
			return fmt.Errorf("the lease has ended: %w", err)
		case left <= 0 || isFinal(err):
			sleep(h.ctx, left)
			return fmt.Errorf("the lease expired, as it could not be renewed: %w", err)
		default:
			failures++
			pause = min(minRenewalPause<<min(failures, 8), maxRetryPause, left/2)
			if refusal, ok := errors.AsType[*Error](err); ok {
				h.client.awaits(refusal, &announced)
				pause = max(pause, min(seconds(refusal.Data.RetryAfter), left))
			}
		}
	}
	return ErrReleased
}

func (h *Held) renew(current Lease, ttl *int64, expiry time.Time) (LeaseResult, error) {
	if !current.Renewable {
		return LeaseResult{}, NewError(LeaseNotRenewable, "the provider allows no further renewal")
	}
	// A call that hangs must leave time for another.
	ctx, cancel := context.WithTimeout(h.ctx, min(max(time.Until(expiry)/2, time.Second), leaseCallTimeout))
	defer cancel()
	return h.client.Renew(ctx, LeaseParams{LeaseID: h.Handle.Lease.ID, TTL: ttl})
}

// isGone reports whether err says that the lease no longer exists. A session token dies with its lease.
func (h *Held) isGone(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && (refusal.Code == LeaseNotFound || refusal.Code == LeaseExpired || refusal.Code == Quarantine ||
		refusal.Status == http.StatusUnauthorized && h.Handle.SessionToken != "")
}

// isFinal reports whether asking again cannot help. A denial by policy is not
// final: another replica, or the same one after a reload, may answer otherwise.
func isFinal(err error) bool {
	return errors.Is(err, LeaseNotRenewable) || errors.Is(err, InvalidParams)
}
