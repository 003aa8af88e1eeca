package credat

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Code is the reason for a refusal, as clients see it.
type Code string

// The codes of Credat. Unavailable is this package's own.
const (
	NotAuthenticated    Code = "NOT_AUTHENTICATED"
	SessionExpired      Code = "SESSION_EXPIRED"
	SessionMismatch     Code = "SESSION_MISMATCH"
	ChallengeNotFound   Code = "CHALLENGE_NOT_FOUND"
	InsufficientScopes  Code = "INSUFFICIENT_SCOPES"
	ConstraintViolation Code = "CONSTRAINT_VIOLATION"
	ConfigurationError  Code = "CONFIGURATION_ERROR"
	InvalidRequest      Code = "INVALID_REQUEST"
	Unavailable         Code = "UNAVAILABLE"

	HandshakeVerificationFailed Code = "HANDSHAKE_VERIFICATION_FAILED"
	CredentialInvalidFormat     Code = "CREDENTIAL_INVALID_FORMAT"
	DelegationInvalid           Code = "DELEGATION_INVALID"
	DelegationSignatureInvalid  Code = "DELEGATION_SIGNATURE_INVALID"
	DelegationScopeInvalid      Code = "DELEGATION_SCOPE_INVALID"
	DelegationNotYetValid       Code = "DELEGATION_NOT_YET_VALID"
	DelegationExpired           Code = "DELEGATION_EXPIRED"
	DelegationRevoked           Code = "DELEGATION_REVOKED"
)

// Error is a refusal. Every error about a login or a delegation is one.
type Error struct {
	Code Code
	// Message is for the caller, and repeats nothing that was not verified.
	Message string
	// Cause is for the operator, and is never sent. It is set when no verdict could
	// be reached, because the store, a DID document or a status list failed.
	Cause error
}

func refuse(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func storeFailed(cause error) *Error {
	return &Error{Code: Unavailable, Message: "logins cannot be kept or read just now; try again", Cause: cause}
}

// refusal finds the Error in err.
func refusal(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return storeFailed(err)
}

func (e *Error) Error() string {
	if e.Cause != nil {
		return fmt.Sprintf("%s: %s: %v", e.Code, e.Message, e.Cause)
	}
	return fmt.Sprintf("%s: %s", e.Code, e.Message)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// MarshalJSON encodes the error as Credat's clients expect it.
func (e *Error) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Error   string   `json:"error"`
		Code    Code     `json:"code"`
		Details []string `json:"details"`
	}{e.Message, e.Code, []string{string(e.Code) + ": " + e.Message}})
}
