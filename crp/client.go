package crp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// maxReplyBytes leaves room for the revocation of a very large tree.
const maxReplyBytes = 16 << 20

// Client calls a CRP provider. It is safe for concurrent use.
//
// A refusal is an [*Error]. No error's text holds a token or a lease ID, and no
// redirect is followed, since that would hand them to whoever it names.
type Client struct {
	// URL is the provider's base URL, without /mcp.
	URL string
	// Token returns the bearer token for each call. Nil sends none, as with a client certificate.
	Token func(context.Context) (string, error)
	// HTTP carries the calls. Nil is [http.DefaultClient].
	HTTP *http.Client
	// AwaitApproval, when set, makes Use and Hold wait for an operator's decision
	// instead of failing with [RequireApproval]. It is told of each approval once,
	// also of one that a held lease needs in order to be renewed.
	AwaitApproval func(pending *Error)
}

// StaticToken is a [Client.Token] that never changes.
func StaticToken(token string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return token, nil }
}

// FileToken is a [Client.Token] that reads a file for each call, and so follows its rotation.
func FileToken(path string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		content, err := os.ReadFile(path)
		token := strings.TrimSpace(string(content))
		if err == nil && token == "" {
			return "", fmt.Errorf("%s is empty", path)
		}
		return token, err
	}
}

// Use asks for a lease.
func (c *Client) Use(ctx context.Context, params UseParams) (Handle, error) {
	var announced string
	for {
		handle, err := call[Handle](ctx, c, MethodUse, params, params.parent(), params.SubjectToken)
		if err == nil && handle.Lease.ID == "" {
			return Handle{}, errors.New("crp/use: the reply has no lease")
		}
		pending, refused := errors.AsType[*Error](err)
		if !refused || !c.awaits(pending, &announced) {
			return handle, err
		}
		if !sleep(ctx, max(seconds(pending.Data.RetryAfter), time.Second)) {
			return Handle{}, fmt.Errorf("%w: stopped waiting: %w", pending, context.Cause(ctx))
		}
	}
}

// awaits reports whether a refusal asks for an approval that the client waits
// for, and tells AwaitApproval of it unless it is the one last announced.
func (c *Client) awaits(refusal *Error, announced *string) bool {
	if refusal.Code != RequireApproval || c.AwaitApproval == nil {
		return false
	}
	if refusal.Data.ApprovalID != *announced {
		*announced = refusal.Data.ApprovalID
		c.AwaitApproval(refusal)
	}
	return true
}

func (p UseParams) parent() string {
	if p.Delegation == nil {
		return ""
	}
	return p.Delegation.ParentLeaseID
}

// List returns a page of the services that the caller may use.
func (c *Client) List(ctx context.Context, params ListParams) (ListResult, error) {
	return call[ListResult](ctx, c, MethodList, params)
}

// Renew extends a lease, and sets the Action itself. On success the result has a Lease.
func (c *Client) Renew(ctx context.Context, params LeaseParams) (LeaseResult, error) {
	params.Action = Renew
	result, err := call[LeaseResult](ctx, c, MethodLease, params, params.LeaseID, params.SubjectToken)
	if err == nil && result.Lease == nil {
		return LeaseResult{}, errors.New("crp/lease: the reply has no lease")
	}
	return result, err
}

// Release gives a lease back.
func (c *Client) Release(ctx context.Context, leaseID string) error {
	_, err := call[LeaseResult](ctx, c, MethodLease, LeaseParams{Action: Release, LeaseID: leaseID}, leaseID)
	return err
}

// Revoke ends a lease and all its descendants.
func (c *Client) Revoke(ctx context.Context, params RevokeParams) (RevokeResult, error) {
	return call[RevokeResult](ctx, c, MethodRevoke, params, params.LeaseID)
}

// Call sends any method with its params as given, for a program that relays calls.
// Unlike the other methods it waits for no approval, and blanks only the token in a refusal.
func (c *Client) Call(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, method, params)
}

type rpcRequest struct {
	JSONRPC string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Method  string `json:"method"`
	Params  any    `json:"params"`
}

// call makes one JSON-RPC call. Should a refusal quote any of secrets, it is blanked.
func call[Result any](ctx context.Context, c *Client, method string, params any, secrets ...string) (Result, error) {
	var none Result
	reply, err := c.send(ctx, http.MethodPost, "/mcp", rpcRequest{"2.0", 1, method, params})
	if err != nil {
		return none, fmt.Errorf("%s: %w", method, err)
	}
	var envelope struct {
		Result *Result `json:"result"`
		Error  *Error  `json:"error"`
	}
	malformed := json.Unmarshal(reply.body, &envelope)
	switch {
	case envelope.Error != nil && envelope.Error.Code != 0:
		envelope.Error.Status = reply.status
		return none, envelope.Error.without(append(secrets, reply.token))
	case reply.status != http.StatusOK:
		return none, reply.refusal().without(append(secrets, reply.token))
	case malformed != nil || envelope.Result == nil:
		return none, fmt.Errorf("%s: the reply is not a JSON-RPC result", method)
	}
	return *envelope.Result, nil
}

// reply is an HTTP response that has been read, and the token that earned it.
type reply struct {
	status int
	body   []byte
	token  string
}

func (c *Client) send(ctx context.Context, method, path string, body any) (*reply, error) {
	var content []byte
	if body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json, text/event-stream")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	var r reply
	if c.Token != nil {
		if r.token, err = c.Token(ctx); err != nil {
			return nil, fmt.Errorf("reading the token: %w", err)
		}
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	response, err := c.httpClient().Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	r.status = response.StatusCode
	if r.body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1)); len(r.body) > maxReplyBytes {
		return nil, fmt.Errorf("the reply is longer than %d bytes", maxReplyBytes)
	}
	return &r, err
}

// httpClient returns a copy of HTTP that follows no redirect.
func (c *Client) httpClient() *http.Client {
	client := *http.DefaultClient
	if c.HTTP != nil {
		client = *c.HTTP
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client
}

// refusal reads an answer that is not JSON-RPC: a problem document (RFC 9457), or a bare status.
func (r *reply) refusal() *Error {
	var problem struct{ Code, Detail, Hint string }
	if json.Unmarshal(r.body, &problem) != nil || problem.Detail == "" {
		problem.Detail = "the provider answered " + http.StatusText(r.status)
	}
	refusal := &Error{Status: r.status, Message: problem.Detail, Data: ErrorData{Name: problem.Code, Hint: problem.Hint}}
	for code, name := range codeNames {
		if name == problem.Code {
			refusal.Code = code
		}
	}
	return refusal
}

func (e *Error) without(secrets []string) *Error {
	// Anything shorter is no capability, and blanking it would only garble the message.
	const shortestSecret = 8
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			e.Message = strings.ReplaceAll(e.Message, secret, "[redacted]")
			e.Data.Hint = strings.ReplaceAll(e.Data.Hint, secret, "[redacted]")
		}
	}
	return e
}

// seconds converts a provider's number, holding it within what a Duration can add.
func seconds(n int64) time.Duration { return time.Duration(min(max(n, 0), 1<<31)) * time.Second }

// sleep reports whether the whole time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
