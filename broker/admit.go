package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

// maxMintWaits is how often one call waits for a token that is gone again when it looks.
const maxMintWaits = 3

var (
	errPath   = &Refusal{Status: http.StatusBadRequest, Code: "ambiguous_path", Detail: lease.ErrAmbiguousPath.Error()}
	errMethod = &Refusal{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Detail: "TRACE, TRACK and CONNECT are never forwarded"}
	errUser   = forbidden(crp.LeaseExpired, "subject_token_rejected", "the lease has ended: no token can be minted from its subjectToken any more")
)

// Admit decides whether a call may go upstream. If so it has been counted and
// audited, and the [Pass] holds its credential. A refused call has spent nothing.
func (b *Broker) Admit(ctx context.Context, call *Call) (*Pass, *Refusal) {
	p := b.newPass(call)
	return p.settle(p.admit(ctx, call))
}

// Connect is [Broker.Admit] for a tunnel, each of whose requests is admitted in
// turn. It spends nothing, and its [Pass] holds no credential.
func (b *Broker) Connect(ctx context.Context, call *Call) (*Pass, *Refusal) {
	p := b.newPass(call)
	return p.settle(p.locate(ctx, call))
}

// Screen refuses a call whose lease is not live, before anything is spent on reading it.
// A call that it lets by has still to be admitted.
func (b *Broker) Screen(ctx context.Context, call *Call) (refusal *Refusal) {
	p := b.newPass(call)
	if err := p.locate(ctx, call); err != nil {
		_, refusal = p.settle(err)
	}
	return refusal
}

// Decline audits a call that was refused before it could be put to [Broker.Admit], and returns why.
func (b *Broker) Decline(ctx context.Context, call *Call, why *Refusal) *Refusal {
	p := b.newPass(call)
	_ = p.locate(context.WithoutCancel(ctx), call) // only to learn whose call it is
	_, refusal := p.settle(why)
	return refusal
}

func (b *Broker) newPass(call *Call) *Pass {
	p := &Pass{broker: b, abort: call.Abort, began: time.Now(), record: audit.Record{
		Event: audit.Request, Via: string(call.Via), Method: call.Method, Path: call.Path, QueryKeys: call.QueryKeys,
	}}
	p.record.Trace(call.TraceParent)
	return p
}

func (p *Pass) admit(ctx context.Context, call *Call) error {
	path, unclear := lease.ParsePath(call.Path)
	for waits := 0; ; waits++ {
		err := p.locate(ctx, call)
		switch {
		case unclear != nil:
			return errPath
		case err != nil:
			return err
		case isEcho(call.Method) || slices.ContainsFunc(call.Overrides, isEcho):
			return errMethod
		}
		if err := p.access.checkRoute(call, path); err != nil {
			return err
		}
		if err := p.access.checkRequest(call, p.lease.Lease); err != nil {
			return err
		}
		// A body or a mint can take long, and the lease must still be good afterwards.
		readBody := waits == 0 && maxValue(p.lease.Lease) != nil
		waited, err := p.draw(ctx)
		if err != nil {
			return err
		}
		if !waited && !readBody {
			return p.spend(ctx)
		}
		if waits == maxMintWaits {
			return &exchangers.Error{Problem: "the provider's tokens do not last long enough to be used"}
		}
	}
}

// isEcho reports whether a method would hand the request, credential and all, back or on.
func isEcho(method string) bool {
	return strings.EqualFold(method, http.MethodTrace) || strings.EqualFold(method, "TRACK") || strings.EqualFold(method, http.MethodConnect)
}

// locate finds the call's lease, and checks that it is live and for this upstream.
func (p *Pass) locate(ctx context.Context, call *Call) (err error) {
	if !call.Lease.WellFormed() {
		return errUnknown
	}
	if err := p.review(ctx, call.Lease.Key()); err != nil {
		return err
	}
	return p.access.checkWayIn(call)
}

// review brings the pass up to date with its lease.
func (p *Pass) review(ctx context.Context, key lease.Key) error {
	b, cfg := p.broker, p.broker.Config()
	h, err := b.find(ctx, key)
	if err != nil {
		return err
	}
	p.lease = h
	var room [4]link
	c, err := b.usable(ctx, cfg, room[:0], h, b.store.Now())
	if err != nil {
		return err
	}
	a, err := b.accessOf(ctx, cfg, c)
	if wrong, ok := errors.AsType[*crp.Error](err); ok {
		return &Refusal{Status: http.StatusBadGateway, Code: "credential_unavailable", Detail: wrong.Message}
	} else if err != nil {
		return err
	}
	p.access = a
	return nil
}

// draw gets the pass its credential, and ends a lease that can never have one again.
func (p *Pass) draw(ctx context.Context) (waited bool, err error) {
	drawn, waited, err := p.broker.tokens.Credential(ctx, p.access.source, p.access.key)
	if err == nil {
		p.injections = drawn
	} else if failure, ok := errors.AsType[*exchangers.Error](err); ok && failure.Failure == exchangers.SubjectRejected {
		record := &audit.Record{Event: audit.Revoke, Party: &audit.Party{}, Reason: errUser.Code}
		_, _ = p.broker.revokeAndRecord(ctx, p.lease, record) // it is of no use either way
		return waited, errUser
	}
	return waited, err
}

// spend takes one request from the lease's budgets, and from its owner's.
func (p *Pass) spend(ctx context.Context) (err error) {
	if len(p.access.meters) > 0 {
		// A step that is given up halfway could have spent without our knowing.
		if p.receipt, err = p.broker.store.Spend(context.WithoutCancel(ctx), p.access.meters); err != nil {
			return err
		}
		if p.lease.Epoch != p.broker.store.Epoch() {
			return errRevoked // the store has just gone back in time, and its meters with it
		}
	}
	mandate := p.lease.Caller.Mandate
	if mandate == nil || mandate.RequestsPerHour == nil {
		return nil
	}
	err = &lease.FullError{Cap: lease.RateCap, RetryAfter: time.Hour}
	if limit := *mandate.RequestsPerHour; limit > 0 {
		p.tally = rand.Text()
		err = p.broker.store.Enroll(ctx, lease.Roll{Name: mandateRoll(mandate), Cap: limit}, p.tally, p.broker.now().Add(time.Hour))
	}
	return capped(err, "the delegation's rateLimit for this hour is reached")
}

func mandateRoll(m *lease.Mandate) string { return "mandate:" + m.ID }

// settle audits how admission ended, and only then lets the pass out.
func (p *Pass) settle(err error) (*Pass, *Refusal) {
	b := p.broker
	if err == nil {
		p.record.Party, p.record.Decision = p.access.party, "allow"
		if b.audit.Write(&p.record) == nil {
			b.passes.add(p)
			return p, nil
		}
		err = errAudit
	}
	p.refund()
	refusal := Refuse(err)
	p.record.Event, p.record.Decision, p.record.Status = audit.Refusal, refusal.Code, refusal.Status
	switch {
	case p.lease == nil:
		b.audit.NoteAnonymous(&p.record)
		return nil, refusal
	case p.access != nil:
		p.record.Party = p.access.party
	}
	p.record.Party = cmp.Or(p.record.Party, b.partyOf(p.lease.Lease, nil))
	if p.access == nil || refusal == errUsedUp {
		// It has ended, or is not allowed, or the store cannot vouch for it.
		_ = b.audit.WriteUnusable(&p.record) // it is refused either way
	} else {
		b.record(&p.record)
	}
	return nil, refusal
}
