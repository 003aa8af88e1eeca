package crp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

const (
	agentsPath = "/api/v1/agents"
	// agentsPage asks for as many of the largest registrations as fit in a reply.
	agentsPage = "?limit=150"
)

// PutAgent registers an agent, or replaces its registration.
func (c *Client) PutAgent(ctx context.Context, id string, registration Registration) (Agent, error) {
	return callAgent[Agent](ctx, c, http.MethodPut, id, registration)
}

// Agent returns one entry of the registry.
func (c *Client) Agent(ctx context.Context, id string) (Agent, error) {
	return callAgent[Agent](ctx, c, http.MethodGet, id, nil)
}

// RetireAgent ends an agent's registration and all its leases. It may be repeated.
func (c *Client) RetireAgent(ctx context.Context, id string) (Retirement, error) {
	return callAgent[Retirement](ctx, c, http.MethodDelete, id, nil)
}

// Agents returns every agent that the caller manages, fetching page after page.
func (c *Client) Agents(ctx context.Context) ([]Agent, error) {
	agents, seen := []Agent{}, map[string]bool{}
	for query := agentsPage; !seen[query]; {
		seen[query] = true
		page, err := callREST[AgentPage](ctx, c, http.MethodGet, agentsPath+query, nil)
		if err != nil {
			return nil, err
		}
		if agents = append(agents, page.Agents...); page.Cursor == "" {
			return agents, nil
		}
		query = agentsPage + "&cursor=" + url.QueryEscape(page.Cursor)
	}
	return nil, errors.New("the registry's pages go round in a circle")
}

func callAgent[Result any](ctx context.Context, c *Client, method, id string, body any) (Result, error) {
	// These would address the registry itself, or what lies above it.
	if len(id) <= 2 && strings.Trim(id, ".") == "" {
		var none Result
		return none, InvalidField("id", fmt.Sprintf("%q cannot name an agent", id))
	}
	return callREST[Result](ctx, c, method, agentsPath+"/"+url.PathEscape(id), body)
}

func callREST[Result any](ctx context.Context, c *Client, method, path string, body any) (Result, error) {
	var none, result Result
	reply, err := c.send(ctx, method, path, body)
	switch {
	case err != nil:
		return none, err
	case reply.status != http.StatusOK:
		return none, reply.refusal().without([]string{reply.token})
	case json.Unmarshal(reply.body, &result) != nil:
		return none, errors.New("the registry's reply is malformed")
	}
	return result, nil
}
