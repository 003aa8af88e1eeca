package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/secret"
)

// Client calls the operator API. A refusal is a [*broker.Refusal], whose Code is
// empty if whatever answered was not this API. It follows no redirect.
type Client struct {
	// URL is the admin listener's.
	URL   string
	Token secret.Value
	HTTP  http.Client
}

// Leases returns every live lease that a filter picks, fetching page after page.
func (c *Client) Leases(ctx context.Context, filter broker.LeaseFilter) ([]broker.LeaseInfo, error) {
	leases, query := []broker.LeaseInfo{}, queryOf(filter)
	for query.Set("limit", strconv.Itoa(largestPage)); ; {
		page, err := ask[broker.LeasePage](ctx, c, http.MethodGet, "/leases?"+query.Encode(), nil)
		if leases = append(leases, page.Leases...); err != nil || page.Cursor == "" {
			return leases, err
		}
		query.Set("cursor", page.Cursor)
	}
}

// Lease returns a live lease with its relatives.
func (c *Client) Lease(ctx context.Context, fingerprint string) (broker.LeaseTree, error) {
	return ask[broker.LeaseTree](ctx, c, http.MethodGet, "/leases/"+url.PathEscape(fingerprint), nil)
}

// Revoke ends leases and their descendants.
func (c *Client) Revoke(ctx context.Context, revocation broker.Revocation) (Ended, error) {
	return ask[Ended](ctx, c, http.MethodPost, "/revocations", revocation)
}

// Approvals returns the requests that wait.
func (c *Client) Approvals(ctx context.Context) (Approvals, error) {
	return ask[Approvals](ctx, c, http.MethodGet, "/approvals", nil)
}

// Approve lets a request have one lease.
func (c *Client) Approve(ctx context.Context, id string) (broker.Approval, error) {
	return ask[broker.Approval](ctx, c, http.MethodPost, "/approvals/"+url.PathEscape(id)+"/approve", nil)
}

// Deny refuses a request.
func (c *Client) Deny(ctx context.Context, id string) (broker.Approval, error) {
	return ask[broker.Approval](ctx, c, http.MethodPost, "/approvals/"+url.PathEscape(id)+"/deny", nil)
}

// Quarantines returns the quarantines in force.
func (c *Client) Quarantines(ctx context.Context) (Quarantines, error) {
	return ask[Quarantines](ctx, c, http.MethodGet, "/quarantines", nil)
}

// Quarantine ends an agent's leases and refuses it new ones.
func (c *Client) Quarantine(ctx context.Context, agent, reason string) (Ended, error) {
	return ask[Ended](ctx, c, http.MethodPost, "/quarantines", quarantineOrder{agent, reason})
}

// Release lifts a quarantine.
func (c *Client) Release(ctx context.Context, agent string) (Released, error) {
	return ask[Released](ctx, c, http.MethodDelete, "/quarantines?agent="+url.QueryEscape(agent), nil)
}

func ask[Result any](ctx context.Context, c *Client, method, path string, body any) (result Result, err error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return result, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+Prefix+path, &content)
	if err != nil {
		return result, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.Token.Reveal()}, "Content-Type": {"application/json"}}
	client := c.HTTP
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		refusal := &broker.Refusal{Status: response.StatusCode, Detail: c.URL + " answered " + response.Status}
		_ = json.NewDecoder(response.Body).Decode(refusal) // without a problem document the status must do
		return result, refusal
	}
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("the reply of %s is not the operator API's: %w", c.URL, err)
	}
	return result, nil
}
