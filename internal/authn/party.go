// Package authn establishes who is calling: a consumer on the main listener, or
// an operator on the admin listener. Only verified facts leave it.
package authn

import (
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// Consumer is a class of callers, known by exactly one of Token, JWT, MTLS and Credat.
type Consumer struct {
	Name    string     `yaml:"name"`
	Token   secret.Ref `yaml:"token"`
	JWT     *JWT       `yaml:"jwt"`
	MTLS    *MTLS      `yaml:"mtls"`
	Credat  *Credat    `yaml:"credat"`
	Manages *Manages   `yaml:"manages"`

	// Managed is set when some consumer's Manages lists this one.
	Managed bool `yaml:"-"`
}

// Accepts reports whether a verified subject is among the consumer's own. A token has none.
func (c *Consumer) Accepts(subject string) bool {
	switch {
	case c.JWT != nil:
		return c.JWT.acceptsSubject(subject)
	case c.MTLS != nil:
		return c.MTLS.Subjects.Match(subject)
	case c.Credat != nil:
		return subject != ""
	}
	return subject == ""
}

// Manages bounds what a controller may do in the registry.
type Manages struct {
	Agents    lease.Patterns `yaml:"agents"`
	Consumers []string       `yaml:"consumers"`
}

// MTLS knows callers by the URI in their client certificate.
type MTLS struct {
	Subjects lease.Patterns `yaml:"subjects"`
}

// Credat knows agents by a delegation from their owner.
type Credat struct {
	Owner string `yaml:"owner"`
	// OwnerKey pins the owner's public key. Without it the owner's DID is resolved.
	OwnerKey PublicKey `yaml:"owner_key"`
	// AgentKeys pins agents' public keys, by DID.
	AgentKeys map[string]PublicKey `yaml:"agent_keys"`
	// CAFile trusts a private CA for DID documents and status lists.
	CAFile string `yaml:"ca_file"`
	// AllowPrivateAddresses lets those be fetched from private and loopback addresses.
	AllowPrivateAddresses bool `yaml:"allow_private_addresses"`
}

// PublicKey is a raw key in base64url, or a JWK as JSON.
type PublicKey string

// Role is something that an operator may do.
type Role string

// The roles of operators.
const (
	Viewer   Role = "viewer"
	Approver Role = "approver"
	Revoker  Role = "revoker"
)

// Roles lists them all.
var Roles = []Role{Viewer, Approver, Revoker}

// Operator is a person, or class of people, known by exactly one of Token and JWT.
type Operator struct {
	Name  string     `yaml:"name"`
	Token secret.Ref `yaml:"token"`
	JWT   *JWT       `yaml:"jwt"`
	Roles []Role     `yaml:"roles"`
	// ClientSecret is the console's at the JWT's issuer, where that takes no public client.
	ClientSecret secret.Ref `yaml:"client_secret"`
}
