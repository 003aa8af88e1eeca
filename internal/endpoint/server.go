package endpoint

import (
	"context"
	"encoding/json"
	"errors"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/mcpserver"
)

// newServer returns the MCP server, which keeps nothing between requests.
func (e *Endpoint) newServer() *mcp.Server {
	server := mcpserver.New(e.call)
	e.logins.Install(server)
	server.AddReceivingMiddleware(e.survive, noteOutage)
	return server
}

// call runs a CRP method for a request that came through the SDK, as a method or as a tool.
func (e *Endpoint) call(ctx context.Context, name string, params json.RawMessage) (json.RawMessage, *crp.Error) {
	v := visitOf(ctx)
	if v.anonymous { // the SDK may read a message with repeated members otherwise than isOpen did
		return nil, errAnonymous
	}
	return e.methods[name](ctx, v.principal, params)
}

// noteOutage marks a method that failed by this replica's fault. A tool's failure
// is a result, which under a 503 no client would show to its model.
func noteOutage(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, req)
		if wire, ok := errors.AsType[*jsonrpc.Error](err); ok && isOutage(crp.Code(wire.Code)) {
			visitOf(ctx).unavailable.Store(true)
		}
		return result, err
	}
}

// survive turns a panic into an error. The SDK runs handlers in goroutines of its
// own, where a panic would end the process.
func (e *Endpoint) survive(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (_ mcp.Result, err error) {
		defer func() {
			if recover() != nil { // its value is left out: it could hold anything
				e.log.Error("a handler panicked", "stack", string(debug.Stack()))
				err = mcpserver.WireError(errInternal)
			}
		}()
		return next(ctx, method, req)
	}
}
