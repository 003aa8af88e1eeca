package proxy

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/proxy/internal/override"
	"github.com/leasegate/leasegate/proxy/internal/ranges"
	"github.com/leasegate/leasegate/proxy/internal/scrub"
	"github.com/leasegate/leasegate/proxy/internal/upstream"
)

// exchange is one request and its reply. It holds all their state, so that a
// request costs few allocations.
type exchange struct {
	handler *Handler
	caller
	to     target
	upload *upload // nil without a body

	call broker.Call
	pass *broker.Pass
	trip upstream.Trip
	// These repeat the pass, which a transport's goroutines may not consult.
	service *config.Service
	baseURL string
	place   credential.Place

	// tokens, scrubber and window belong to the latest send. The first two change
	// under caller.writing, as does outcome.Scrubbed until the reply begins.
	tokens   tokenPair
	scrubber *scrub.Set
	window   *ranges.Window

	outcome broker.Outcome
	// broken says that the reply was cut short.
	broken bool
}

// carry is the one way to an upstream.
func (h *Handler) carry(w http.ResponseWriter, r *http.Request, to target) {
	x := &exchange{handler: h, caller: caller{w: w, r: r}, to: to}
	x.upload = newUpload(&x.caller)
	defer x.finish()
	if refusal := x.admit(); refusal != nil {
		x.refuse(refusal)
		return
	}
	reply, refusal := x.send()
	if refusal == nil {
		refusal = x.relay(reply)
	}
	if refusal != nil {
		x.refuse(refusal)
	}
}

func (x *exchange) admit() (refusal *broker.Refusal) {
	b, ctx := x.handler.broker, x.Context()
	x.call = broker.Call{
		Via:         x.to.via,
		Lease:       x.to.lease,
		Method:      x.r.Method,
		Path:        x.to.path,
		Host:        x.to.host,
		Scheme:      x.to.scheme,
		QueryKeys:   x.queryKeys(),
		TraceParent: firstValue(x.r.Header, "Traceparent"),
		Request:     x,
		Abort:       x.abort,
	}
	overrides := override.InHead(x.r.Header, x.r.URL.RawQuery)
	if form, isForm := x.form(); isForm {
		// Only the holder of a lease can make the gateway wait for a body, and keep it.
		if refusal = b.Screen(ctx, &x.call); refusal != nil {
			return refusal
		}
		overrides = x.withFormOverrides(overrides, form)
	}
	x.call.Overrides = overrides
	if flaw := x.flaw(); flaw != nil {
		return b.Decline(ctx, &x.call, flaw)
	}
	if x.pass, refusal = b.Admit(ctx, &x.call); refusal == nil {
		x.service, x.baseURL, x.place = x.pass.Service(), x.pass.BaseURL(), x.pass.Credential().Place
	}
	return refusal
}

// flaw returns why no lease could allow the request, or nil.
func (x *exchange) flaw() *broker.Refusal {
	switch {
	// HTTP/2 can carry a method or a query that would end an HTTP/1.1 request line early.
	case !httpguts.ValidHeaderFieldName(x.r.Method), strings.ContainsAny(x.r.URL.RawQuery, " #"), strings.Contains(x.to.path, " "):
		return malformedRequest
	case x.to.lease.WellFormed() && strings.Contains(x.to.path, string(x.to.lease)):
		return leaseInPath
	case len(x.call.Overrides) > override.Max:
		return tooManyOverrides
	}
	return x.upload.failed()
}

// abort ends the exchange because its lease has ended.
func (x *exchange) abort() {
	x.sever()
	x.trip.Abort()
}

// send returns the upstream's final reply. It sends the request again once for
// a signer that asks, and once for a token that the upstream rejects.
func (x *exchange) send() (*http.Response, *broker.Refusal) {
	x.trip.Caller = x
	x.trip.NeedsHTTP2 = isGRPC(x.r.Header)
	x.trip.Idempotent = isIdempotent(x.r.Method) &&
		!slices.ContainsFunc(x.call.Overrides, func(method string) bool { return !isIdempotent(method) })
	x.upload.prepare(x.trip.Idempotent || x.pass.Credential().Signer != nil)

	client := x.handler.clients.of(x.pass)
	for maySignAgain, mayRetry := true, x.trip.Idempotent; ; {
		x.takeCredential()
		req, refusal := x.outbound()
		if refusal != nil {
			return nil, x.explain(refusal)
		}
		reply, err := client.Do(&x.trip, req)
		if err != nil {
			return nil, x.explain(upstreamFailure(err, x.trip.Sent()))
		}

		again := false
		if signer := x.tokens.current.Signer; signer != nil && signer.Observe(reply) {
			again, maySignAgain = maySignAgain && x.upload.replayable() && x.pass.Resend(), false
		} else if reply.StatusCode == http.StatusUnauthorized {
			challenge := strings.Join(reply.Header["Www-Authenticate"], ", ")
			again, mayRetry = x.pass.Rejected(x.Context(), challenge, mayRetry && x.upload.replayable()), false
		}
		if !again {
			return reply, nil
		}
		reply.Body.Close()
	}
}

func isIdempotent(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodDelete,
		"QUERY", "PROPFIND", "REPORT", "SEARCH":
		return true
	}
	return false
}

// takeCredential fixes the credential for the next send, and what its reply is scrubbed of.
func (x *exchange) takeCredential() {
	tokens := tokenPair{x.pass.Credential(), x.pass.Previous()}
	if sent := x.tokens.current; sent != nil && sent != tokens.current {
		tokens.previous = sent
	}
	scrubber := x.handler.scrubbers.of(tokens)
	x.writing.Lock()
	defer x.writing.Unlock()
	x.tokens, x.scrubber = tokens, scrubber
}

// explain returns the first cause of a failure, of which apparent may be only the effect.
func (x *exchange) explain(apparent *broker.Refusal) *broker.Refusal {
	if x.severed.Load() {
		if why := x.pass.EndedBy(); why != nil && why.Status == http.StatusServiceUnavailable {
			return why // the lease may be good, and the caller should try again
		}
		return leaseEnded
	}
	if failure := x.upload.failed(); failure != nil {
		return failure
	}
	if x.Context().Err() != nil {
		return callerGone
	}
	return apparent
}

// Context ends when the caller has gone.
func (x *exchange) Context() context.Context { return x.r.Context() }

func (x *exchange) finish() {
	x.trip.Abort()
	if x.pass != nil {
		x.outcome.Unsent = !x.trip.Sent()
		x.pass.Finish(x.outcome)
	}
	x.upload.close()
	// A connection that was severed under a reply cannot serve another request.
	if x.broken || x.severed.Load() && x.outcome.Failure == "" {
		panic(http.ErrAbortHandler)
	}
}
