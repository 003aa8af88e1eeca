package cmd

import (
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/mcpserver"
)

func (a *app) mcpCommand() *cobra.Command {
	var gateway connection
	return gateway.register(&cobra.Command{
		Use:   "mcp",
		Short: "Serve a gateway's MCP tools over standard input and output",
		Long: "Serve a gateway's MCP tools over standard input and output.\n\n" +
			"An MCP host runs this command. It relays the tools crp_use, crp_list, crp_lease and crp_revoke,\n" +
			"and the CRP methods, as one consumer. It needs the gateway's URL and that consumer's token, and no other secret.",
		Example: "  LEASEGATE_URL=http://127.0.0.1:7700 LEASEGATE_TOKEN_FILE=token leasegate mcp",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := a.connect(&gateway)
			if err != nil {
				return err
			}
			stdio := &mcp.IOTransport{Reader: io.NopCloser(a.stdin), Writer: keptOpen{a.stdout}}
			return mcpserver.New(mcpserver.Relay(client)).Run(command.Context(), stdio)
		},
	})
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }
