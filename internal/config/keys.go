package config

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

// The files of this package in the data folder.
const (
	keyFileName = "master.key"
	vaultName   = "vault"
)

func (c *Config) inDataDir(name string) string { return filepath.Join(c.DataDir, name) }

// Vault returns the file that vault: references are looked up in.
func (c *Config) Vault() *vault.Vault { return c.vault }

// KeyFile returns where the master key is kept when MasterKey names none.
func (c *Config) KeyFile() vault.KeyFile { return vault.KeyFile(c.inDataDir(keyFileName)) }

// Keyring returns the master key and the other keys, as they are now. Without a
// configured master key it uses [Config.KeyFile], which it makes if need be.
func (c *Config) Keyring() (*seal.Keyring, error) {
	var keys []secret.Value
	refs := c.OtherKeys
	if c.MasterKey.IsZero() {
		var err error
		if keys, err = c.KeyFile().Keys(); err != nil {
			return nil, err
		}
	} else {
		refs = slices.Insert(slices.Clone(refs), 0, c.MasterKey)
	}
	for _, ref := range refs {
		more, err := c.readKeys(ref)
		if err != nil {
			return nil, err
		}
		keys = append(keys, more...)
	}
	return seal.NewKeyring(keys[0], keys[1:]...)
}

func (c *Config) readKeys(ref secret.Ref) ([]secret.Value, error) {
	lines, err := c.resolver.Read(ref)
	if err != nil {
		return nil, fmt.Errorf("master key %w", err)
	}
	keys, err := vault.ParseKeys(lines)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return keys, nil
}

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
