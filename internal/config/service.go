package config

import (
	"crypto/x509"
	"net/url"
	"slices"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/lease"
)

// Service is one upstream and the credential that opens it.
type Service struct {
	Name           string             `yaml:"name"`
	Description    string             `yaml:"description"`
	Upstream       string             `yaml:"upstream"`
	Classification crp.Classification `yaml:"classification"`

	// MaxTTL bounds each grant or renewal, and MaxLifetime all of them together.
	MaxTTL             time.Duration    `yaml:"max_ttl"`
	MaxLifetime        time.Duration    `yaml:"max_lifetime"`
	MaxDelegationDepth int              `yaml:"max_delegation_depth"`
	Scopes             map[string]Scope `yaml:"scopes"`
	Limits             lease.Limits     `yaml:"limits"`
	RequireSession     bool             `yaml:"require_session"`
	// SubjectToken verifies users' tokens, so that a renewal may bring a fresh one.
	SubjectToken *authn.JWT `yaml:"subject_token"`
	// TransactionValue says where a request states its value, for callers whose owner caps it.
	TransactionValue *TransactionValue `yaml:"transaction_value"`
	// AnySQL acknowledges that a lease on a database can run whatever its role can.
	AnySQL bool `yaml:"any_sql"`
	// Env names the variables that `leasegate exec` sets for the service's SDK.
	Env Env `yaml:"env"`

	CAFile string `yaml:"ca_file"`
	// ClientCert is shown to an upstream that asks for one.
	ClientCert *TLS `yaml:"client_cert"`
	// EgressProxy carries calls to the upstream and to the identity provider.
	EgressProxy string `yaml:"egress_proxy"`
	// AllowPlaintext accepts an http:// upstream or provider off loopback.
	AllowPlaintext bool     `yaml:"allow_plaintext"`
	Timeouts       Timeouts `yaml:"timeouts"`
	// RewriteJSONLinks moves the upstream's URLs in JSON replies under the lease.
	RewriteJSONLinks bool `yaml:"rewrite_json_links"`
	// PassCookies relays Set-Cookie and Cookie, though a cookie can outlive the lease.
	PassCookies bool `yaml:"pass_cookies"`

	Credential *credential.Template `yaml:"credential"`

	// URL is Upstream, with no slash at the end of its path. It is nil for a connection_string.
	URL *url.URL `yaml:"-"`
	// RootCAs is nil where the system's are trusted.
	RootCAs *x509.CertPool `yaml:"-"`
	// Proxy is EgressProxy, or nil.
	Proxy *url.URL `yaml:"-"`
	// ScopeNames holds the keys of Scopes, sorted.
	ScopeNames []string `yaml:"-"`
}

// IsDatabase reports whether the service is reached over the PostgreSQL protocol.
func (s *Service) IsDatabase() bool {
	return s.URL == nil || s.URL.Scheme == "postgres" || s.URL.Scheme == "postgresql"
}

// Scope is a named part of a service.
type Scope struct {
	// Routes is what the proxy lets through. Left out, it is everything.
	Routes lease.Routes `yaml:"routes"`
	// Request is what the identity provider is asked for.
	Request []string `yaml:"request"`
}

// Timeouts bounds the waits for an upstream. A reply that has begun may take any time.
type Timeouts struct {
	Connect time.Duration `yaml:"connect"`
	Headers time.Duration `yaml:"headers"`
}

// TransactionValue locates a number in a request by exactly one of its fields.
type TransactionValue struct {
	// JSON is a path of members in the body, as in "payment.amount".
	JSON   string `yaml:"json"`
	Form   string `yaml:"form"`
	Query  string `yaml:"query"`
	Header string `yaml:"header"`
}

// Env names environment variables.
type Env struct {
	BaseURL []string `yaml:"base_url"`
	APIKey  []string `yaml:"api_key"`
}

// ProviderScopes returns what some of the service's scopes ask of its identity provider, sorted.
func (s *Service) ProviderScopes(names []string) (scopes []string) {
	for _, name := range names {
		scopes = append(scopes, s.Scopes[name].Request...)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}
