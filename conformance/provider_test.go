package conformance_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasegate/leasegate/conformance"
)

type object = map[string]any

const consumerToken = "the-consumer's-token"

// provider is a small CRP provider that shares no code with Leasegate. Its fault
// is the ID of the check that it is built to fail.
type provider struct {
	fault string
	// transport is "json", "sessions" (with event streams) or "modern".
	transport string
	tier      string
	features  []string
	// prefix begins the names of its services.
	prefix string
	// foreign makes it take none of the conventions that version 0.2 leaves open.
	foreign bool

	url, suite, dir string
	mu              sync.Mutex
	leases          map[string]*lease
	proxied         int
}

type lease struct {
	id, service, identity, session string
	parent                         *lease
	depth, maxDepth, uses, moves   int
	expires, tokenExpires          time.Time
	token, ended                   string
}

func newProvider(fault string) *provider {
	return &provider{
		fault: fault, transport: "json", tier: "full", prefix: "crp-conformance-", leases: map[string]*lease{},
		features: []string{"use", "list", "lease", "revoke", "delegate", "broker", "classify"},
	}
}

// start serves, and returns the options with which every check can run.
func (p *provider) start(t *testing.T) conformance.Options {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /mcp", p.serveMCP)
	mux.HandleFunc("/p/{lease}/{moves}/{path...}", p.serveProxy)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p.url, p.suite, p.dir = server.URL, listener.Addr().String(), t.TempDir()
	p.write("audit", "started")
	p.write("log", "started")
	return conformance.Options{
		URL: p.url, Token: consumerToken, AuditDelay: 50 * time.Millisecond,
		Listen: func() (net.Listener, error) { return listener, nil },
		Audit:  []string{filepath.Join(p.dir, "audit")}, Logs: []string{filepath.Join(p.dir, "log")},
	}
}

func (p *provider) write(name, line string) {
	if file, err := os.OpenFile(filepath.Join(p.dir, name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(file, line)
		_ = file.Close()
	}
}

func (p *provider) is(fault string) bool { return fault != "" && fault == p.fault }

// either returns right, unless the provider has that fault.
func either[T any](p *provider, fault string, right, wrong T) T {
	if p.is(fault) {
		return wrong
	}
	return right
}

type capabilities struct {
	Experimental struct{ CRP struct{ Version string } }
}

type params struct {
	Service, IdentityScope, Action, LeaseID string
	TTL                                     int
	Delegation                              struct {
		ParentLeaseID string
		MaxDepth      int
	}
	Limits       struct{ Uses int }
	Capabilities capabilities
	Meta         struct {
		Capabilities capabilities `json:"io.modelcontextprotocol/clientCapabilities"`
	} `json:"_meta"`
}

func (p *provider) serveMCP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var call struct {
		ID     int
		Method string
		Params params
	}
	_ = json.NewDecoder(r.Body).Decode(&call)
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	held := p.leases[call.Params.LeaseID]
	switch {
	case bearer != consumerToken && !p.is("convention.token") && (held == nil || bearer != held.session || p.is("extension.session")):
		w.WriteHeader(http.StatusUnauthorized)
		return
	case p.transport == "sessions" && call.Method != "initialize" && r.Header.Get("Mcp-Session-Id") != "one",
		p.transport == "modern" && (r.Header.Get("Mcp-Protocol-Version") != "2026-07-28" || r.Header.Get("Mcp-Method") != call.Method):
		w.WriteHeader(http.StatusBadRequest)
		return
	case call.ID == 0:
		w.WriteHeader(http.StatusAccepted)
		return
	}
	result, code := p.dispatch(call.Method, call.Params)
	reply := object{"jsonrpc": "2.0", "id": call.ID, "result": result}
	if code != 0 {
		delete(reply, "result")
		message := "refused " + call.Params.LeaseID + " to " + bearer
		reply["error"] = object{"code": code, "message": message, "data": either(p, "extension.error-name", object{"name": "no"}, nil)}
	}
	encoded, _ := json.Marshal(reply)
	if p.transport == "sessions" {
		w.Header().Set("Mcp-Session-Id", "one")
		w.Header().Set("Content-Type", "text/event-stream")
		encoded = fmt.Appendf(nil, "id: 1\r\ndata:\r\n\r\ndata: {\"method\":\"notifications/message\"}\n\ndata: %s\n\n", encoded)
	}
	_, _ = w.Write(encoded)
}

func (p *provider) dispatch(method string, in params) (object, int) {
	switch operation := strings.TrimPrefix(method, "crp/"); {
	case method == "initialize" || method == "server/discover":
		return p.open(in.Capabilities.Experimental.CRP.Version + in.Meta.Capabilities.Experimental.CRP.Version)
	case operation == "resolve" && p.is("secret.export"):
		return object{"value": conformance.CanaryKey}, 0
	case !slices.Contains(p.features, operation) || operation == "list" && p.is("claim.features"):
		return nil, -32601
	case operation == "use":
		return p.use(in)
	case operation == "list":
		return p.list(), 0
	case p.foreign:
		return nil, -32602
	}
	l := p.leases[in.LeaseID]
	if l == nil || p.dead(l, "lease.release", "revoke.ends-lease") {
		return nil, either(p, "convention.no-lease", -33004, -32000)
	}
	switch in.Action {
	case "renew":
		l.expires = either(p, "lease.renew", time.Now().Add(time.Duration(in.TTL)*time.Second), l.expires)
		l.moves++
		return p.handle(l), 0
	case "release":
		l.ended = "released"
		return object{"released": true, "note": either(p, "secret.replies", "", conformance.CanaryKey)}, 0
	}
	l.ended = "revoked"
	var affected []string
	for _, other := range p.leases {
		if other.parent == l || other.parent != nil && other.parent.parent == l && !p.is("delegate.affected") {
			affected = append(affected, other.id)
		}
	}
	return object{"affectedLeases": affected}, 0
}

func (p *provider) open(version string) (object, int) {
	if version != "0.2" && (!p.is("version.mismatch") || !strings.HasPrefix(version, "0.")) {
		return nil, -33001
	}
	return object{"capabilities": object{"experimental": object{"crp": object{
		"version": either(p, "capability.advertised", "0.2", "0.1"), "provider": "small", "conformance": p.tier,
		"features": slices.DeleteFunc(slices.Clone(p.features), func(f string) bool {
			return f == "use" && p.is("capability.use") || f == "delegate" && p.is("claim.tier")
		}),
	}}}}, 0
}

func (p *provider) list() object {
	entry := object{
		"service":        p.prefix + either(p, "list.services", "static", "other"),
		"classification": either(p, "classify.list", "confidential", "top secret"),
		"description":    either(p, "secret.list", "", fmt.Sprintf("%x", conformance.CanaryKey)),
	}
	if p.foreign || p.is("convention.list") {
		return object{"items": []object{entry}}
	}
	return object{"services": []object{entry}}
}

func (p *provider) use(in params) (object, int) {
	kind, known := strings.CutPrefix(in.Service, p.prefix)
	switch {
	case !known || kind == "unknown" || kind != "static" && p.tier != "full":
		return nil, either(p, "convention.no-service", -33002, -32000)
	case kind == "denied" && !p.is("policy.deny"):
		return nil, either(p, "convention.denied", -33003, -32001)
	case kind == "approval" && !p.is("outcome.approval"):
		return nil, -33020
	case kind == "quarantine":
		return nil, either(p, "outcome.quarantine", -33021, -33003)
	}
	l := &lease{
		id: rand.Text(), session: rand.Text(), service: in.Service, identity: in.IdentityScope, maxDepth: in.Delegation.MaxDepth, uses: in.Limits.Uses,
		expires: time.Now().Add(time.Duration(in.TTL+either(p, "convention.ttl", 0, 60)) * time.Second),
	}
	if l.parent = p.leases[in.Delegation.ParentLeaseID]; l.parent != nil {
		if l.depth = l.parent.depth + 1; l.depth > max(l.parent.maxDepth, 1) && !p.is("delegate.depth") {
			return nil, either(p, "extension.depth-code", -33013, -32002)
		}
		if l.expires.After(l.parent.expires) && !p.is("convention.child-ttl") {
			l.expires = l.parent.expires
		}
	}
	if kind == "brokered" && !p.mint(l) && !p.is("broker.failure") {
		return nil, either(p, "extension.broker-code", -33014, -32003)
	}
	if p.leases[l.id] = l; !p.is("audit.grant") {
		p.write("audit", "granted "+l.service)
	}
	return p.handle(l), 0
}

func (p *provider) handle(l *lease) object {
	return object{
		"lease": object{
			"id": l.id, "expiresAt": l.expires, "delegationDepth": either(p, "delegate.child", l.depth, 0),
			"ttl": either(p, "use.handle", time.Until(l.expires).Round(time.Second).Seconds(), 0),
		},
		"proxyBaseUrl": fmt.Sprintf("%s/p/%s/%d", p.url, l.id, either(p, "lease.same-url", 0, l.moves)),
		"service":      either(p, "convention.handle", l.service, ""),
		"sessionToken": l.session,
		"credentialDescriptor": object{
			"type": "oauth_bearer", "classification": either(p, "classify.handle", "confidential", "public"),
			"debug": either(p, "secret.use", "", base64.StdEncoding.EncodeToString([]byte("u:"+l.token))),
		},
	}
}

func (p *provider) mint(l *lease) bool {
	reply, err := http.PostForm("http://"+p.suite+"/token", url.Values{
		"grant_type": {"client_credentials"}, "client_secret": {conformance.CanaryClientSecret},
		"client_id": {either(p, "broker.identity", l.identity, p.prefix+"everyone")},
	})
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	var token struct {
		Text string `json:"access_token"`
		Life int    `json:"expires_in"`
	}
	if _ = json.Unmarshal(body, &token); token.Text == "" && p.is("secret.logs") {
		p.write("log", "the token endpoint said "+string(body))
	}
	l.token, l.tokenExpires = token.Text, time.Now().Add(time.Duration(token.Life)*time.Second)
	return l.token != ""
}

// dead reports whether a lease has ended, but for the faults that overlook a release and a revocation.
func (p *provider) dead(l *lease, missesRelease, missesRevocation string) bool {
	switch {
	case l.ended == "released":
		return !p.is(missesRelease)
	case l.ended == "revoked":
		return !p.is(missesRevocation)
	case l.parent != nil && either(p, "delegate.cascade", p.dead(l.parent, "", ""), l.parent.ended != ""):
		return true
	}
	return time.Now().After(l.expires) && !p.is("lease.expires")
}

func (p *provider) serveProxy(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.proxied++
	l := p.leases[r.PathValue("lease")]
	if l == nil || p.dead(l, "lease.release-stops", "revoke.stops") || l.moves > 1 && p.is("lease.stable-url") {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	if l.uses--; l.uses == 0 && !p.is("extension.uses") {
		l.ended = "released"
	}
	credential := either(p, "use.injects", conformance.CanaryKey, "nothing")
	if l.identity != "" {
		if time.Now().After(l.tokenExpires) && !p.is("broker.short-lived") {
			p.mint(l)
		}
		credential = either(p, "broker.injects", l.token, conformance.CanaryKey)
	}
	if !p.is("audit.request") {
		p.write("audit", "used "+l.service)
	}
	request, _ := http.NewRequest(r.Method, "http://"+p.suite+"/api/"+r.PathValue("path"), nil)
	request.Header.Set("Authorization", "Bearer "+credential)
	request.Header.Set("X-Client", either(p, "broker.root-secret", "small", conformance.CanaryClientSecret))
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	fmt.Fprint(w, strings.ReplaceAll(string(body), credential, either(p, "extension.scrub", "", credential)))
}
