package cmd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/harden"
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
			return a.execute(command.Context(), &asked, args[:dash], args[dash:], proxied)
		},
	})
	command.Flags().BoolVar(&proxied, "proxy", false, "send the command's HTTP and HTTPS through the gateway's forward proxy")
	return command
}

// execute runs argv with a lease on each service.
func (a *app) execute(ctx context.Context, asked *leaseFlags, services, argv []string, proxied bool) error {
	// The variables that the child is denied would otherwise be its to read in /proc.
	if err := harden.Parent(); err != nil {
		return err
	}
	child := exec.CommandContext(ctx, argv[0], argv[1:]...)
	if child.Err != nil {
		return child.Err
	}
	inherited, err := a.environmentWithoutSecrets()
	if err != nil {
		return err
	}
	client, params, err := a.prepareUse(asked)
	if err != nil {
		return err
	}
	var handles []crp.Handle
	for _, params.Service = range services {
		held, err := client.Hold(ctx, params)
		if err != nil {
			return advise(err)
		}
		defer a.watchLease(held)()
		handles = append(handles, held.Handle)
	}
	env := &environment{variables: inherited, gateway: client, gatewayCAFile: asked.connection.caFile}
	defer env.removeFiles()
	env.addHandles(handles)
	if err := env.addDatabase(handles); err != nil {
		return err
	}
	if proxied {
		if err := env.addProxy(ctx, handles); err != nil {
			return err
		}
	}
	child.Env = env.variables
	return a.runChild(child)
}

// watchLease warns if the lease ends early, and returns the function that releases it.
// The command runs on without it, so that it can wind up in its own way.
func (a *app) watchLease(held *crp.Held) (release func()) {
	warn := func(err error) {
		fmt.Fprintln(a.stderr, "leasegate:", printable(held.Handle.Service+": "+err.Error()))
	}
	finished, released := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(released)
		select {
		case <-held.Done():
			warn(held.Err())
		case <-finished:
		}
		if err := held.Close(); err != nil {
			warn(fmt.Errorf("the lease is left to expire, as releasing it failed: %w", err))
		}
	}()
	return func() {
		close(finished)
		<-released
	}
}

// runChild stands in for the child: it passes signals down, and the exit status up.
func (a *app) runChild(child *exec.Cmd) error {
	child.Stdin, child.Stdout, child.Stderr = a.stdin, a.stdout, a.stderr
	signals := make(chan os.Signal, len(relayedSignals))
	for _, relayed := range relayedSignals {
		// Catching an ignored signal would undo nohup for the child.
		if !signal.Ignored(relayed) {
			signal.Notify(signals, relayed)
		}
	}
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return err
	}
	exited := make(chan error)
	go func() { exited <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			if !sentByTerminal(received, a.stdin) {
				_ = child.Process.Signal(received) // fails only once the child has exited
			}
		case err := <-exited:
			if child.ProcessState == nil || child.ProcessState.Success() {
				return err
			}
			return statusOf(child.ProcessState)
		}
	}
}

// statusOf reports death by a signal as a shell does.
func statusOf(state *os.ProcessState) exitStatus {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(state.ExitCode())
}
