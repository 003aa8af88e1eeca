package mcpserver

import (
	"context"
	_ "embed"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/crp"
)

//go:embed tools.json
var definitions []byte

// tools returns what tools/list shows. Each is named for its method.
func tools() (defined []*mcp.Tool) {
	if err := json.Unmarshal(definitions, &defined); err != nil {
		panic(err)
	}
	return defined
}

func (p Provider) asTool(method string) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result, refusal := p(ctx, method, req.Params.Arguments)
		if refusal != nil {
			return toolError(refusal), nil
		}
		// Whatever a tool returns lands in a model's context, which is no place for a bearer.
		shown := without(result, "sessionToken")
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(shown)}}, StructuredContent: shown}, nil
	}
}

// toolError has no structured content, which clients would hold to the output schema.
func toolError(refusal *crp.Error) *mcp.CallToolResult {
	text, _ := json.Marshal(struct { // strings and numbers only
		Name string `json:"name"`
		*crp.Error
	}{refusal.Data.Name, refusal})
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}, IsError: true}
}

// without removes members from a JSON object, and leaves any other value alone.
func without(value json.RawMessage, names ...string) json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return value
	}
	for _, name := range names {
		delete(members, name)
	}
	rest, _ := json.Marshal(members) // it has just been decoded
	return rest
}
