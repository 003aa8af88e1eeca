package cmd

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/secret"
)

func (a *app) secretCommand() *cobra.Command {
	return group("secret", "Keep root secrets in the encrypted vault file",
		&cobra.Command{
			Use:     "set NAME",
			Short:   "Store a secret from standard input or a hidden prompt, as vault:NAME",
			Example: "  leasegate secret set crm\n  leasegate secret set signing-key < key.pem",
			Args:    oneSecretName,
			RunE:    func(_ *cobra.Command, args []string) error { return a.setSecret(secretName(args)) },
		},
		a.withJSON(&cobra.Command{
			Use:     "list",
			Short:   "List the names in the vault, never the values",
			Example: "  leasegate secret list --json",
			Args:    cobra.NoArgs,
			RunE:    func(*cobra.Command, []string) error { return a.listSecrets() },
		}),
		&cobra.Command{
			Use:     "rm NAME",
			Short:   "Remove a secret from the vault",
			Example: "  leasegate secret rm crm",
			Args:    oneSecretName,
			RunE:    func(_ *cobra.Command, args []string) error { return a.removeSecret(secretName(args)) },
		},
	)
}

// oneSecretName quotes no argument, since a second one is likely the secret.
func oneSecretName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usagef("give the secret's name and nothing else; a value comes from standard input, never from an argument")
	}
	return vault.CheckName(secretName(args))
}

// secretName also takes the name as a configuration writes it.
func secretName(args []string) string { return strings.TrimPrefix(args[0], "vault:") }

func (a *app) setSecret(name string) error {
	cfg, err := a.load()
	if err != nil {
		return err
	}
	value, err := a.readSecret(name)
	if err != nil {
		return err
	}
	if err := cfg.Vault().Set(name, value); err != nil {
		return err
	}
	_, err = fmt.Fprintln(a.stdout, "stored vault:"+name)
	return err
}

func (a *app) readSecret(name string) (secret.Value, error) {
	terminal, ok := a.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(terminal.Fd())) {
		return secrets.ReadFrom(a.stdin)
	}
	fmt.Fprintf(a.stderr, "Value of %s (one line, hidden): ", name)
	defer fmt.Fprintln(a.stderr)
	typed, err := readHidden(int(terminal.Fd()))
	if err != nil {
		return secret.Value{}, err
	}
	return secrets.ReadFrom(bytes.NewReader(typed))
}

// readHidden turns the terminal's echo back on even when it is interrupted.
func readHidden(terminal int) ([]byte, error) {
	before, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	defer signal.Stop(interrupted)

	var typed []byte
	read := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(terminal)
		read <- err
	}()
	select {
	case err := <-read:
		return typed, err
	case <-interrupted:
		_ = term.Restore(terminal, before)
		return nil, exitStatus(1)
	}
}

func (a *app) listSecrets() error {
	cfg, err := a.load()
	if err != nil {
		return err
	}
	listings, err := cfg.Vault().List()
	if err != nil {
		return err
	}
	return a.print(listings, func(t *table) {
		t.row("NAME", "UPDATED")
		for _, listing := range listings {
			t.row(listing.Name, listing.UpdatedAt.Format(time.RFC3339))
		}
	})
}

func (a *app) removeSecret(name string) error {
	cfg, err := a.load()
	if err != nil {
		return err
	}
	if err := cfg.Vault().Remove(name); err != nil {
		return err
	}
	_, err = fmt.Fprintln(a.stdout, "removed vault:"+name)
	return err
}
