package postgres

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/weburl"
	"github.com/leasegate/leasegate/secret"
)

const (
	verifyFull = "verify-full"
	// maxLoginMessage bounds what a database can make the gateway hold before the relay begins.
	maxLoginMessage = 1 << 20
)

// libpqTuning are keywords that tune libpq itself, and that the server would refuse.
var libpqTuning = []string{
	"fallback_application_name", "gssencmode", "keepalives", "keepalives_count", "keepalives_idle",
	"keepalives_interval", "sslcompression", "tcp_user_timeout",
}

// settingsOf returns where a service's database is, and how to log in to it.
func settingsOf(service *config.Service, injection *credential.Injection) (settings, error) {
	if service.URL == nil {
		return parseSettings(injection.Token.Reveal())
	}
	s, err := parseSettings(service.URL.String())
	if err != nil {
		return nil, err
	}
	s["password"] = injection.Token.Reveal()
	// A credential's own user name can differ by identity, which the upstream's cannot.
	basic := http.Request{Header: http.Header{"Authorization": {injection.Value.Reveal()}}}
	if user, _, named := basic.BasicAuth(); named {
		s.set("user", user)
	}
	return s, nil
}

// configure returns how to log in, with the service's rules for TLS laid over the settings' own.
func configure(s settings, service *config.Service, secrets secret.Resolver) (*pgconn.Config, error) {
	hosts := strings.Split(s["host"], ",")
	switch {
	case slices.Contains(hosts, "") || s["user"] == "":
		return nil, fmt.Errorf("%w: they must name a host and a user", errSettings)
	case s["service"]+s["servicefile"]+s["passfile"]+s["hostaddr"] != "":
		return nil, fmt.Errorf("%w: service, servicefile, passfile and hostaddr are not supported", errSettings)
	}
	remote := slices.ContainsFunc(hosts, func(host string) bool { return !weburl.IsLoopback(host) && !filepath.IsAbs(host) })
	if remote && !service.AllowPlaintext || service.RootCAs != nil {
		s["sslmode"] = verifyFull
	}
	if remote && s["sslmode"] != verifyFull {
		// Whoever answers could ask for the password itself, or for an MD5 hash of it.
		if s["require_auth"] == "" {
			s["require_auth"] = "scram-sha-256,none"
		} else {
			s["require_auth"] = "scram-sha-256"
		}
	}

	target, err := pgconn.ParseConfig(s.complete())
	if err != nil {
		return nil, fmt.Errorf("%w: a keyword has a value that it cannot take, or names a file that cannot be read", errSettings)
	}
	maps.DeleteFunc(target.RuntimeParams, func(name, _ string) bool { return s[name] == "" || slices.Contains(libpqTuning, name) })
	target.MaxProtocolMessageBodyLen = maxLoginMessage
	if target.ConnectTimeout == 0 {
		target.ConnectTimeout = service.Timeouts.Connect
	}
	for _, attempt := range append([]*pgconn.FallbackConfig{{TLSConfig: target.TLSConfig}}, target.Fallbacks...) {
		if attempt.TLSConfig != nil && service.RootCAs != nil {
			attempt.TLSConfig.RootCAs = service.RootCAs
		}
		if attempt.TLSConfig != nil && service.ClientCert != nil {
			attempt.TLSConfig.GetClientCertificate = service.ClientCert.Client(secrets)
		}
	}
	return target, nil
}
