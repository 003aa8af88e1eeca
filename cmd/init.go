package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/starter"
)

const nextSteps = `
Next:
  leasegate check%[1]s
  leasegate serve%[1]s
and in another terminal:
  leasegate use sample%[1]s
  leasegate exec sample%[1]s -- sh -c 'curl $LEASEGATE_BASE_URL/healthz'
`

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init",
		Short:   "Write a starter configuration that works as it is",
		Example: "  leasegate init\n  leasegate init --config /etc/leasegate/leasegate.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			err := starter.Write(a.configPath, func(path string, kept bool) {
				verb := "wrote"
				if kept {
					verb = "kept "
				}
				fmt.Fprintln(a.stdout, verb, printable(path))
			})
			if errors.Is(err, starter.ErrExists) {
				return withHint(err, "name another file with --config")
			} else if err != nil {
				return err
			}
			flag := ""
			if command.Flags().Changed("config") {
				flag = " --config '" + strings.ReplaceAll(a.configPath, "'", `'\''`) + "'"
			}
			_, err = fmt.Fprintf(a.stdout, nextSteps, flag)
			return err
		},
	}
}
