package cmd

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/seal"
)

func (a *app) keyCommand() *cobra.Command {
	return group("key", "Make and rotate master keys",
		&cobra.Command{
			Use:     "generate",
			Short:   "Print a new master key",
			Example: "  export LEASEGATE_MASTER_KEY=$(leasegate key generate)",
			Args:    cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error {
				_, err := fmt.Fprintln(a.stdout, seal.GenerateKey().Reveal())
				return err
			},
		},
		a.withJSON(&cobra.Command{
			Use:   "rotate",
			Short: "Seal the vault and the audit keys with a new master key",
			Long: `Seal the vault and the audit keys with a new master key.

Where the gateway generated its own key, this makes the new one, and keeps the
old ones for opening. Where master_key is configured, first make it the new key
and list the old one under other_keys. It is safe to repeat, and while a gateway runs.`,
			Example: "  leasegate key rotate",
			Args:    cobra.NoArgs,
			RunE:    func(*cobra.Command, []string) error { return a.rotateKey() },
		}),
	)
}

// rotation is what `key rotate` did.
type rotation struct {
	KeyID     string `json:"keyId"`
	Generated bool   `json:"generated"`
	Secrets   int    `json:"secrets"`
}

// rotateKey saves a new key before it seals anything with it, so a crash at any
// point leaves all files readable.
func (a *app) rotateKey() error {
	cfg, err := a.load()
	if err != nil {
		return err
	}
	done := rotation{Generated: cfg.MasterKey.IsZero()}
	if done.Generated {
		if err := cfg.KeyFile().Rotate(); err != nil {
			return err
		}
	}
	keyring, err := cfg.Keyring()
	if err != nil {
		return err
	}
	done.KeyID = keyring.KeyID()
	if done.Secrets, err = cfg.Vault().Reseal(); errors.Is(err, seal.ErrUnknownKey) {
		return withHint(err, "list the key that sealed it under other_keys, and run this again")
	} else if err != nil {
		return err
	}
	if err := audit.Rewrap(cfg.AuditDir(), keyring); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("sealing the audit keys: %w", err)
	}
	return a.print(done, func(t *table) {
		t.row("master key", done.KeyID)
		t.row("secrets sealed", strconv.Itoa(done.Secrets))
		switch {
		case done.Generated:
			t.row("next", "back up "+string(cfg.KeyFile())+", and restart the gateway for it to seal with the new key")
		case keyring.Rotating():
			t.row("next", "remove the old key from other_keys once every replica has sealed its records again")
		default:
			t.row("next", "to change keys, make master_key a new one, list this one under other_keys, and run this again")
		}
	})
}
