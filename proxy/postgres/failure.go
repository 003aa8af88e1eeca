package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasegate/leasegate/broker"
)

// The SQLSTATEs that the gateway sends or looks for.
const (
	stateUnableToConnect    = "08001"
	stateRejected           = "08004"
	stateConnectionFailure  = "08006"
	stateProtocolViolation  = "08P01"
	stateNotSupported       = "0A000"
	stateNotAuthorized      = "28000"
	stateInvalidPassword    = "28P01"
	stateTooManyConnections = "53300"
	stateAdminShutdown      = "57P01"
	stateCannotConnectNow   = "57P03"
)

// failure is why a connection ends. Its code is stable, and goes in the audit log.
type failure struct{ state, code, detail string }

// The texts are fixed, since an upstream's might quote a credential.
var (
	malformed       = &failure{stateProtocolViolation, "malformed_handshake", "the handshake is malformed or too large"}
	loginTimeout    = &failure{stateProtocolViolation, "login_timeout", "the client took too long to log in"}
	unknownProtocol = &failure{stateNotSupported, "unsupported_protocol", "only version 3 of the protocol is spoken"}
	tlsRequired     = &failure{stateNotAuthorized, "tls_required", "this gateway takes a lease only over TLS"}
	leaseEnded      = &failure{stateAdminShutdown, "lease_ended", "the lease has ended, or can no longer be confirmed"}
	shuttingDown    = &failure{stateAdminShutdown, "shutdown", "the gateway is shutting down; connect again"}

	unusable    = &failure{stateUnableToConnect, "credential_unavailable", "the service's connection settings are not valid; see the gateway's log"}
	unreachable = &failure{stateUnableToConnect, "upstream_unreachable", "the database could not be reached safely; see the gateway's log"}
	untrusted   = &failure{stateUnableToConnect, "upstream_untrusted", "the database's certificate is not trusted; see the service's ca_file"}
	broken      = &failure{stateConnectionFailure, "upstream_broken", "the connection to the database failed"}
)

func (f *failure) message() *pgproto3.ErrorResponse {
	return &pgproto3.ErrorResponse{
		Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: f.state,
		Message: fmt.Sprintf("leasegate: %s (%s)", f.detail, f.code),
	}
}

func refused(r *broker.Refusal) *failure {
	state := stateUnableToConnect
	switch r.Status {
	case http.StatusUnauthorized, http.StatusForbidden:
		state = stateNotAuthorized
	case http.StatusTooManyRequests:
		state = stateTooManyConnections
	case http.StatusServiceUnavailable:
		state = stateCannotConnectNow
	}
	return &failure{state, r.Code, r.Detail}
}

func parameterRefused(name string) *failure {
	return &failure{stateNotSupported, "parameter_not_allowed", fmt.Sprintf("the startup parameter %.64q is not allowed", name)}
}

var sqlState = regexp.MustCompile(`^[0-9A-Z]{5}$`)

// loginFailure names why there is no session, and says whether the database had a part in it.
func loginFailure(err error) (f *failure, reached bool) {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		detail := "the database refused the gateway's login with SQLSTATE " + sqlState.FindString(answer.Code) + "; see the gateway's log"
		return &failure{stateRejected, "upstream_refused", detail}, true
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted, false
	}
	if errors.Is(err, errSettings) {
		return unusable, false
	}
	return unreachable, false
}

// isRejection reports whether the database turned down the credential itself.
func isRejection(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (answer.Code == stateInvalidPassword || answer.Code == stateNotAuthorized)
}
