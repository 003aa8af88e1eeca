package config

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/secret"
)

// The files of this package in the data folder.
const (
	keyFileName = "master.key"
	vaultName   = "vault"
)

func (c *Config) inDataDir(name string) string { return filepath.Join(c.DataDir, name) }

// AuditDir returns the folder of the audit log.
func (c *Config) AuditDir() string { return c.inDataDir("audit") }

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
