package proxy_test

import (
	"crypto"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/idptest"
)

var sigV4Header = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKIDGATEWAY/(\S+), SignedHeaders=(\S+), Signature=(\w+)$`)

// isSignedForS3 checks a request as it arrived, by AWS's published steps.
func isSignedForS3(r *http.Request, body []byte) bool {
	parts := sigV4Header.FindStringSubmatch(r.Header.Get("Authorization"))
	hash := r.Header.Get("X-Amz-Content-Sha256")
	if parts == nil || hash != "UNSIGNED-PAYLOAD" && hash != fmt.Sprintf("%x", sha256.Sum256(body)) {
		return false
	}
	path, query, _ := strings.Cut(r.RequestURI, "?")
	canonical := []string{r.Method, path, query}
	r.Header.Set("Host", r.Host)
	for name := range strings.SplitSeq(parts[2], ";") {
		canonical = append(canonical, name+":"+strings.Join(r.Header.Values(name), ","))
	}
	digest := sha256.Sum256([]byte(strings.Join(append(canonical, "", parts[2], hash), "\n")))
	key := []byte("AWS4" + staticKey)
	for _, text := range append(strings.Split(parts[1], "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[1], digest)) {
		mac := hmac.New(sha256.New, key)
		_, _ = io.WriteString(mac, text)
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == parts[3]
}

func TestSigV4CoversWhatIsSent(t *testing.T) {
	credential := fmt.Sprintf("{type: aws_sigv4, region: eu-west-1, service: s3, access_key_id: %s, secret_access_key: %s}",
		secretFile(t, "AKIDGATEWAY"), secretFile(t, staticKey))
	onEveryWire(t, setup{credential: credential, upstream: func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); {
		case !isSignedForS3(r, body):
			http.Error(w, "SignatureDoesNotMatch", http.StatusForbidden)
		case r.Method == http.MethodGet:
			http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(strings.Repeat("0123456789", 1000)))
		default:
			fmt.Fprint(w, len(body))
		}
	}}, func(f *fixture) {
		const callers = "Authorization: AWS4-HMAC-SHA256 Credential=placeholder"
		same(f, "range", f.get("/b/a%20b?z=1&a=%2F", "Range: bytes=5002-5004", "Accept-Encoding: br, gzip", callers).body, "234")
		for _, size := range []int{0, 10, 100 << 10, 2 << 20} {
			text := strings.Repeat("x", size)
			same(f, "sized", f.send(f.request(http.MethodPut, "/b/k", strings.NewReader(text), "Idempotency-Key: 1", callers)).body, fmt.Sprint(size))
			same(f, "unsized", f.send(f.request(http.MethodPut, "/b/k", unsized(text))).body, fmt.Sprint(size))
			same(f, "with Expect", f.send(f.request(http.MethodPut, "/b/k", strings.NewReader(text), "Expect: 100-continue")).body, fmt.Sprint(size))
		}
		chunks := f.send(f.request(http.MethodPut, "/b/k", strings.NewReader("x"), "X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD"))
		f.refused(chunks, http.StatusBadGateway, "signing_failed")
		same(f, "the refusal names its cause", strings.Contains(chunks.body, "signed chunks"), true)
	})
}

// proofKey checks a request's DPoP proof by RFC 9449, and returns the thumbprint of its key.
func proofKey(r *http.Request, tokenHash string, seen *sync.Map) string {
	proof, err := jose.ParseSignedCompact(r.Header.Get("DPoP"), []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return ""
	}
	key := proof.Signatures[0].Header.JSONWebKey
	payload, _ := proof.Verify(key)
	var claims struct{ Jti, Htm, Htu, Ath string }
	_ = json.Unmarshal(payload, &claims)
	path, _, _ := strings.Cut(r.RequestURI, "?")
	if _, replayed := seen.LoadOrStore(claims.Jti, true); replayed || claims.Htm != r.Method || claims.Htu != originOf(r)+path || claims.Ath != tokenHash {
		return ""
	}
	thumbprint, _ := key.Thumbprint(crypto.SHA256)
	return base64.RawURLEncoding.EncodeToString(thumbprint)
}

func TestDPoPProofIsByTheKeyThatTheTokenIsBoundTo(t *testing.T) {
	var seen sync.Map
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "bound.%s", "token_type": "DPoP", "expires_in": 3600}`, proofKey(r, "", &seen))
	}))
	t.Cleanup(provider.Close)
	credential := fmt.Sprintf("{type: client_credentials, token_url: %s/token, client_id: agent, client_secret: %s, dpop: true}", provider.URL, secretFile(t, "root-secret"))
	onEveryWire(t, setup{credential: credential, upstream: func(w http.ResponseWriter, r *http.Request) {
		sent := strings.TrimPrefix(r.Header.Get("Authorization"), "DPoP ")
		hash := sha256.Sum256([]byte(sent))
		if key := proofKey(r, base64.RawURLEncoding.EncodeToString(hash[:]), &seen); key == "" || sent != "bound."+key {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, sent)
	}}, func(f *fixture) {
		for _, method := range []string{http.MethodGet, http.MethodGet, http.MethodPost} {
			a := f.send(f.request(method, "/a%2Fb?c", nil))
			same(f, method, fmt.Sprint(a.StatusCode, strings.Trim(a.body, "*")), "200")
		}
	})
}

func TestClaimsChallenge(t *testing.T) {
	const demand = `{"access_token":{"acrs":{"essential":true,"value":"c1"}}}`
	challenge := `Bearer error="insufficient_claims", claims="` + base64.StdEncoding.EncodeToString([]byte(demand)) + `"`
	stepUp := map[string]string{}
	entra := idptest.Entra(t, idptest.Tenant{ID: "tenant", Blueprint: "blueprint", Secret: staticKey, Agents: map[string]string{"agent": ""}, StepUp: stepUp})
	graph := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		issued, _ := entra.Lookup(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if issued.Claims != demand {
			if issued.User == "alice" {
				stepUp["alice"] = demand
			}
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, "from Graph")
	}))
	t.Cleanup(graph.Close)
	gateway := startGateway(t, service("api", graph.URL, fmt.Sprintf(
		"credential: {type: entra_agent_id, flow: on_behalf_of, authority: %q, tenant_id: tenant, blueprint_id: blueprint, agent_id: agent, client_secret: %s, scopes: [Mail.Read]}",
		entra.URL, secretFile(t, staticKey))))
	actingFor := func(user string) *fixture {
		handle := gateway.Use(t, crp.UseParams{Service: "api", SubjectToken: entra.SignIn(user, "blueprint")})
		return &fixture{T: t, client: newClient(t, false), handle: handle}
	}

	same(t, "a challenge that the provider can meet", actingFor("bob").get("/").StatusCode, http.StatusOK)

	alice := actingFor("alice")
	first, next := alice.get("/"), alice.get("/")
	same(t, "one that only the user can", fmt.Sprint(first.StatusCode, first.Header["Www-Authenticate"], first.body), fmt.Sprint(401, []string{challenge}, "from Graph"))
	alice.refused(next, http.StatusUnauthorized, "interaction_required")
	same(t, "the gateway's challenge", next.Header.Get("WWW-Authenticate"), challenge)
}
