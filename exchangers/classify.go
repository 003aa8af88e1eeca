package exchangers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"
)

// maxPause keeps one confused reply from shutting a credential off for days.
const maxPause = time.Hour

// Unreachable describes an error from sending a request or reading its reply.
// It uses none of the error's text, which can quote a URL or the provider's bytes.
func Unreachable(err error) *Error {
	var (
		tooLong *http.MaxBytesError
		lookup  *net.DNSError
		trust   *tls.CertificateVerificationError
		network net.Error
		op      *net.OpError
	)
	switch {
	case errors.As(err, &tooLong):
		return &Error{Problem: "the provider's reply is longer than 1 MiB", Hint: checkAddress}
	case errors.Is(err, context.Canceled):
		return &Error{Problem: "the call to the provider was canceled"}
	case errors.As(err, &lookup):
		return &Error{Problem: "the provider's host name does not resolve", Hint: checkAddress}
	case errors.As(err, &network) && network.Timeout(), errors.Is(err, context.DeadlineExceeded):
		return &Error{Problem: "the provider did not answer in time"}
	case errors.Is(err, syscall.ECONNREFUSED):
		return &Error{Problem: "the provider refused the connection", Hint: checkAddress}
	case errors.As(err, &trust):
		return &Error{Failure: Permanent, Problem: "the provider's TLS certificate is not trusted",
			Hint: "check its name and dates; for a private CA, set ca_file on the credential"}
	case errors.As(err, &op) && op.Op == "remote error":
		return &Error{Problem: "the provider broke off the TLS handshake", Hint: "it may need a client certificate, or a different one"}
	}
	return &Error{Problem: "the connection to the provider failed"}
}

const checkAddress = "check the provider's address in the credential"

// Unreadable describes a reply that claims success and holds no token.
func Unreadable() *Error {
	return &Error{Problem: "the provider's reply holds no readable token", Hint: checkAddress}
}

// Refused describes an unsuccessful reply by its status and headers. It does not
// touch the body.
func Refused(response *http.Response) *Error {
	status := response.StatusCode
	failure := &Error{Failure: Permanent, Status: status, Problem: fmt.Sprintf("the provider answered %d", status)}
	pause := pauseAskedFor(response.Header, time.Now())
	switch {
	case status == http.StatusTooManyRequests, status == http.StatusForbidden && pause > 0:
		failure.Failure, failure.RetryAfter = Throttled, pause
		failure.Hint = "the provider is throttling requests"
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusTooEarly:
		failure.Failure, failure.RetryAfter = Passing, pause
	case status/100 == 3:
		failure.Hint = "a redirect is never followed with a secret; configure the final address"
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		failure.Hint = checkAddress
	}
	return failure
}

// pauseAskedFor reads Retry-After, or else the reset time of a spent rate limit.
func pauseAskedFor(header http.Header, now time.Time) time.Duration {
	var pause time.Duration
	retryAfter := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(retryAfter, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		pause = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(retryAfter); err == nil {
		pause = at.Sub(now)
	} else if reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); err == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		pause = max(time.Unix(reset, 0).Sub(now), time.Second)
	}
	return min(max(pause, 0), maxPause)
}
