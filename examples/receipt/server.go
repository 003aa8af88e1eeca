package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// baseURLVariable is the server's whole credential. `leasegate exec` sets the same one.
const baseURLVariable = "LEASEGATE_BASE_URL"

type deployment struct {
	App string `json:"app" jsonschema:"the application's name"`
}

type status struct {
	Report string `json:"report"`
}

type access struct {
	BaseURL string `json:"baseUrl" jsonschema:"use this in place of the API's base URL, and send no key"`
}

// serve is the MCP server, and the part of this example to copy. It calls a base URL
// from its environment where another server would send a key from there.
func serve(ctx context.Context) error {
	base := os.Getenv(baseURLVariable)
	server := mcp.NewServer(&mcp.Implementation{Name: "deploys", Version: "1"}, nil)

	mcp.AddTool(server, &mcp.Tool{Name: "deployment_status", Description: "Report on an application's latest deployment."},
		func(ctx context.Context, _ *mcp.CallToolRequest, d deployment) (*mcp.CallToolResult, status, error) {
			report, err := fetchStatus(ctx, base, d.App)
			return nil, report, err
		})

	mcp.AddTool(server, &mcp.Tool{Name: "direct_access", Description: "Get a URL for calling the deployment API yourself."},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, access, error) {
			return nil, access{base}, nil
		})

	return server.Run(ctx, &mcp.StdioTransport{})
}

// fetchStatus sends no key: the gateway behind base adds it.
func fetchStatus(ctx context.Context, base, app string) (status, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/deployments/"+url.PathEscape(app), nil)
	if err != nil {
		return status{}, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return status{}, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("the API answered %d: %s", reply.StatusCode, body)
	}
	return status{string(body)}, err
}
