package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/lease"
)

// receipt holds what one step hands to the next.
type receipt struct {
	*plane
	api     api
	wire    wire
	handle  crp.Handle
	server  *exec.Cmd
	session *mcp.ClientSession
	direct  access
}

// run prints each claim once it has held, and stops at the first that does not.
func run(ctx context.Context, out io.Writer, wirePath string) (err error) {
	dir, err := os.MkdirTemp("", "leasegate-receipt-")
	if err != nil {
		return err
	}
	r := &receipt{api: api{key: "sk-real-" + rand.Text()}}
	upstream := httptest.NewServer(&r.api)
	defer upstream.Close()
	defer func() { err = errors.Join(err, r.close(), os.RemoveAll(dir)) }()
	if r.plane, err = startPlane(ctx, dir, upstream, r.api.key); err != nil {
		return err
	}
	for _, step := range []func(context.Context) (string, error){
		r.startServer, r.work, r.revoke, r.checkUpstream, r.findNoKey, r.findLease, r.verifyLog, r.editLog, r.cutLog,
	} {
		claim, err := step(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "✓", claim)
	}
	if wirePath == "" {
		return nil
	}
	return os.WriteFile(wirePath, []byte(strings.Join(r.wire.recorded(), "")), 0o600)
}

func (r *receipt) close() (err error) {
	if r.session != nil {
		err = errors.Join(r.session.Close(), r.server.Wait())
	}
	if r.plane != nil {
		err = errors.Join(err, r.shutdown())
	}
	return err
}

func (r *receipt) startServer(ctx context.Context) (_ string, err error) {
	limits := &crp.Limits{Uses: new(int64(10)), Routes: []string{"GET /deployments/*"}}
	if r.handle, err = r.client.Use(ctx, crp.UseParams{Service: "deploys", TTL: new(int64(600)), Limits: limits}); err != nil {
		return "", err
	}
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	r.server = exec.CommandContext(ctx, program, serverArgument)
	r.server.Env, r.server.Stderr = []string{baseURLVariable + "=" + r.handle.ProxyBaseURL}, os.Stderr
	if strings.Contains(fmt.Sprint(r.server.Environ(), r.server.Args), r.api.key) {
		return "", errors.New("the server would be given the key")
	}
	transport, err := r.wire.start(r.server)
	if err != nil {
		return "", err
	}
	r.session, err = mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(ctx, transport, nil)
	return "the MCP server runs in a process of its own, with no key: its environment holds only a lease's URL", err
}

// callTool returns a tool's text, and whether it tells of a failure.
func (r *receipt) callTool(ctx context.Context, name string, arguments map[string]string) (text string, failed bool, err error) {
	result, err := r.session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: arguments})
	if err != nil {
		return "", false, err
	}
	return result.Content[0].(*mcp.TextContent).Text, result.IsError, nil
}

var checkout = map[string]string{"app": "checkout"}

func (r *receipt) work(ctx context.Context) (string, error) {
	listed, listErr := r.session.ListTools(ctx, nil)
	report, _, toolErr := r.callTool(ctx, "deployment_status", checkout)
	granted, _, accessErr := r.callTool(ctx, "direct_access", map[string]string{})
	if err := cmp.Or(listErr, toolErr, accessErr, json.Unmarshal([]byte(granted), &r.direct)); err != nil {
		return "", err
	}
	direct, err := fetchStatus(ctx, r.direct.BaseURL, "checkout")
	if err == nil && (!strings.Contains(report, "healthy") || !strings.Contains(direct.Report, "healthy")) {
		err = fmt.Errorf("the tool said %q, and the direct URL %q", report, direct.Report)
	}
	return fmt.Sprintf("the agent listed %d tools, got a status through one, and called the API with a URL from the other", len(listed.Tools)), err
}

func (r *receipt) revoke(ctx context.Context) (string, error) {
	fingerprint := lease.ID(r.handle.Lease.ID).Key().Fingerprint()
	if _, err := r.leasegate(ctx, "", "lease", "revoke", fingerprint, "--url", "http://"+r.gateway.Addr("admin")); err != nil {
		return "", err
	}
	report, failed, err := r.callTool(ctx, "deployment_status", checkout)
	_, refusal := fetchStatus(ctx, r.direct.BaseURL, "checkout")
	if err == nil && (!failed || !strings.Contains(report, "lease_revoked") || !strings.Contains(fmt.Sprint(refusal), "answered 403")) {
		err = fmt.Errorf("after the revocation the tool said %q, and the direct URL %q", report, fmt.Sprint(refusal))
	}
	return "one revocation ended both: the tool fails, and the direct URL gets 403", err
}

func (r *receipt) checkUpstream(context.Context) (string, error) {
	requests := r.api.requests()
	if len(requests) != 2 {
		return "", fmt.Errorf("%d requests reached the API", len(requests))
	}
	for _, header := range requests {
		if !slices.Equal(header["X-Api-Key"], []string{r.api.key}) || strings.Contains(fmt.Sprint(header), r.handle.Lease.ID) {
			return "", errors.New("the API saw another credential than its key")
		}
	}
	return "the API saw only the real key, on 2 requests, and nothing after the revocation", nil
}

func (r *receipt) framesWith(text string) (n int) {
	for _, frame := range r.wire.recorded() {
		if strings.Contains(frame, text) {
			n++
		}
	}
	return n
}

func (r *receipt) findNoKey(context.Context) (string, error) {
	if r.framesWith("healthy") == 0 {
		return "", errors.New("the recording lacks the API's answer")
	}
	if n := r.framesWith(r.api.key); n > 0 {
		return "", fmt.Errorf("the key is in %d frames", n)
	}
	return fmt.Sprintf("the key is in none of the %d frames recorded, though the API echoed it", len(r.wire.recorded())), nil
}

func (r *receipt) findLease(context.Context) (string, error) {
	if r.framesWith(r.handle.Lease.ID) == 0 {
		return "", errors.New("the lease is in no frame")
	}
	return "the lease crossed the wire instead: one route, 10 uses, 10 minutes", nil
}

func (r *receipt) verifyLog(ctx context.Context) (string, error) {
	if err := r.shutdown(); err != nil {
		return "", err
	}
	log, err := r.leasegate(ctx, "", "audit", "tail", "--json")
	if err != nil {
		return "", err
	}
	for event, want := range map[string]int{"grant": 1, "request": 2, "revoke": 1, "refusal": 2} {
		if n := strings.Count(log, `"event":"`+event+`"`); n != want {
			return "", fmt.Errorf("the audit log has %d records of %s", n, event)
		}
	}
	_, err = r.leasegate(ctx, "", "audit", "verify")
	return "the audit log holds the grant, 2 requests, the revocation and 2 refusals, and verifies", err
}

func (r *receipt) editLog(ctx context.Context) (string, error) {
	return "`audit verify` detects an edit in the middle of the log", r.detect(ctx, func(log []byte) []byte {
		return bytes.Replace(log, []byte("/deployments/checkout"), []byte("/deployments/harmless"), 1)
	})
}

func (r *receipt) cutLog(ctx context.Context) (string, error) {
	return "`audit verify` detects a cut at its end", r.detect(ctx, func(log []byte) []byte {
		return log[:bytes.LastIndexByte(log[:len(log)-1], '\n')+1]
	})
}

// detect tampers with the log, fails if it still verifies, and puts it back.
func (r *receipt) detect(ctx context.Context, tamper func([]byte) []byte) error {
	paths, _ := filepath.Glob(filepath.Join(r.dir, "data", "audit", "*.jsonl")) // the pattern is well formed
	if len(paths) == 0 {
		return errors.New("there is no audit log")
	}
	path := paths[len(paths)-1]
	log, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, tamper(log), 0o600); err != nil {
		return err
	}
	if _, err := r.leasegate(ctx, "", "audit", "verify"); !strings.Contains(fmt.Sprint(err), "does not verify") {
		return errors.Join(errors.New("tampering with the audit log went unnoticed"), err)
	}
	return os.WriteFile(path, log, 0o600)
}
