package cmd

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	var keep bool
	command := &cobra.Command{
		Use:     "demo",
		Short:   "Run the gateway beside a sample provider and API, and check each step",
		Example: "  leasegate demo\n  leasegate demo --keep",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			d, err := demo.Start(a.kinds, a.stdout)
			if err != nil {
				return err
			}
			if err = d.Tour(ctx); err == nil && keep {
				err = d.Keep(ctx)
			}
			return errors.Join(err, d.Close())
		},
	}
	command.Flags().BoolVar(&keep, "keep", false, "stay up with sample traffic, and print lines to paste")
	return command
}
