package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

const (
	userToken     = "canary-user-token-93d1f0c4"
	operatorToken = "canary-operator-token-5be8a217c0"
)

// canaryServices has a service for each way to hold a secret, and for each way to fail.
const canaryServices = `
  - {name: basic, upstream: WORLD/api, credential: {type: basic_auth, username: ann, password: "file:api.key", shared: true}}
  - {name: query, upstream: WORLD/api, credential: {type: custom, secret: "file:api.key", query: key, template: "k-${secret}", shared: true}}
  - {name: vaulted, upstream: WORLD/api, credential: {type: oauth_bearer, secret: "vault:key", shared: true}}
  - {name: down, upstream: "http://NOWHERE", credential: {type: custom, secret: "file:api.key", query: key, template: "${secret}", shared: true}}
  - name: no-provider
    upstream: WORLD/api
    credential: {type: client_credentials, token_url: "http://NOWHERE/token", client_id: "${identity}", client_secret: "file:client.secret"}
  - name: bad-key
    upstream: WORLD/api
    credential: {type: jwt_bearer, token_url: WORLD/token, private_key: "file:client.secret", issuer: me, subject: "${identity}", audience: you}
  - name: signed
    upstream: WORLD/api
    credential: {type: jwt_bearer, token_url: WORLD/token, private_key: "file:signing.pem", issuer: me, subject: "${identity}", audience: you}
  - name: entra
    upstream: WORLD/api
    credential: {type: entra_agent_id, authority: ENTRA, tenant_id: tenant, blueprint_id: blueprint, client_secret: "file:client.secret", scopes: ["api://x/.default"]}
  - name: user
    upstream: WORLD/api
    credential: {type: token_exchange, token_url: WORLD/token, auth_style: body, client_id: "${identity}", client_secret: "file:client.secret"}
telemetry: {log_level: debug}
audit: {stdout: true}
admin: {listen: ADMIN, operators: [{name: ops, token: "file:operator.token"}]}
`

// misbehaviours are ways in which a token endpoint hands back what it was sent.
var misbehaviours = map[string]func(w http.ResponseWriter, echo string){
	"echo-400": func(w http.ResponseWriter, echo string) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":%q,"error_description":%q}`, gatewaytest.ClientSecret, echo)
	},
	"echo-200": func(w http.ResponseWriter, echo string) {
		fmt.Fprintf(w, `{"error":"invalid_client","error_uri":%q}`, echo)
	},
	"echo-429": func(w http.ResponseWriter, echo string) { http.Error(w, echo, http.StatusTooManyRequests) },
	"echo-500": func(w http.ResponseWriter, echo string) { http.Error(w, echo, http.StatusInternalServerError) },
	"garbled":  func(w http.ResponseWriter, echo string) { fmt.Fprintf(w, `{"access_token":%q,"expires_in":`, echo) },
	"odd-type": func(w http.ResponseWriter, echo string) { fmt.Fprintf(w, `{"access_token":"t","token_type":%q}`, echo) },
	"redirect": func(w http.ResponseWriter, echo string) {
		w.Header().Set("Location", "/token?"+echo)
		w.WriteHeader(http.StatusTemporaryRedirect)
	},
}

// recorder keeps every reply, whole.
type recorder struct{ gatewaytest.Buffer }

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	dump, err := httputil.DumpResponse(reply, true)
	_, _ = r.Write(dump)
	return reply, err
}

func TestCanariesAppearNowhere(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"embedded", "redis"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			world, signingKey, admin := gatewaytest.NewWorld(t), idptest.PEM(idptest.ECKey()).Reveal(), testenv.FreeAddr(t)
			entra := idptest.Entra(t, idptest.Tenant{ID: "tenant", Blueprint: "blueprint", Secret: gatewaytest.ClientSecret, Agents: map[string]string{"ann": ""}})
			options := world.Options(gatewaytest.WithFile("signing.pem", signingKey), gatewaytest.WithFile("operator.token", operatorToken))
			var redis *redistest.Server
			if store == "redis" {
				redis = redistest.Start(t, "--rdbcompression", "no")
				options = append(options, gatewaytest.WithRedis(redis.URL()))
			}
			yaml := world.Services() + strings.NewReplacer("WORLD", world.URL, "NOWHERE", "127.0.0.1:1", "ENTRA", entra.URL, "ADMIN", admin).Replace(canaryServices[1:])
			setup := gatewaytest.Prepare(t, yaml, options...)

			var commands bytes.Buffer
			run := func(stdin string, args ...string) {
				command := setup.Command(t, args...)
				command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &commands, &commands
				_ = command.Run() // failures are wanted too
			}
			run(gatewaytest.APIKey, "secret", "set", "key")
			gateway := setup.Serve(t).AwaitReady(t)
			replies, ids := exercise(t, world, gateway)
			run("", "check", "--mint", "--identity", "ann", "--identity", "echo-400")
			run("", "secret", "list")
			run("", "lease", "list", "--json")
			run("", "audit", "export")
			_, metrics := gatewaytest.Get(t, "http://"+admin+"/metrics")

			setup.WriteConfig(t, strings.Replace(yaml, "file:client.secret", gatewaytest.ClientSecret, 1))
			run("", "check")
			gateway.Signal(syscall.SIGHUP)
			testenv.Eventually(t, "the bad file is refused", func() bool { return strings.Contains(gateway.Log(), "keeping the old") })
			gateway.Signal(syscall.SIGTERM)
			gateway.Wait()

			kept := readTree(t, filepath.Join(setup.Dir, "data"))
			kept["the log"], kept["the commands' output"], kept["the metrics"] = gateway.Log(), commands.String(), metrics
			if redis != nil {
				ok(t, redis.Do("SAVE").Err())
				settings, err := redis.Client().ConfigGet(t.Context(), "dir").Result()
				ok(t, err)
				if kept["Redis's dump"] = readTree(t, settings["dir"])["dump.rdb"]; !strings.Contains(kept["Redis's dump"], "leasegate:") {
					t.Fatal("the dump holds none of our keys")
				}
			}
			secrets := append(world.Tokens(), gatewaytest.ClientSecret, gatewaytest.APIKey, gatewaytest.Token, gatewaytest.MasterKey,
				operatorToken, userToken, strings.Split(signingKey, "\n")[2])
			for _, form := range entra.Forms() {
				if firstStep := form.Get("client_assertion"); firstStep != "" {
					secrets = append(secrets, firstStep)
				}
			}
			search(t, "the replies", replies, secrets)
			for place, content := range kept {
				search(t, place, content, append(secrets, ids...))
			}
		})
	}
}

// exercise takes every path, and returns all replies and the leases' capabilities.
func exercise(t *testing.T, world *gatewaytest.World, gateway *gatewaytest.Process) (replies string, capabilities []string) {
	world.OnMint(func(w http.ResponseWriter, r *http.Request) bool {
		misbehave := misbehaviours[r.PostFormValue("client_id")]
		if misbehave != nil {
			w.Header().Set("Content-Type", "application/json")
			misbehave(w, r.PostForm.Encode())
		}
		return misbehave != nil
	})
	ctx, seen := t.Context(), new(recorder)
	client := gateway.Client()
	client.HTTP = &http.Client{Transport: seen}
	for identity := range misbehaviours {
		if _, err := client.Use(ctx, crp.UseParams{Service: "crm", IdentityScope: identity}); err == nil {
			t.Errorf("%s got a lease", identity)
		}
	}
	_, _ = client.Use(ctx, crp.UseParams{Service: "entra", IdentityScope: "unknown"})
	services, err := client.List(ctx, crp.ListParams{})
	ok(t, err)
	for _, service := range services.Services {
		params := crp.UseParams{Service: service.Service, IdentityScope: "ann"}
		if service.Service == "user" {
			params.SubjectToken = userToken
		}
		h, err := client.Use(ctx, params)
		if err != nil {
			continue
		}
		capabilities = append(capabilities, h.Lease.ID, h.SessionToken)
		get := func(path string) {
			reply, err := client.HTTP.Get(h.ProxyBaseURL + path)
			ok(t, err)
			_, _ = io.Copy(io.Discard, reply.Body)
			reply.Body.Close()
		}
		for _, path := range []string{"/x", "/echo", "/%2e%2e/x", "/" + h.Lease.ID, "/x?token=" + userToken} {
			get(path)
		}
		world.Disown()
		get("/echo")
		_, _ = client.Renew(ctx, crp.LeaseParams{Action: crp.Renew, LeaseID: h.Lease.ID})
		_, _ = client.Use(ctx, crp.UseParams{Delegation: &crp.Delegation{ParentLeaseID: h.Lease.ID}, Context: json.RawMessage(`{"from":"` + h.Lease.ID + `"}`)})
		if service.Service != "user" {
			_, _ = client.Revoke(ctx, crp.RevokeParams{LeaseID: h.Lease.ID, Detail: h.SessionToken})
			get("/x")
		}
	}
	if len(capabilities) != 2*8 || len(world.Tokens()) < 4 {
		t.Fatalf("%d leases and %d tokens: some paths were not taken\n%s", len(capabilities)/2, len(world.Tokens()), seen)
	}
	return seen.String(), capabilities
}

func readTree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	ok(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(content)
		return err
	}))
	return files
}

// search looks for each secret raw, escaped, in hex, and in base64 at every alignment.
func search(t *testing.T, place, content string, secrets []string) {
	t.Helper()
	for _, secret := range secrets {
		forms := []string{secret, url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`), hex.EncodeToString([]byte(secret))}
		for skip := range 3 {
			whole := []byte(secret[skip : skip+(len(secret)-skip)/3*3])
			forms = append(forms, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
		}
		for _, form := range forms {
			if at := strings.Index(content, form); at >= 0 {
				t.Errorf("%s holds %s: %q", place, secret, content[max(at-120, 0):at+len(form)])
				break
			}
		}
	}
}
