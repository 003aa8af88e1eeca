package authn

import (
	"github.com/leasegate/leasegate/lease"
)

// JWT knows callers by a token from one issuer.
type JWT struct {
	Issuer   string `yaml:"issuer"`
	Audience string `yaml:"audience"`
	// Subjects limits the sub claim. Left out, any is accepted.
	Subjects lease.Patterns `yaml:"subjects"`
	// JWKSURL or JWKSFile holds the keys. Without either they are discovered.
	JWKSURL  string `yaml:"jwks_url"`
	JWKSFile string `yaml:"jwks_file"`
	CAFile   string `yaml:"ca_file"`
}
