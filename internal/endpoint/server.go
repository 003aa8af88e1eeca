package endpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/build"
)

var capability = crp.Capability{
	Version: crp.Version, Provider: "leasegate", Conformance: "full",
	Features: []string{"use", "list", "lease", "revoke", "delegate", "broker", "classify"},
}

// newServer returns the MCP server, which keeps nothing between requests.
func (e *Endpoint) newServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "leasegate", Version: build.Describe().Version}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Experimental: map[string]any{"crp": capability}},
	})
	for name := range e.methods {
		// It fails only for the name of a standard method.
		_ = mcp.AddReceivingCustomMethod(server, name, func(ctx context.Context, _ *mcp.ServerSession, params *rawParams) (*rawResult, error) {
			if params == nil {
				params = new(rawParams)
			}
			result, refusal := e.call(ctx, name, params.json)
			if refusal != nil {
				return nil, rpcError(refusal)
			}
			return &rawResult{json: result}, nil
		})
	}
	e.logins.Install(server)
	server.AddReceivingMiddleware(e.negotiate)
	return server
}

// call runs a CRP method for a request that came through the SDK.
func (e *Endpoint) call(ctx context.Context, name string, params json.RawMessage) (json.RawMessage, *crp.Error) {
	v := visitOf(ctx)
	if v.anonymous { // the SDK may read a message with repeated members otherwise than isOpen did
		return nil, errAnonymous
	}
	result, refusal := e.methods[name](ctx, v.principal, params)
	if isOutage(refusal) {
		v.unavailable.Store(true)
	}
	return result, refusal
}

// negotiate refuses a client that states a CRP version other than ours. One that
// states none is served: a stateless legacy call cannot.
func (e *Endpoint) negotiate(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (_ mcp.Result, err error) {
		defer e.survive(&err)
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
				return nil, rpcError(mismatch)
			}
		}
		return next(ctx, method, req)
	}
}

func rpcError(refusal *crp.Error) *jsonrpc.Error {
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
