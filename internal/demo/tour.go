package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

// tour holds what one step hands to the next.
type tour struct {
	*Demo
	alpha, beta crp.Handle
	firstToken  int
}

// Tour goes through the main job, and stops at the first step that does not hold.
func (d *Demo) Tour(ctx context.Context) error {
	t := &tour{Demo: d}
	for _, step := range []func(context.Context) (string, error){
		t.takeLeases, t.seeTwoTokens, t.leaveTheRoutes, t.reflectTheToken, t.outliveTheToken, t.revoke, t.readTheLog,
	} {
		held, err := step(ctx)
		if err != nil {
			return fmt.Errorf("the demo failed: %w", err)
		}
		fmt.Fprintln(d.out, "✓", held)
	}
	return nil
}

func reading(identity string) crp.UseParams {
	return crp.UseParams{Service: "crm", IdentityScope: identity, Scopes: []string{"contacts:read"}}
}

func (t *tour) takeLeases(ctx context.Context) (_ string, err error) {
	if t.alpha, err = t.client.Use(ctx, reading("agent-alpha")); err != nil {
		return "", err
	}
	if t.beta, err = t.client.Use(ctx, reading("agent-beta")); err != nil {
		return "", err
	}
	if t.samples.leakedIn(fmt.Sprint(t.alpha, t.beta)) {
		return "", errors.New("a reply of crp/use holds a secret")
	}
	return "agent-alpha and agent-beta each called crp/use, and got a lease and a proxy URL with no secret", nil
}

func contacts(ctx context.Context, handle crp.Handle) (seen sighting, err error) {
	status, body, err := call(ctx, http.MethodGet, handle.ProxyBaseURL+"/contacts")
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("GET /contacts answered %d: %s", status, body)
	}
	return seen, cmp.Or(err, json.Unmarshal([]byte(body), &seen))
}

func (t *tour) seeTwoTokens(ctx context.Context) (string, error) {
	alpha, alphaErr := contacts(ctx, t.alpha)
	beta, betaErr := contacts(ctx, t.beta)
	if err := cmp.Or(alphaErr, betaErr); err != nil {
		return "", err
	}
	if alpha.Identity != "agent-alpha" || beta.Identity != "agent-beta" || alpha.Serial == beta.Serial {
		return "", fmt.Errorf("the API saw %v and %v", alpha, beta)
	}
	t.firstToken = alpha.Serial
	return fmt.Sprintf("two identities got different tokens: the API saw token #%d for agent-alpha and #%d for agent-beta", alpha.Serial, beta.Serial), nil
}

func expectForbidden(ctx context.Context, method, url string) error {
	status, _, err := call(ctx, method, url)
	if err == nil && status != http.StatusForbidden {
		return fmt.Errorf("a %s that should get 403 got %d", method, status)
	}
	return err
}

func (t *tour) leaveTheRoutes(ctx context.Context) (string, error) {
	return "DELETE /contacts/7 is outside the scope contacts:read, and got 403", expectForbidden(ctx, http.MethodDelete, t.alpha.ProxyBaseURL+"/contacts/7")
}

func (t *tour) reflectTheToken(ctx context.Context) (string, error) {
	_, body, err := call(ctx, http.MethodGet, t.alpha.ProxyBaseURL+"/contacts/echo")
	if err == nil && (!strings.HasPrefix(body, "Bearer ") || t.samples.leakedIn(body)) {
		err = errors.New("the echoed token was not scrubbed")
	}
	return "the API echoed its Authorization header, and the agent read " + body, err
}

func (t *tour) outliveTheToken(ctx context.Context) (string, error) {
	for calls, deadline := 1, time.Now().Add(3*tokenLifetime); time.Now().Before(deadline); calls++ {
		seen, err := contacts(ctx, t.alpha)
		if err != nil {
			return "", err
		}
		if seen.Serial != t.firstToken {
			return fmt.Sprintf("tokens last %v here, and a refresh happened unseen: #%d became #%d, and all %d calls succeeded", tokenLifetime, t.firstToken, seen.Serial, calls), nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return "", errors.New("the token was never refreshed")
}

func (t *tour) revoke(ctx context.Context) (string, error) {
	child, err := t.client.Use(ctx, crp.UseParams{Delegation: &crp.Delegation{ParentLeaseID: t.alpha.Lease.ID}})
	if err != nil {
		return "", err
	}
	if _, err := t.client.Revoke(ctx, crp.RevokeParams{LeaseID: t.alpha.Lease.ID}); err != nil {
		return "", err
	}
	_, other := contacts(ctx, t.beta)
	return "agent-alpha's lease was revoked: its URL and that of a lease it had delegated got 403, and agent-beta carried on", cmp.Or(
		expectForbidden(ctx, http.MethodGet, t.alpha.ProxyBaseURL+"/contacts"),
		expectForbidden(ctx, http.MethodGet, child.ProxyBaseURL+"/contacts"),
		other,
	)
}

func (t *tour) readTheLog(context.Context) (string, error) {
	counts := map[audit.Event]int{}
	for record, err := range audit.Read([]string{filepath.Join(t.dir, "data", "audit")}, audit.Filter{}) {
		line, encoding := json.Marshal(record)
		if err := cmp.Or(err, encoding); err != nil {
			return "", err
		}
		if t.samples.leakedIn(string(line)) || strings.Contains(string(line), strings.TrimPrefix(t.alpha.Lease.ID, lease.IDPrefix)) {
			return "", errors.New("the audit log holds a secret or a lease ID")
		}
		counts[record.Event]++
	}
	return fmt.Sprintf("the audit log holds %d grants, %d mints, %d requests and %d refusals, and no secret",
		counts[audit.Grant], counts[audit.Mint], counts[audit.Request], counts[audit.Refusal]), nil
}
