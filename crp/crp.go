// Package crp is the Credential Resolution Protocol, version 0.2: its wire
// types, its error codes and a client.
//
// No type here has a field for credential material, because no CRP reply
// carries any. Fields marked "extension" are Leasegate's own.
package crp

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Version is the protocol version that this package speaks.
const Version = "0.2"

// The JSON-RPC methods.
const (
	MethodUse    = "crp/use"
	MethodList   = "crp/list"
	MethodLease  = "crp/lease"
	MethodRevoke = "crp/revoke"
)

// Compatible reports whether version is 0.2 or 0.2.x.
func Compatible(version string) bool {
	patch, ok := strings.CutPrefix(version, Version+".")
	return version == Version || ok && patch != "" && strings.Trim(patch, "0123456789") == ""
}

// Capability is the value of experimental.crp in MCP capabilities.
type Capability struct {
	Version     string   `json:"version"`
	Provider    string   `json:"provider,omitempty"`
	Features    []string `json:"features,omitempty"`
	Conformance string   `json:"conformance,omitempty"`
}

// Classification is how sensitive a service is.
type Classification string

// The classifications, from least to most sensitive.
const (
	Public       Classification = "public"
	Internal     Classification = "internal"
	Confidential Classification = "confidential"
	Restricted   Classification = "restricted"
)

// Rank orders classifications from 0 up, and is -1 for an unknown one.
func (c Classification) Rank() int {
	return slices.Index([]Classification{Public, Internal, Confidential, Restricted}, c)
}

// Self, as an identity scope, stands for the caller's own identity (extension).
const Self = "self"

// UseParams asks for a lease.
type UseParams struct {
	Service string `json:"service"`
	// Scopes left out means all that the caller may have.
	Scopes []string `json:"scopes,omitempty"`
	// TTL is in seconds. Nil leaves it to the provider.
	TTL           *int64      `json:"ttl,omitempty"`
	Delegation    *Delegation `json:"delegation,omitempty"`
	IdentityScope string      `json:"identityScope,omitempty"`
	// Context is a JSON object in the caller's own words, such as purpose and
	// traceId. It is audited and never authenticates.
	Context json.RawMessage `json:"context,omitempty"`
	// Limits narrows the lease (extension).
	Limits *Limits `json:"limits,omitempty"`
	// SubjectToken is the token of the user whom the agent acts for (extension).
	SubjectToken string `json:"subjectToken,omitempty"`
}

// Delegation derives a lease from a parent, or bounds how deep its own subtree may grow.
type Delegation struct {
	ParentLeaseID string `json:"parentLeaseId,omitempty"`
	// MaxDepth is the greatest delegationDepth allowed in the new lease's subtree.
	MaxDepth *int `json:"maxDepth,omitempty"`
}

// Limits bounds what a lease and its descendants may do together. Nil is no bound.
type Limits struct {
	Uses          *int64   `json:"uses,omitempty"`
	RatePerMinute *int64   `json:"ratePerMinute,omitempty"`
	Concurrency   *int64   `json:"concurrency,omitempty"`
	Routes        []string `json:"routes,omitzero"`
}

// Lease describes a granted lease. Its ID is a bearer capability.
type Lease struct {
	ID              string    `json:"id"`
	ExpiresAt       time.Time `json:"expiresAt"`
	TTL             int64     `json:"ttl"`
	Renewable       bool      `json:"renewable"`
	DelegationDepth int       `json:"delegationDepth"`
}

// Handle is the result of crp/use.
type Handle struct {
	Lease                Lease      `json:"lease"`
	ProxyBaseURL         string     `json:"proxyBaseUrl"`
	Service              string     `json:"service"`
	GrantedScopes        []string   `json:"grantedScopes"`
	CredentialDescriptor Descriptor `json:"credentialDescriptor"`
	// SessionToken may renew, release and delegate from this lease alone (extension).
	SessionToken string `json:"sessionToken,omitempty"`
	// Env names the variables in which the service's SDK looks for its base URL
	// and key (extension).
	Env *Env `json:"env,omitempty"`
	// ForwardProxyURL, for an HTTP service, and PostgresURL, for a database, are
	// listeners that take the lease's ID as a password (extensions).
	ForwardProxyURL string `json:"forwardProxyUrl,omitempty"`
	PostgresURL     string `json:"postgresUrl,omitempty"`
}

const (
	// ProxyCAPath is where a provider serves the CA of its forward proxy, in PEM (extension).
	ProxyCAPath = "/api/v1/proxy/ca.crt"
	// MaxProxyLeases is how many lease IDs, joined by commas, one proxy password may hold (extension).
	MaxProxyLeases = 16
)

// Env names the environment variables that an SDK reads.
type Env struct {
	BaseURL []string `json:"baseUrl,omitempty"`
	APIKey  []string `json:"apiKey,omitempty"`
}

// Descriptor says what kind of credential stands behind a lease.
type Descriptor struct {
	Type           string         `json:"type"`
	Brokered       bool           `json:"brokered"`
	AutoRefresh    bool           `json:"autoRefresh"`
	Classification Classification `json:"classification"`
}

// ListParams asks for a page of the services that the caller may use.
type ListParams struct {
	Filter ListFilter `json:"filter,omitzero"`
	Cursor string     `json:"cursor,omitempty"`
	Limit  *int       `json:"limit,omitempty"`
}

// ListFilter narrows crp/list. An empty field matches everything.
type ListFilter struct {
	ServicePrefix  string `json:"servicePrefix,omitempty"`
	CredentialType string `json:"credentialType,omitempty"`
}

// ListResult is a page of services. Cursor is empty on the last one.
type ListResult struct {
	Services []Service `json:"services"`
	Cursor   string    `json:"cursor,omitempty"`
}

// Service describes something that can be leased.
type Service struct {
	Service         string         `json:"service"`
	CredentialTypes []string       `json:"credentialTypes"`
	AvailableScopes []string       `json:"availableScopes"`
	MaxTTL          int64          `json:"maxTtl"`
	Description     string         `json:"description"`
	Classification  Classification `json:"classification"`
}

// Action is what crp/lease does.
type Action string

// The actions of crp/lease.
const (
	Renew   Action = "renew"
	Release Action = "release"
)

// LeaseParams renews or releases a lease.
type LeaseParams struct {
	Action  Action `json:"action"`
	LeaseID string `json:"leaseId"`
	TTL     *int64 `json:"ttl,omitempty"`
	// SubjectToken replaces the lease's with a fresh one for the same user (extension).
	SubjectToken string `json:"subjectToken,omitempty"`
}

// LeaseResult holds Lease and ProxyBaseURL after a renewal, and the other two
// fields after a release.
type LeaseResult struct {
	Lease        *Lease `json:"lease,omitempty"`
	ProxyBaseURL string `json:"proxyBaseUrl,omitempty"`
	Released     bool   `json:"released,omitempty"`
	LeaseID      string `json:"leaseId,omitempty"`
}

// Reason is why a lease is revoked.
type Reason string

// The reasons for a revocation.
const (
	CredentialCompromised Reason = "credential_compromised"
	PolicyViolation       Reason = "policy_violation"
	ManualRevocation      Reason = "manual_revocation"
	Rotation              Reason = "rotation"
)

// RevokeParams revokes a lease and its descendants.
type RevokeParams struct {
	LeaseID string `json:"leaseId"`
	Reason  Reason `json:"reason,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// RevokeResult confirms a revocation.
type RevokeResult struct {
	Revoked   bool      `json:"revoked"`
	LeaseID   string    `json:"leaseId"`
	RevokedAt time.Time `json:"revokedAt"`
	// AffectedLeases holds the lease itself and all its descendants.
	AffectedLeases []string `json:"affectedLeases"`
}
