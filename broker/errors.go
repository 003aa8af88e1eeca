package broker

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/leasegate/leasegate/broker/internal/tokens"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/lease"
)

// Refusal is why the broker said no. All of it may be shown to the caller, and
// none of it changed.
type Refusal struct {
	// Status is the HTTP status, and Code a stable name for the cause.
	Status     int
	Code       string
	Detail     string
	RetryAfter time.Duration
	// Claims is a challenge that only the user's own client can answer, as JSON.
	Claims string

	crp crp.Code // what it is to a CRP caller
}

func (r *Refusal) Error() string { return r.Code + ": " + r.Detail }

func forbidden(code crp.Code, name, detail string) *Refusal {
	return &Refusal{Status: http.StatusForbidden, Code: name, Detail: detail, crp: code}
}

func invalid(format string, args ...any) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Code: "invalid_request", Detail: fmt.Sprintf(format, args...), crp: crp.InvalidParams}
}

func notFound(what string) *Refusal {
	return &Refusal{Status: http.StatusNotFound, Code: "not_found", Detail: "there is no such " + what}
}

func conflict(detail string) *Refusal {
	return &Refusal{Status: http.StatusConflict, Code: "conflict", Detail: detail}
}

func unavailable(code crp.Code, name, detail string) *Refusal {
	return &Refusal{Status: http.StatusServiceUnavailable, Code: name, Detail: detail, RetryAfter: time.Second, crp: code}
}

var (
	errUnknown     = forbidden(crp.LeaseNotFound, "lease_unknown", "there is no such lease")
	errRevoked     = forbidden(crp.LeaseNotFound, "lease_revoked", "the lease has been revoked")
	errExpired     = forbidden(crp.LeaseExpired, "lease_expired", "the lease has expired")
	errUsedUp      = forbidden(crp.PolicyDenied, "lease_used_up", "the lease has no uses left")
	errQuarantined = forbidden(crp.Quarantine, "quarantined", "the agent is quarantined until an operator releases it")
	errRetired     = forbidden(crp.PolicyDenied, "retired", "the agent has been retired")

	errStore       = unavailable(crp.ProviderError, "store_unavailable", "the gateway's store is unavailable")
	errAudit       = unavailable(crp.ProviderError, "audit_unavailable", "the gateway's audit log is unavailable")
	errShutdown    = unavailable(crp.ProviderError, "shutdown", "this replica is shutting down")
	errUnconfirmed = unavailable(crp.RevocationFailed, "unconfirmed", "the change could not be confirmed on the whole fleet; ask again")
)

// Refuse returns what an HTTP caller may be told of an error from a [Broker].
func Refuse(err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	if failure, ok := errors.AsType[*exchangers.Error](err); ok {
		refusal := &Refusal{
			Status: http.StatusBadGateway, Code: "mint_failed", Detail: "no token could be minted: " + failure.Error(),
			RetryAfter: failure.RetryAfter, Claims: failure.Claims, crp: crp.BrokerFailure,
		}
		switch failure.Failure {
		case exchangers.Throttled:
			refusal.Code, refusal.Detail = "provider_throttled", "the identity provider is throttling: "+failure.Error()
		case exchangers.InteractionRequired:
			refusal.Status, refusal.Code = http.StatusUnauthorized, "interaction_required"
		}
		return refusal
	}
	if full, ok := errors.AsType[*lease.FullError](err); ok {
		refusal := &Refusal{Status: http.StatusTooManyRequests, Code: "rate_limited", Detail: err.Error(), RetryAfter: max(full.RetryAfter, time.Second), crp: crp.RateLimited}
		if full.Cap == lease.ConcurrencyCap {
			refusal.Code = "concurrency_limited"
		}
		return refusal
	}
	switch {
	case errors.Is(err, lease.ErrGone):
		return errRevoked
	case errors.Is(err, lease.ErrUsedUp):
		return errUsedUp
	case errors.Is(err, tokens.ErrUnaudited):
		return errAudit
	case errors.Is(err, lease.ErrUnconfirmed):
		return errUnconfirmed
	}
	return errStore
}

// asCRP returns what a CRP caller may be told of an error.
func asCRP(err error) *crp.Error {
	if known, ok := errors.AsType[*crp.Error](err); ok {
		return known
	}
	refusal := Refuse(err)
	told := crp.NewError(refusal.crp, refusal.Detail)
	told.Data.RetryAfter, told.Data.Claims = seconds(refusal.RetryAfter), refusal.Claims
	if failure, ok := errors.AsType[*exchangers.Error](err); ok {
		told.Data.Hint = failure.Hint
	}
	return told
}

func crpErrorf(code crp.Code, format string, args ...any) *crp.Error {
	return crp.NewError(code, fmt.Sprintf(format, args...))
}

// seconds rounds up.
func seconds(d time.Duration) int64 { return int64(math.Ceil(d.Seconds())) }

// capped says which cap a *lease.FullError is about, and leaves other errors alone.
func capped(err error, what string) error {
	if _, ok := errors.AsType[*lease.FullError](err); !ok {
		return err
	}
	refusal := Refuse(err)
	refusal.Detail = what
	return refusal
}
