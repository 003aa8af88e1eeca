package cmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/launch"
)

func (a *app) useCommand() *cobra.Command {
	var asked leaseFlags
	return a.withJSON(asked.register(&cobra.Command{
		Use:   "use SERVICE",
		Short: "Take a lease on a service and print its handle",
		Long: "Take a lease on a service and print its handle.\n\n" +
			"Whoever has the proxy URL can use the lease until it expires. --json adds the session token.",
		Example: "  leasegate use crm.example.com/api --identity agent-1 --scope contacts:read --ttl 5m\n" +
			"  curl \"$(leasegate use crm.example.com/api --json | jq -r .proxyBaseUrl)/contacts\"",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			client, params, err := a.prepareUse(&asked)
			if err != nil {
				return err
			}
			params.Service = args[0]
			handle, err := client.Use(command.Context(), params)
			if err != nil {
				return advise(err)
			}
			return a.print(handle, func(t *table) {
				t.row("service", handle.Service)
				t.row(addressOf(handle))
				t.row("lease", handle.Lease.ID)
				t.row("scopes", strings.Join(handle.GrantedScopes, " "))
				t.row("expires", fmt.Sprintf("%s (in %s)", handle.Lease.ExpiresAt.Format(time.RFC3339), time.Duration(handle.Lease.TTL)*time.Second))
			})
		},
	}))
}

// addressOf says where a lease is used.
func addressOf(handle crp.Handle) (label, address string) {
	if !launch.IsDatabase(handle) {
		return "proxy URL", handle.ProxyBaseURL
	}
	u, err := launch.DatabaseURL(handle, handle.Lease.ID)
	if err != nil {
		return "PostgreSQL URL", "none: " + err.Error()
	}
	return "PostgreSQL URL", u.String()
}

// prepareUse returns a client, and the request that the flags describe for a service yet to be named.
func (a *app) prepareUse(asked *leaseFlags) (*crp.Client, crp.UseParams, error) {
	params, err := asked.params()
	if err != nil {
		return nil, params, err
	}
	client, err := a.connect(&asked.connection)
	if err == nil && asked.wait {
		client.AwaitApproval = func(pending *crp.Error) {
			fmt.Fprintln(a.stderr, "leasegate: waiting for approval", printable(strings.TrimSpace(pending.Data.ApprovalID+" "+pending.Data.ApprovalURL)))
		}
	}
	return client, params, err
}
