package endpoint

import (
	"context"
	"encoding/json"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/httpjson"
)

// method is a CRP method, from JSON to JSON.
type method func(ctx context.Context, p broker.Principal, params json.RawMessage) (json.RawMessage, *crp.Error)

// mcpMeta lets the one member through that MCP adds to any params.
type mcpMeta struct {
	Meta json.RawMessage `json:"_meta"`
}

func methodsOf(b *broker.Broker) map[string]method {
	type use struct {
		crp.UseParams
		mcpMeta
	}
	type list struct {
		crp.ListParams
		mcpMeta
	}
	type lease struct {
		crp.LeaseParams
		mcpMeta
	}
	type revoke struct {
		crp.RevokeParams
		mcpMeta
	}
	return map[string]method{
		crp.MethodUse:    newMethod(b, crp.MethodUse, b.Use, func(p *use) *crp.UseParams { return &p.UseParams }),
		crp.MethodList:   newMethod(b, crp.MethodList, b.List, func(p *list) *crp.ListParams { return &p.ListParams }),
		crp.MethodLease:  newMethod(b, crp.MethodLease, b.Lease, func(p *lease) *crp.LeaseParams { return &p.LeaseParams }),
		crp.MethodRevoke: newMethod(b, crp.MethodRevoke, b.Revoke, func(p *revoke) *crp.RevokeParams { return &p.RevokeParams }),
	}
}

func newMethod[Wire, Params, Result any](
	b *broker.Broker, name string, call func(context.Context, broker.Principal, *Params) (*Result, *crp.Error), unwrap func(*Wire) *Params,
) method {
	return func(ctx context.Context, p broker.Principal, params json.RawMessage) (json.RawMessage, *crp.Error) {
		var wire Wire
		if wrong := httpjson.Decode(params, &wire, "params"); wrong != nil {
			return nil, b.RefuseCall(p, name, crp.InvalidField(wrong.Field, wrong.Problem))
		}
		result, refusal := call(ctx, p, unwrap(&wire))
		if refusal != nil {
			return nil, refusal
		}
		encoded, err := json.Marshal(result)
		if err != nil {
			return nil, errInternal
		}
		return encoded, nil
	}
}

var errInternal = crp.NewError(crp.InternalError, "the gateway failed; its log says more")

// isOutage reports whether a refusal is this replica's failing, not the caller's.
func isOutage(code crp.Code) bool { return code == crp.ProviderError }
