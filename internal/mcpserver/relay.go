package mcpserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/leasegate/leasegate/crp"
)

// Relay returns the provider that a client calls. Params go as they came, so the
// provider's own checks and errors are the only ones.
func Relay(client *crp.Client) Provider {
	return func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, *crp.Error) {
		// What MCP adds belongs to one hop.
		result, err := client.Call(ctx, method, without(params, "_meta"))
		if err != nil {
			return nil, asRefusal(err)
		}
		if result = without(result, "_meta", "resultType"); !bytes.HasPrefix(result, []byte(`{"`)) {
			return nil, crp.NewError(crp.ProviderError, "the gateway's reply is not a CRP result")
		}
		return result, nil
	}
}

// asRefusal gives a code to failures that came without one.
func asRefusal(err error) *crp.Error {
	refusal, answered := errors.AsType[*crp.Error](err)
	switch {
	case answered && refusal.Code != 0:
		return refusal
	case answered && refusal.Status == http.StatusUnauthorized:
		refusal = crp.NewError(crp.PolicyDenied, "the gateway does not accept this server's token or certificate")
		refusal.Data.Hint = "whoever runs the MCP host must check the settings of `leasegate mcp`"
		return refusal
	}
	return crp.NewError(crp.ProviderError, "the gateway could not be asked: "+err.Error())
}
