package config

import (
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

// CheckSecrets reports, by file and line, each reference without a placeholder
// that does not resolve, or whose secret does not suit its use.
func (c *Config) CheckSecrets() error {
	problems, root := &yamldoc.Problems{File: c.source.name}, c.source.root
	for _, literal := range c.source.catalog.Literals {
		if _, err := c.resolver.Read(literal.Ref); err != nil {
			problems.Reject(literal.At, "%v", err)
		}
	}
	checkKey := func(at *yamldoc.Node, ref secret.Ref) {
		if _, err := c.readKeys(ref); err != nil && at.Given() {
			problems.Add(at, "%v", err)
		}
	}
	checkKey(root.At("master_key"), c.MasterKey)
	for i, ref := range c.OtherKeys {
		checkKey(root.At("other_keys").Item(i), ref)
	}
	for at, pair := range c.keyPairs() {
		if pair == nil || problems.Within(at) {
			continue
		}
		if _, err := pair.follow(c.Secrets)(); err != nil {
			problems.Add(at, "%v", err)
		}
	}
	for _, service := range c.Services {
		service.Credential.Check(problems)
	}
	return problems.Err()
}

// keyPairs returns every place for a certificate and its key, filled or not.
func (c *Config) keyPairs() map[*yamldoc.Node]*TLS {
	root := c.source.root
	pairs := map[*yamldoc.Node]*TLS{root.At("tls"): c.TLS}
	if c.Admin != nil {
		pairs[root.At("admin", "tls")] = c.Admin.TLS
	}
	if c.ForwardProxy != nil {
		pairs[root.At("forward_proxy", "tls")] = c.ForwardProxy.TLS
		pairs[root.At("forward_proxy", "ca_key")] = c.ForwardProxy.CA()
	}
	if c.Postgres != nil {
		pairs[root.At("postgres", "tls")] = c.Postgres.TLS
	}
	for i, service := range c.Services {
		pairs[root.At("services").Item(i).At("client_cert")] = service.ClientCert
	}
	return pairs
}
