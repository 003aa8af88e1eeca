package cmd

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/secret"
)

const (
	adminURLVariable   = "LEASEGATE_ADMIN_URL"
	adminTokenVariable = "LEASEGATE_ADMIN_TOKEN"
)

// operatorCommand is a command that calls the operator API.
type operatorCommand struct {
	*cobra.Command
	call func(ctx context.Context, client *admin.Client, args []string) error
	// missing is the hint for when the thing named is not there.
	missing string
}

func (a *app) operatorGroup(name, short string, commands ...operatorCommand) *cobra.Command {
	var listener connection
	parent := listener.register(group(name, short))
	parent.PersistentFlags().Lookup("url").Usage = "the admin listener's `URL` (default $" + adminURLVariable + ", else from the configuration)"
	for _, c := range commands {
		c.RunE = func(command *cobra.Command, args []string) error {
			client, err := a.connectAdmin(&listener)
			if err != nil {
				return err
			}
			return adviseOperator(c.call(command.Context(), client, args), c.missing)
		}
		parent.AddCommand(a.withJSON(c.Command))
	}
	return parent
}

// connectAdmin reads the configuration only for what the flags and the environment leave open.
func (a *app) connectAdmin(c *connection) (*admin.Client, error) {
	address, token := cmp.Or(c.url, os.Getenv(adminURLVariable)), os.Getenv(adminTokenVariable)
	var listener *config.TLS
	if (address == "" || token == "") && a.hasConfig() {
		cfg, err := a.load()
		if err != nil {
			return nil, withHint(err, "with "+adminURLVariable+" and "+adminTokenVariable+" set, this command needs no configuration")
		}
		if cfg.Admin != nil {
			address, token, listener = cmp.Or(address, cfg.Admin.PublicURL), cmp.Or(token, soleOperatorToken(cfg)), cfg.Admin.TLS
		}
	}
	address = cmp.Or(address, os.Getenv(urlVariable))
	switch {
	case address == "":
		return nil, withHint(errors.New("no admin listener to call"), "give --url, set "+adminURLVariable+", or name with --config a configuration that has `admin`")
	case token == "":
		return nil, withHint(errors.New("no operator token"), "set "+adminTokenVariable)
	}
	if err := checkGatewayURL(address); err != nil {
		return nil, err
	}
	client, err := c.httpClient(listener)
	if err != nil {
		return nil, err
	}
	return &admin.Client{URL: address, Token: secret.New(token), HTTP: *client}, nil
}

// soleOperatorToken is empty unless the configuration leaves no doubt whose name goes in the audit log.
func soleOperatorToken(cfg *config.Config) string {
	var refs []secret.Ref
	for _, operator := range cfg.Admin.Operators {
		if !operator.Token.IsZero() {
			refs = append(refs, operator.Token)
		}
	}
	if len(refs) != 1 {
		return ""
	}
	token, _ := cfg.Secrets.Resolve(refs[0]) // one that is not to be had here is none
	return token.Reveal()
}

func adviseOperator(err error, missing string) error {
	refusal, refused := errors.AsType[*broker.Refusal](err)
	if !refused {
		return advise(err)
	}
	err = errors.New(refusal.Detail)
	switch {
	case refusal.Code == "":
		return withHint(err, "is that the admin listener? Name it with --url or "+adminURLVariable)
	case refusal.Status == http.StatusUnauthorized:
		return withHint(err, "the gateway knows no operator by this token; check "+adminTokenVariable)
	case refusal.Status == http.StatusForbidden:
		return withHint(err, "roles are set under admin.operators in the gateway's configuration")
	case refusal.Status == http.StatusNotFound:
		return withHint(err, missing)
	}
	return err
}
