// Package mcpserver presents CRP as an MCP server: the capability, the methods, and a
// tool for each method. The gateway and its stdio relay share it, and so cannot differ.
//
// It decides nothing and keeps nothing. No tool's result holds a session token.
package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/build"
)

const instructions = "Leasegate lets you call APIs without holding their keys. Find a service with crp_list, take a lease with crp_use, " +
	"send your HTTP requests to the proxyBaseUrl that it returns, and release the lease with crp_lease when you are done."

var capability = crp.Capability{
	Version: crp.Version, Provider: "leasegate", Conformance: "full",
	Features: []string{"use", "list", "lease", "revoke", "delegate", "broker", "classify"},
}

// A Provider runs a CRP method. Its result is a JSON object with members.
type Provider func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, *crp.Error)

// New returns a server that passes each method and tool to the provider.
func New(provider Provider) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "leasegate", Version: build.Describe().Version}, &mcp.ServerOptions{
		Instructions: instructions,
		// Left to itself the SDK promises to announce changes to the tools.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Experimental: map[string]any{"crp": capability}},
	})
	for _, tool := range tools() {
		method := strings.Replace(tool.Name, "_", "/", 1)
		server.AddTool(tool, provider.asTool(method))
		_ = mcp.AddReceivingCustomMethod(server, method, provider.asMethod(method)) // fails only for a standard method's name
	}
	server.AddReceivingMiddleware(negotiate, refuseUndeclared)
	return server
}

func (p Provider) asMethod(method string) func(context.Context, *mcp.ServerSession, *rawParams) (*rawResult, error) {
	return func(ctx context.Context, _ *mcp.ServerSession, params *rawParams) (*rawResult, error) {
		if params == nil {
			params = new(rawParams)
		}
		result, refusal := p(ctx, method, params.json)
		if refusal != nil {
			return nil, WireError(refusal)
		}
		return &rawResult{json: result}, nil
	}
}

// negotiate refuses a client that states a CRP version other than ours. One that
// states none is served: a stateless legacy call cannot.
func negotiate(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		var offered *mcp.ClientCapabilities
		if params, ok := req.GetParams().(*mcp.InitializeParams); ok && params != nil {
			offered = params.Capabilities
		} else if stating, ok := req.(interface {
			ClientCapabilities() *mcp.ClientCapabilities
		}); ok {
			offered = stating.ClientCapabilities()
		}
		if offered != nil {
			stated, _ := offered.Experimental["crp"].(map[string]any)
			if version, ok := stated["version"]; ok && !crp.Compatible(fmt.Sprint(version)) {
				mismatch := crp.NewError(crp.VersionMismatch, "this provider speaks CRP "+crp.Version)
				mismatch.Data.SupportedVersions = []string{crp.Version}
				return nil, WireError(mismatch)
			}
		}
		return next(ctx, method, req)
	}
}

// refuseUndeclared keeps the SDK from answering for capabilities that the server lacks.
func refuseUndeclared(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch feature, _, _ := strings.Cut(method, "/"); feature {
		case "prompts", "resources", "completion", "logging":
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "this server does not offer " + feature}
		}
		return next(ctx, method, req)
	}
}

// WireError returns a refusal in the one form whose code and data the SDK passes on.
func WireError(refusal *crp.Error) *jsonrpc.Error {
	data, _ := json.Marshal(refusal.Data) // strings and numbers only
	return &jsonrpc.Error{Code: int64(refusal.Code), Message: refusal.Message, Data: data}
}

// rawParams keeps params undecoded, because the SDK's own errors would echo them.
type rawParams struct {
	mcp.ParamsBase
	json json.RawMessage
}

func (p *rawParams) UnmarshalJSON(data []byte) error {
	p.json = slices.Clone(data)
	_ = json.Unmarshal(data, &p.ParamsBase) // the method names what is wrong
	return nil
}

// rawResult is a method's result with the members that MCP adds.
type rawResult struct {
	mcp.ResultBase
	json json.RawMessage
}

func (r *rawResult) MarshalJSON() ([]byte, error) {
	head, err := json.Marshal(struct {
		Meta mcp.Meta `json:"_meta,omitempty"`
		Type string   `json:"resultType"`
	}{r.Meta, "complete"})
	if err != nil {
		return nil, err
	}
	head[len(head)-1] = ',' // both are objects with members
	return append(head, r.json[1:]...), nil
}
