package credat

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const presentationSchema = `{
	"type": "object",
	"required": ["presentation"],
	"properties": {"presentation": {
		"type": "object",
		"required": ["type", "delegation", "nonce", "proof", "from"],
		"properties": {
			"type": {"type": "string", "enum": ["credat:presentation"]},
			"delegation": {"type": "string", "description": "The owner's delegation, with all its disclosures."},
			"nonce": {"type": "string", "description": "The nonce of the challenge."},
			"proof": {"type": "string", "description": "The agent's signature of the nonce's text, in base64url."},
			"from": {"type": "string", "description": "The agent's DID."}
		}
	}}
}`

// Install adds the tools PREFIX_challenge and PREFIX_authenticate to a server. Stock
// clients call them with a colon for the underscore, which works too but is not listed,
// because some hosts drop a server that lists such a name.
func (a *Auth) Install(server *mcp.Server) {
	prefix := a.opts.ToolPrefix
	challenge, authenticate := prefix+"_challenge", prefix+"_authenticate"
	server.AddTool(&mcp.Tool{
		Name:        challenge,
		Description: "Begin logging in as an agent. Returns a nonce to sign with the agent's key and pass to " + authenticate + ". It can be used once.",
		InputSchema: json.RawMessage(`{"type": "object", "properties": {}}`),
		Annotations: &mcp.ToolAnnotations{Title: "Get a login challenge", ReadOnlyHint: true, OpenWorldHint: new(false)},
	}, a.challengeTool)
	server.AddTool(&mcp.Tool{
		Name:        authenticate,
		Description: "Log this session in with the signed nonce from " + challenge + " and the owner's delegation. Returns the agent and its scopes.",
		InputSchema: json.RawMessage(presentationSchema),
		Annotations: &mcp.ToolAnnotations{Title: "Log in", DestructiveHint: new(false)},
	}, a.authenticateTool)

	listed := map[string]string{prefix + ":challenge": challenge, prefix + ":authenticate": authenticate}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if call, ok := req.(*mcp.CallToolRequest); ok && call.Params != nil && listed[call.Params.Name] != "" {
				call.Params.Name = listed[call.Params.Name]
			}
			return next(ctx, method, req)
		}
	})
}

func (a *Auth) challengeTool(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	session, err := a.toolSession(ctx, req)
	if err != nil {
		return toolError(refusal(err)), nil
	}
	challenge, err := a.challenge(ctx, session)
	if err != nil {
		return toolError(refusal(err)), nil
	}
	return toolResult(challenge), nil
}

func (a *Auth) authenticateTool(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	session, err := a.toolSession(ctx, req)
	if err != nil {
		return toolError(a.refused(ctx, refusal(err))), nil
	}
	login, err := a.authenticate(ctx, req.Params.Arguments, session, session)
	if err != nil {
		e := refusal(err)
		if e.Code == ChallengeNotFound {
			e.Code = NotAuthenticated // the two bindings name it differently
		}
		return toolError(a.refused(ctx, e)), nil
	}
	return toolResult(welcome{Authenticated: true, Agent: login.Agent, Scopes: login.Scopes}), nil
}

func toolResult[T answer](body T) *mcp.CallToolResult {
	text, _ := json.Marshal(body) // strings and numbers always encode
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}
}

func toolError(e *Error) *mcp.CallToolResult {
	result := toolResult(e)
	result.IsError = true
	return result
}
