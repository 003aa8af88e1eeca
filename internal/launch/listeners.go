package launch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/weburl"
)

const (
	// anyName stands where a client insists on a user or a database, which the gateway ignores.
	anyName    = "leasegate"
	maxCABytes = 1 << 20
)

// Why a command cannot be pointed at a listener.
var (
	ErrTwoDatabases   = errors.New("give at most one database, since the PG variables can name only one")
	ErrNothingToProxy = errors.New("--proxy needs a service that is not a database")
	ErrNoPostgres     = errors.New("the gateway has no listener for PostgreSQL clients")
	ErrNoForwardProxy = errors.New("the gateway has no forward proxy")
)

var (
	proxyVariables   = []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "npm_config_https_proxy", "npm_config_proxy"}
	noProxyVariables = []string{"NO_PROXY", "no_proxy", "npm_config_noproxy"}
	caVariables      = []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_PROXY_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS",
		"npm_config_cafile", "DENO_CERT", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	}
	// systemBundles are where Debian, Red Hat, SUSE, and macOS or Alpine keep their authorities.
	systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
)

// IsDatabase reports whether a lease is for PostgreSQL clients, and not for HTTP.
func IsDatabase(handle crp.Handle) bool {
	return handle.PostgresURL != "" || handle.CredentialDescriptor.Type == credential.ConnectionString
}

// DatabaseURL is what a PostgreSQL client connects to, or else [ErrNoPostgres].
func DatabaseURL(handle crp.Handle, password string) (*url.URL, error) {
	u, err := weburl.Parse(handle.PostgresURL, "postgres", "postgresql")
	if err != nil {
		return nil, ErrNoPostgres
	}
	u.User, u.Path = url.UserPassword(anyName, password), "/"+anyName
	return u, nil
}

// addDatabase points PostgreSQL clients at the gateway, if one of the leases is on a database.
func (e *environment) addDatabase(handles []crp.Handle) error {
	i := slices.IndexFunc(handles, IsDatabase)
	if i < 0 {
		return nil
	}
	if slices.ContainsFunc(handles[i+1:], IsDatabase) {
		return ErrTwoDatabases
	}
	password := handles[i].Lease.ID + "," + handles[i].SessionToken
	u, err := DatabaseURL(handles[i], password)
	if err != nil {
		return err
	}
	mode := cmp.Or(u.Query().Get("sslmode"), "verify-full")

	// The first two would send the lease elsewhere, and the gateway would refuse or fail the rest.
	e.unset("PGHOSTADDR", "PGSERVICE", "PGOPTIONS", "PGCHANNELBINDING", "PGREQUIREAUTH", "PGSSLNEGOTIATION", "PGSSLROOTCERT")
	e.set(u.Hostname(), "PGHOST")
	e.set(cmp.Or(u.Port(), "5432"), "PGPORT")
	e.set(anyName, "PGUSER", "PGDATABASE")
	e.set(password, "PGPASSWORD")
	e.set(mode, "PGSSLMODE")
	e.set(u.String(), "DATABASE_URL")
	if !strings.HasPrefix(mode, "verify") {
		return nil
	}
	return e.trust(nil, "PGSSLROOTCERT")
}

// addProxy sends the command's HTTP through the gateway's forward proxy.
func (e *environment) addProxy(ctx context.Context, handles []crp.Handle) error {
	handles = slices.DeleteFunc(slices.Clone(handles), IsDatabase)
	if len(handles) == 0 {
		return ErrNothingToProxy
	}
	u, err := weburl.Parse(handles[0].ForwardProxyURL, "http", "https")
	if err != nil {
		return ErrNoForwardProxy
	}
	ca, err := e.fetchProxyCA(ctx)
	if err != nil {
		return fmt.Errorf("fetching the forward proxy's CA: %w", err)
	}
	var ids []string
	for _, handle := range handles {
		ids = append(ids, handle.Lease.ID)
	}
	u.User = url.UserPassword(anyName, strings.Join(ids, ","))

	e.unset(slices.Concat(proxyVariables, noProxyVariables, caVariables, []string{"ALL_PROXY"})...)
	e.set(u.String(), proxyVariables...)
	e.set(bypassFor(handles[0].ProxyBaseURL), noProxyVariables...)
	e.set("1", "NODE_USE_ENV_PROXY")
	return e.trust(ca, caVariables...)
}

// bypassFor keeps calls to the gateway itself off the proxy. On loopback it names
// the port, since an upstream may be there too.
func bypassFor(baseURL string) string {
	switch u, err := url.Parse(baseURL); {
	case err != nil:
		return ""
	case weburl.IsLoopback(u.Hostname()):
		return u.Host
	default:
		return u.Hostname()
	}
}

func (e *environment) fetchProxyCA(ctx context.Context) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(e.gateway.URL, "/")+crp.ProxyCAPath, nil)
	if err != nil {
		return nil, err
	}
	direct := *e.gateway.HTTP
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	reply, err := direct.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxCABytes))
	if err == nil && (reply.StatusCode != http.StatusOK || !x509.NewCertPool().AppendCertsFromPEM(text)) {
		err = fmt.Errorf("the gateway answered %d, and no certificate", reply.StatusCode)
	}
	return text, err
}

// trust points variables at a new file that holds ca, --ca-file and the system's
// authorities. Most tools read such a file instead of the system's, not beside it.
func (e *environment) trust(ca []byte, names ...string) error {
	parts := [][]byte{ca}
	if e.gatewayCAFile != "" {
		text, err := os.ReadFile(e.gatewayCAFile)
		if err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
		parts = append(parts, text)
	}
	for _, path := range append([]string{os.Getenv("SSL_CERT_FILE")}, systemBundles...) {
		if text, err := os.ReadFile(path); err == nil {
			parts = append(parts, text)
			break
		}
	}
	file, err := os.CreateTemp("", "leasegate-ca-*.pem")
	if err != nil {
		return err
	}
	e.files = append(e.files, file.Name())
	e.set(file.Name(), names...)
	_, err = file.Write(bytes.Join(parts, []byte("\n")))
	return errors.Join(err, file.Close())
}

func (e *environment) removeFiles() {
	for _, path := range e.files {
		_ = os.Remove(path) // it holds nothing secret
	}
}
