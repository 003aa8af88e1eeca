// Package cmd is the leasegate command line: flags, output and wiring only.
//
// It is public so that a program can add its own exchangers and still be the
// whole of leasegate. Commands exit with 0 on success, 1 on failure and 2 on
// wrong usage, and none of them prints a root secret.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/config"
)

// Main runs the command line with the given credential types, and exits.
func Main(kinds exchangers.Kinds) {
	os.Exit(Run(context.Background(), kinds, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// Run is [Main] with its surroundings given. It returns the exit status.
func Run(ctx context.Context, kinds exchangers.Kinds, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{kinds: kinds, stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !a.started {
		err = usageError{err}
	}
	return a.report(command, err)
}

// app is what every command shares.
type app struct {
	kinds          exchangers.Kinds
	stdin          io.Reader
	stdout, stderr io.Writer

	configPath string
	json       bool
	// started is set once cobra has accepted the flags and arguments.
	started bool
}

func (a *app) rootCommand() *cobra.Command {
	root := group("leasegate", "Give agents leases and proxy URLs, never secrets",
		a.explainCommand(),
		a.demoCommand(),
		a.checkCommand(),
		a.serveCommand(),
		a.useCommand(),
		a.execCommand(),
		a.mcpCommand(),
		a.agentCommand(),
		a.leaseCommand(),
		a.approvalCommand(),
		a.quarantineCommand(),
		a.conformanceCommand(),
		a.initCommand(),
		a.secretCommand(),
		a.keyCommand(),
		a.schemaCommand(),
		a.auditCommand(),
		a.versionCommand(),
	)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().StringVarP(&a.configPath, "config", "c", "leasegate.yaml", "configuration `file`")
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
		a.started = err == nil
		return err
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	// Left to itself cobra answers an unknown shell or topic with some help, and success.
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "completion":
			command.RunE = needsSubcommand
		case "help":
			command.Args = namesCommand
		}
	}
	return root
}

func namesCommand(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err == nil && len(rest) > 0 && topic.HasSubCommands() {
		return needsSubcommand(topic, rest)
	}
	return err
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2, RunE: needsSubcommand}
	parent.AddCommand(commands...)
	return parent
}

func needsSubcommand(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		fmt.Fprintln(command.ErrOrStderr(), command.UsageString())
		return exitStatus(2)
	}
	if near := command.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q; did you mean %q?", args[0], near[0])
	}
	return usagef("unknown command %q", args[0])
}

// load reads the configuration that --config names.
func (a *app) load() (*config.Config, error) {
	cfg, err := config.Load(a.configPath, a.kinds)
	if !a.hasConfig() {
		return nil, withHint(err, "write one with `leasegate init`, or name yours with --config")
	}
	return cfg, err
}

func (a *app) hasConfig() bool {
	_, err := os.Stat(a.configPath)
	return !errors.Is(err, os.ErrNotExist)
}
