package proxy

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/httpjson"
	"github.com/leasegate/leasegate/proxy/internal/scrub"
	"github.com/leasegate/leasegate/proxy/internal/upstream"
)

// statusCallerGone is nginx's name for a request whose caller did not wait.
const statusCallerGone = 499

// The proxy's own refusals. Their text is fixed, since an error's might quote a credential.
var (
	malformedRequest = refusal(http.StatusBadRequest, "malformed_request", "the method is not a token, or the URL has a space or # that is not escaped")
	leaseInPath      = refusal(http.StatusBadRequest, "lease_in_path", "the path repeats the lease's ID, which must not reach the upstream")
	tooManyOverrides = refusal(http.StatusBadRequest, "method_override", "the request names too many methods")
	lateOverride     = refusal(http.StatusBadRequest, "method_override", "a form may have a _method field only if it is at most 64 KiB and sent without Expect")
	bodyBroken       = refusal(http.StatusBadRequest, "request_broken", "the request's body ended early")
	bodyStalled      = refusal(http.StatusRequestTimeout, "request_stalled", "the request's body stopped coming")
	callerGone       = refusal(statusCallerGone, "caller_gone", "the caller closed its connection")
	leaseEnded       = refusal(http.StatusForbidden, "lease_ended", "the lease ended while the request was under way")

	unsignable      = refusal(http.StatusBadGateway, "signing_failed", "the request could not be signed with the service's credential")
	unreachable     = refusal(http.StatusBadGateway, "upstream_unreachable", "the upstream could not be reached")
	untrusted       = refusal(http.StatusBadGateway, "upstream_untrusted", "the upstream's certificate is not trusted; see the service's ca_file")
	replyBroken     = refusal(http.StatusBadGateway, "upstream_broken", "the connection to the upstream failed, or its reply was not valid")
	uninspectable   = refusal(http.StatusBadGateway, "reply_uninspectable", "the reply is in a form that cannot be checked for credentials")
	upstreamBusy    = refusal(http.StatusServiceUnavailable, "upstream_busy", upstream.ErrBusy.Error())
	upstreamTimeout = refusal(http.StatusGatewayTimeout, "upstream_timeout", upstream.ErrTimeout.Error())
)

func refusal(status int, code, detail string) *broker.Refusal {
	return &broker.Refusal{Status: status, Code: code, Detail: detail}
}

// upstreamFailure names why a request got no reply.
func upstreamFailure(err error, sent bool) *broker.Refusal {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, upstream.ErrTimeout):
		return upstreamTimeout
	case errors.Is(err, upstream.ErrBusy):
		return upstreamBusy
	case badCertificate:
		return untrusted
	case !sent:
		return unreachable
	}
	return replyBroken
}

// signingFailure names why a request could not be signed, as far as the signer lets it be shown.
func signingFailure(err error) *broker.Refusal {
	if failure, ok := errors.AsType[*exchangers.Error](err); ok {
		return refusal(unsignable.Status, unsignable.Code, unsignable.Detail+": "+failure.Error())
	}
	return unsignable
}

// replyFailure names why a reply was cut short.
func replyFailure(err error) *broker.Refusal {
	if errors.Is(err, scrub.ErrUninspectable) {
		return uninspectable
	}
	return replyBroken
}

// proxyError returns the RFC 9209 error type that is nearest to a refusal.
func proxyError(r *broker.Refusal) string {
	switch {
	case r == unreachable:
		return "destination_unavailable"
	case r == untrusted:
		return "tls_certificate_error"
	case r == replyBroken:
		return "http_response_incomplete"
	case r == uninspectable:
		return "http_response_content_coding"
	case r == upstreamBusy:
		return "connection_limit_reached"
	case r == upstreamTimeout:
		return "http_response_timeout"
	case r.Status == http.StatusForbidden:
		return "http_request_denied"
	case r.Status < http.StatusInternalServerError:
		return "http_request_error"
	}
	return "proxy_internal_error"
}

// describe sets the headers of a refusal, which mark it as the gateway's own, and returns its body.
func describe(header http.Header, r *broker.Refusal) []byte {
	header.Set("Proxy-Status", fmt.Sprintf("leasegate; error=%s; details=%q", proxyError(r), r.Code))
	if r.Claims != "" {
		claims := base64.StdEncoding.EncodeToString([]byte(r.Claims))
		header.Set("WWW-Authenticate", `Bearer error="insufficient_claims", claims="`+claims+`"`)
	}
	return httpjson.Describe(header, r)
}

func (x *exchange) refuse(r *broker.Refusal) {
	x.beginAnswer()
	body := describe(x.w.Header(), r)
	x.writeStatus(r.Status)
	_, _ = x.w.Write(body) // there is no one left to tell
	x.outcome.Failure = r.Code
}
