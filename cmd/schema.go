package cmd

import (
	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/config"
)

func (a *app) schemaCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:     "schema",
		Short:   "Print the configuration's JSON Schema, for editors",
		Example: "  leasegate schema > leasegate.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			a.json = true
			return a.print(config.Schema(a.kinds), nil)
		},
	})
}
