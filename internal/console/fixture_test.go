package console_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/leasegate/leasegate/internal/gatewaytest"
)

const (
	rootToken, viewerToken = "the-token-of-the-root", "the-token-of-the-viewer"
	clientSecret           = "the+secret/of the=console"
	tokenOperators         = `[{name: root, token: "file:root"}, {name: watcher, token: "file:viewer", roles: [viewer]}]`
)

type replica struct {
	*gatewaytest.Gateway
	world *gatewaytest.World
	url   string
}

func configuration(world *gatewaytest.World, admin string) string {
	return world.Services() + "admin: {" + admin + `}
consumers: [{name: test, token: "file:token", manages: {agents: ["*"]}}]
grants:
  - {consumer: test, services: ["*"], identities: ["*"]}
  - {name: writes, services: [crm], scopes: [write], effect: require_approval}
`
}

func withOperators(operators string) string { return "listen: 127.0.0.1:0, operators: " + operators }

func start(t *testing.T, admin string, options ...gatewaytest.Option) replica {
	world := gatewaytest.NewWorld(t)
	g := gatewaytest.Start(t, configuration(world, admin), world.Options(append(options,
		gatewaytest.WithFile("root", rootToken), gatewaytest.WithFile("viewer", viewerToken), gatewaytest.WithFile("console", clientSecret))...)...)
	return replica{g, world, "http://" + g.Addr("admin")}
}

// visitor keeps cookies as a browser does, and the key as the page does, but follows no redirect by itself.
type visitor struct {
	*http.Client
	pageKey *string
}

func newVisitor() visitor {
	return visitor{&http.Client{Jar: must(cookiejar.New(nil)), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, new(string)}
}

func (v visitor) send(method, url string, headers ...string) (*http.Response, string) {
	request := must(http.NewRequest(method, url, nil))
	request.Header.Set("X-Page-Key", *v.pageKey)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	reply := must(v.Do(request))
	defer reply.Body.Close()
	return reply, string(must(io.ReadAll(reply.Body)))
}

func (v visitor) status(method, url string, headers ...string) int {
	reply, _ := v.send(method, url, headers...)
	return reply.StatusCode
}

func (v visitor) signIn(r replica, token string) *http.Response {
	reply, body := v.send(http.MethodPost, r.url+"/auth/session", "Authorization: Bearer "+token)
	var welcome struct{ PageKey string }
	must(welcome, json.Unmarshal([]byte(body), &welcome))
	*v.pageKey = welcome.PageKey
	return reply
}

type session struct {
	Operator struct {
		Name  string
		Roles []string
	}
	Issuers []string
}

func (v visitor) session(r replica) (s session) {
	_, body := v.send(http.MethodGet, r.url+"/auth/session")
	must(s, json.Unmarshal([]byte(body), &s))
	return s
}

// startIssuer runs github.com/zitadel/oidc with a public and a confidential client. It is
// on localhost, which to a browser is another site than 127.0.0.1. Its one user is id2.
func startIssuer(t *testing.T, callback string) (issuer string) {
	server := httptest.NewUnstartedServer(nil)
	issuer = "http://localhost:" + strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
	store := storage.NewStorageWithClients(storage.NewUserStore(issuer), map[string]*storage.Client{
		"public": storage.NativeClient("public", callback), "confidential": storage.WebClient("confidential", clientSecret, callback),
	})
	provider := must(op.NewProvider(&op.Config{CryptoKey: [32]byte{1}, CodeMethodS256: true}, store, op.StaticIssuer(issuer), op.WithAllowInsecure()))
	routes := http.NewServeMux()
	routes.Handle("/", provider)
	routes.HandleFunc("GET /login/username", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><link rel="icon" href="data:,"><form method="post"><button>Continue</button></form>`)
	})
	routes.HandleFunc("POST /login/username", func(w http.ResponseWriter, r *http.Request) {
		id := r.FormValue("authRequestID")
		must(id, store.CheckUsernamePassword("test-user2", "verysecure", id))
		http.Redirect(w, r, op.AuthCallbackURL(provider)(op.ContextWithIssuer(r.Context(), issuer), id), http.StatusSeeOther)
	})
	server.Config.Handler = routes
	server.Start()
	t.Cleanup(server.Close)
	return issuer
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
