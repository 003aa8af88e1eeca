package credat

import (
	"context"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Rule says who may call a tool whose input is In. The zero Rule admits any login whose
// delegation has no constraints.
type Rule[In any] struct {
	// Scopes must all be delegated.
	Scopes []string
	// AnyScope, unless empty, must have one that is.
	AnyScope []string
	// Action describes a call, for the delegation's constraints to be checked against.
	Action func(*Login, In) Action
}

// Handler is a tool's handler that is also told who is calling.
type Handler[In, Out any] func(context.Context, *mcp.CallToolRequest, In, *Login) (*mcp.CallToolResult, Out, error)

// Protect returns a handler for [mcp.AddTool] that runs handler only for a login that
// meets the rule. Any other call gets Credat's error as the tool's result.
func Protect[In, Out any](a *Auth, rule Rule[In], handler Handler[In, Out]) mcp.ToolHandlerFor[In, Out] {
	return func(ctx context.Context, req *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		login, err := a.Login(ctx, a.RequestSession(req))
		if err == nil {
			err = rule.check(login, in)
		}
		if err != nil {
			var none Out
			return toolError(refusal(err)), none, nil
		}
		return handler(ctx, req, in, login)
	}
}

func (r Rule[In]) check(login *Login, in In) error {
	if !containsAll(login.Scopes, r.Scopes) {
		return refuse(InsufficientScopes, "the tool needs all of these scopes: %s", strings.Join(r.Scopes, ", "))
	}
	delegated := func(scope string) bool { return slices.Contains(login.Scopes, scope) }
	if len(r.AnyScope) > 0 && !slices.ContainsFunc(r.AnyScope, delegated) {
		return refuse(InsufficientScopes, "the tool needs one of these scopes: %s", strings.Join(r.AnyScope, ", "))
	}
	var action Action
	if r.Action != nil {
		action = r.Action(login, in)
	}
	return login.Constraints.Check(action)
}
