package oauth

import (
	"golang.org/x/oauth2"

	"github.com/leasegate/leasegate/exchangers"
)

const useNonce = "use_dpop_nonce"

// hints lists the error codes that may be shown. Any other could be an echo of a secret.
var hints = map[string]string{
	"invalid_client":          "check client_id, the client's secret or key, and auth_style",
	"invalid_client_id":       "the provider does not know this client",
	"unauthorized_client":     "allow this grant type for the client at the provider",
	"unsupported_grant_type":  "turn this grant type on at the provider",
	"unsupported_token_type":  "check subject_token_type and requested_token_type",
	"invalid_grant":           "check the assertion's key, issuer, subject and audience, and the gateway's clock",
	"invalid_request":         "the provider misses a field or rejects one; its own log says which",
	"invalid_token":           "the provider does not accept a token that it was sent",
	"invalid_scope":           "check scopes, and that the client is granted them",
	"insufficient_scope":      "check scopes, and that the client is granted them",
	"invalid_target":          "check audience and resource",
	"invalid_resource":        "check audience and resource",
	"access_denied":           "the provider's policy refuses this client, user or audience",
	"consent_required":        "the user or an administrator must consent",
	"interaction_required":    "the user must sign in again",
	"login_required":          "the user must sign in again",
	"invalid_dpop_proof":      "check dpop, that token_url is the provider's own name for it, and the gateway's clock",
	useNonce:                  "the provider wants a DPoP proof with a nonce that it accepts",
	"slow_down":               "the provider is throttling requests",
	"server_error":            "",
	"temporarily_unavailable": "",
}

// explain classifies a refusal. Where the status says that the provider is in
// trouble its error code is not believed, lest an outage end users' leases.
func explain(refusal *oauth2.RetrieveError, g Grant) *exchangers.Error {
	failure := exchangers.Refused(refusal.Response)
	code := refusal.ErrorCode
	hint, known := hints[code]
	if known {
		failure.Problem += " " + code
	} else if code != "" {
		failure.Problem += " with an unregistered error code"
	}
	if failure.Failure != exchangers.Permanent {
		return failure
	}
	if known {
		failure.Hint = hint
	}
	switch {
	case code == "slow_down":
		failure.Failure = exchangers.Throttled
	case code == "server_error", code == "temporarily_unavailable", code == useNonce:
		failure.Failure = exchangers.Passing
	case !g.ForUser:
	case code == "interaction_required", code == "login_required", code == "consent_required":
		failure.Failure = exchangers.InteractionRequired
	case code == "invalid_grant", code == "invalid_token":
		failure.Failure, failure.Hint = exchangers.SubjectRejected, subjectHint
	case code == "invalid_request" && g.Type == TokenExchange: // RFC 8693's word for a bad subject token
		failure.Failure, failure.Hint = exchangers.SubjectRejected, subjectHint+"; if it is good, check the token types and the actor token"
	}
	if g.Refine != nil {
		g.Refine(failure, refusal.Body)
	}
	return failure
}

const subjectHint = "the subjectToken has expired, was revoked, or is not meant for this client"
