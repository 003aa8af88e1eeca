package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/build"
)

func (a *app) versionCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:     "version",
		Short:   "Print what this binary was built from",
		Example: "  leasegate version --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			info := build.Describe()
			return a.print(info, func(t *table) {
				fmt.Fprintln(t.aligned, "leasegate", info.Version, info.Go, info.Platform, info.Revision)
			})
		},
	})
}
