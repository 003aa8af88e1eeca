package authn

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/leasegate/leasegate/internal/weburl"
)

type metadata struct {
	Issuer                string `json:"issuer"`
	JWKSURI               string `json:"jwks_uri"`
	AuthorizationEndpoint string `json:"authorization_endpoint"`
	TokenEndpoint         string `json:"token_endpoint"`
}

func (s keySource) discover(ctx context.Context, client *http.Client) (m metadata, err error) {
	document, err := get(ctx, client, strings.TrimSuffix(s.issuer, "/")+"/.well-known/openid-configuration")
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(document, &m); err != nil {
		return m, fmt.Errorf("the discovery document of %s is malformed: %w", s.issuer, err)
	}
	if m.Issuer != s.issuer {
		return m, fmt.Errorf("the discovery document of %s is for the issuer %.200q", s.issuer, m.Issuer)
	}
	return m, nil
}

// Endpoints is where an issuer signs people in, and a client that trusts it.
type Endpoints struct {
	Authorization, Token string
	Client               *http.Client
}

// Discover asks the issuer where it signs people in.
func (j *JWT) Discover(ctx context.Context) (Endpoints, error) {
	if _, err := weburl.ParseHTTP(j.Issuer, j.AllowPlaintext); err != nil {
		return Endpoints{}, fmt.Errorf("issuer: %w", err)
	}
	client, err := j.source().client()
	if err != nil {
		return Endpoints{}, fmt.Errorf("ca_file: %w", err)
	}
	m, err := j.source().discover(ctx, client)
	if err != nil {
		return Endpoints{}, err
	}
	for _, endpoint := range []string{m.AuthorizationEndpoint, m.TokenEndpoint} {
		if _, err := weburl.ParseHTTP(endpoint, j.AllowPlaintext); err != nil {
			return Endpoints{}, fmt.Errorf("the authorization or token endpoint of %s: %w", j.Issuer, err)
		}
	}
	return Endpoints{m.AuthorizationEndpoint, m.TokenEndpoint, client}, nil
}
