package broker

import (
	"context"
	"time"

	"github.com/leasegate/leasegate/broker/internal/tokens"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/lease"
)

// Pass is one admitted call. It belongs to one goroutine, which must call
// [Pass.Finish] exactly once.
type Pass struct {
	broker     *Broker
	lease      *held
	access     *access
	injections *tokens.Injections
	receipt    lease.Receipt
	tally      string // its place in its owner's hourly count
	began      time.Time
	record     audit.Record

	// These belong to the broker's list of passes.
	key        lease.Key
	abort      func()
	prev, next *Pass
	endedBy    *Refusal
}

// Config returns the configuration that admitted the call.
func (p *Pass) Config() *config.Config { return p.access.config }

// Service returns the service that the call is for.
func (p *Pass) Service() *config.Service { return p.access.service }

// BaseURL returns the lease's proxyBaseUrl.
func (p *Pass) BaseURL() string { return p.access.baseURL }

// Credential returns what authorizes the call upstream.
func (p *Pass) Credential() *credential.Injection { return p.injections.Current }

// Previous returns the credential before this one, or nil. Only its Secrets are of use.
func (p *Pass) Previous() *credential.Injection { return p.injections.Previous }

// Rejected reports that the upstream refused the credential, which evicts a minted
// token from the fleet. With resend it also tries for another, and returns true if
// the call has been audited anew and may be sent again with [Pass.Credential].
func (p *Pass) Rejected(ctx context.Context, challenge string, resend bool) bool {
	source, rejected := p.access.source, p.injections
	if !p.broker.tokens.Reject(ctx, source, rejected.Current.Token, challenge) || !resend {
		return false
	}
	admitted := p.access
	_, err := p.draw(ctx)
	if err == nil && !p.Credential().Token.Equal(rejected.Current.Token) &&
		p.review(ctx, p.key) == nil && p.access.source.Same(source) && p.resend("the upstream rejected the token") {
		p.access = admitted
		return true
	}
	p.access, p.injections = admitted, rejected
	return false
}

// Resend audits a second send with the same credential, and reports whether it may go ahead.
func (p *Pass) Resend() bool { return p.resend("the upstream asked for a new signature") }

func (p *Pass) resend(reason string) bool {
	p.record.Decision, p.record.Reason, p.record.Of = "retry", reason, p.record.Seq
	return p.broker.audit.Write(&p.record) == nil
}

// Finish frees what the call holds, and audits how it ended.
func (p *Pass) Finish(o Outcome) {
	if endedBy := p.broker.passes.remove(p); endedBy != nil {
		o.Failure = endedBy.Code
	}
	if o.Unsent {
		p.refund()
	} else if p.receipt != nil {
		p.receipt.Release(context.Background())
	}
	p.record = audit.Record{
		Event: audit.Outcome, Party: p.record.Party, Of: p.record.Seq, Via: p.record.Via, TraceParent: p.record.TraceParent,
		Status: o.Status, Bytes: o.Bytes, Scrubbed: o.Scrubbed, Reason: o.Failure, Micros: time.Since(p.began).Microseconds(),
	}
	p.broker.audit.Note(&p.record)
}

func (p *Pass) refund() {
	if p.receipt != nil {
		p.receipt.Refund(context.Background())
	}
	if p.tally != "" {
		_ = p.broker.store.Strike(context.Background(), mandateRoll(p.lease.Caller.Mandate), p.tally) // or it lapses
	}
}
