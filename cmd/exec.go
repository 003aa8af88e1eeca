package cmd

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/harden"
	"github.com/leasegate/leasegate/internal/launch"
)

func (a *app) execCommand() *cobra.Command {
	var (
		asked   leaseFlags
		proxied bool
	)
	command := asked.register(&cobra.Command{
		Use:   "exec [--proxy] SERVICE... [flags] -- COMMAND [ARG...]",
		Short: "Run a command with a lease in its environment",
		Long: "Run a command with a lease in its environment, renew the lease while it runs, and release it at the end.\n\n" +
			"The command gets LEASEGATE_BASE_URL, LEASEGATE_SESSION_TOKEN and LEASEGATE_LEASE_ID, and the same in the\n" +
			"variables that the service's `env` names for its SDK. It does not get the caller's token, nor any variable\n" +
			"that the configuration refers to as a secret. Signals go to it, and its exit status is passed on.\n\n" +
			"For a database it also gets PGHOST, PGPASSWORD and their like, and DATABASE_URL. With --proxy it gets\n" +
			"HTTPS_PROXY and the CA variables that common tools read, and reaches each SERVICE at its usual URL.",
		Example: "  leasegate exec anthropic.com/api -- python agent.py\n" +
			"  leasegate exec --proxy github.com/api github.com/git -- ./release.sh\n" +
			"  leasegate exec reports-db -- psql\n" +
			"  leasegate exec crm.example.com/api --identity agent-1 -- sh -c 'curl \"$LEASEGATE_BASE_URL/contacts\"'",
		RunE: func(command *cobra.Command, args []string) error {
			dash := command.ArgsLenAtDash()
			if dash < 1 || dash > 1 && !proxied || dash > crp.MaxProxyLeases || len(args) == dash {
				return usagef("give one service, or with --proxy up to %d, then -- and the command to run", crp.MaxProxyLeases)
			}
			return a.execute(command.Context(), &asked, launch.Job{Services: args[:dash], Proxied: proxied}, args[dash:])
		},
	})
	command.Flags().BoolVar(&proxied, "proxy", false, "send the command's HTTP and HTTPS through the gateway's forward proxy")
	return command
}

func (a *app) execute(ctx context.Context, asked *leaseFlags, job launch.Job, argv []string) (err error) {
	// The variables that the child is denied would otherwise be its to read in /proc.
	if err := harden.Parent(); err != nil {
		return err
	}
	child := exec.CommandContext(ctx, argv[0], argv[1:]...)
	if child.Err != nil {
		return child.Err
	}
	child.Stdin, child.Stdout, child.Stderr = a.stdin, a.stdout, a.stderr
	if child.Env, err = launch.Inherit(a.configPath, tokenVariable, tokenFileVariable, adminTokenVariable, "LEASEGATE_MASTER_KEY"); err != nil {
		return err
	}
	if job.Gateway, job.Params, err = a.prepareUse(asked); err != nil {
		return err
	}
	job.GatewayCAFile = asked.connection.caFile
	job.Warn = func(err error) { fmt.Fprintln(a.stderr, "leasegate:", printable(err.Error())) }

	switch status, err := job.Run(ctx, child); {
	case errors.Is(err, launch.ErrTwoDatabases), errors.Is(err, launch.ErrNothingToProxy):
		return usageError{err}
	case errors.Is(err, launch.ErrNoPostgres):
		return withHint(err, "add postgres: {listen: ADDR} to its configuration")
	case errors.Is(err, launch.ErrNoForwardProxy):
		return withHint(err, "add forward_proxy: {listen: ADDR} to its configuration")
	case status != 0:
		return exitStatus(status)
	default:
		return advise(err)
	}
}
