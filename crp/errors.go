package crp

import "fmt"

// Code is a JSON-RPC error code. It is an error itself, so that
// errors.Is(err, crp.PolicyDenied) tests an [Error].
type Code int

// The codes of CRP, and the two of JSON-RPC that its methods return.
const (
	InvalidParams           Code = -32602
	InternalError           Code = -32603
	VersionMismatch         Code = -33001
	ServiceNotFound         Code = -33002
	PolicyDenied            Code = -33003
	LeaseNotFound           Code = -33004
	LeaseExpired            Code = -33005
	LeaseNotRenewable       Code = -33006
	CredentialUnavailable   Code = -33007
	RateLimited             Code = -33008
	ScopeUnavailable        Code = -33009
	ProviderError           Code = -33010
	FeatureNotSupported     Code = -33011
	RevocationFailed        Code = -33012
	DelegationDepthExceeded Code = -33013
	BrokerFailure           Code = -33014
	RequireApproval         Code = -33020
	Quarantine              Code = -33021
)

var codeNames = map[Code]string{
	InvalidParams:           "invalid_params",
	InternalError:           "internal_error",
	VersionMismatch:         "version_mismatch",
	ServiceNotFound:         "service_not_found",
	PolicyDenied:            "policy_denied",
	LeaseNotFound:           "lease_not_found",
	LeaseExpired:            "lease_expired",
	LeaseNotRenewable:       "lease_not_renewable",
	CredentialUnavailable:   "credential_unavailable",
	RateLimited:             "rate_limited",
	ScopeUnavailable:        "scope_unavailable",
	ProviderError:           "provider_error",
	FeatureNotSupported:     "feature_not_supported",
	RevocationFailed:        "revocation_failed",
	DelegationDepthExceeded: "delegation_depth_exceeded",
	BrokerFailure:           "broker_failure",
	RequireApproval:         "require_approval",
	Quarantine:              "quarantine",
}

// Name returns the code's name, such as "policy_denied".
func (c Code) Name() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return fmt.Sprintf("error_%d", int(c))
}

func (c Code) Error() string { return c.Name() }

// Error is a JSON-RPC error object from a CRP provider.
type Error struct {
	Code    Code      `json:"code"`
	Message string    `json:"message"`
	Data    ErrorData `json:"data"`
	// Status is the HTTP status with which a [Client] received the error. For a
	// refusal outside JSON-RPC, such as a 401, Code may be zero.
	Status int `json:"-"`
}

// ErrorData holds what a program needs to act on an [Error].
type ErrorData struct {
	Name string `json:"name"`
	// Field is the parameter at fault, with InvalidParams.
	Field string `json:"field,omitempty"`
	// Hint says what usually mends the failure.
	Hint string `json:"hint,omitempty"`
	// RetryAfter is the seconds to wait before asking again.
	RetryAfter  int64  `json:"retryAfter,omitempty"`
	ApprovalID  string `json:"approvalId,omitempty"`
	ApprovalURL string `json:"approvalUrl,omitempty"`
	// Claims is a challenge from the identity provider that only the user's own client can answer.
	Claims string `json:"claims,omitempty"`
	// SupportedVersions comes with VersionMismatch.
	SupportedVersions []string `json:"supportedVersions,omitempty"`
}

// NewError returns an Error whose data names its code.
func NewError(code Code, message string) *Error {
	return &Error{Code: code, Message: message, Data: ErrorData{Name: code.Name()}}
}

// InvalidField returns an InvalidParams error that names the field.
func InvalidField(field, problem string) *Error {
	err := NewError(InvalidParams, field+": "+problem)
	err.Data.Field = field
	return err
}

func (e *Error) Error() string {
	if e.Code == 0 {
		return fmt.Sprintf("%s (HTTP %d)", e.Message, e.Status)
	}
	return fmt.Sprintf("%s (%s, %d)", e.Message, e.Code.Name(), int(e.Code))
}

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }
