package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
)

// usageError is a mistake in how a command was called.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus ends a command that has already said all it has to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// hintedError comes with advice on what to do next.
type hintedError struct {
	error
	hint string
}

func (e hintedError) Unwrap() error { return e.error }

func withHint(err error, hint string) error { return hintedError{err, hint} }

// report prints how a command failed, and returns its exit status.
func (a *app) report(command *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	status, hint := 1, ""
	if _, ok := errors.AsType[usageError](err); ok {
		status, hint = 2, fmt.Sprintf("see `%s --help`", command.CommandPath())
	} else if hinted, ok := errors.AsType[hintedError](err); ok {
		hint = hinted.hint
	} else if refusal, ok := errors.AsType[*crp.Error](err); ok {
		hint = refusal.Data.Hint
	}
	// Messages quote a misplaced argument, and standard error often ends up in a log.
	for line := range strings.SplitSeq(audit.Redact(err.Error()), "\n") {
		fmt.Fprintln(a.stderr, "leasegate:", printable(line))
	}
	if hint != "" {
		fmt.Fprintln(a.stderr, "hint:", printable(hint))
	}
	return status
}
