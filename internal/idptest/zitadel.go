package idptest

import (
	"context"
	"crypto"
	"errors"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

// Zitadel is a real OAuth server, github.com/zitadel/oidc, on its example storage.
// It offers client credentials, the JWT bearer grant and token exchange.
type Zitadel struct {
	// Issuer is the audience that it wants in an assertion.
	Issuer, TokenURL string

	provider *op.Provider
	store    *zitadelStore
}

// StartZitadel knows the given clients' secrets, and the given issuers' keys.
func StartZitadel(t testing.TB, secrets map[string]string, keys map[string]crypto.PublicKey) *Zitadel {
	server := httptest.NewUnstartedServer(nil)
	issuer := "http://" + server.Listener.Addr().String()
	clients := map[string]*storage.Client{}
	for id, secret := range secrets {
		clients[id] = storage.WebClient(id, secret)
	}
	store := &zitadelStore{Storage: storage.NewStorageWithClients(storage.NewUserStore(issuer), clients), keys: keys}
	provider, err := op.NewProvider(&op.Config{CryptoKey: [32]byte{1}, AuthMethodPost: true}, store, op.StaticIssuer(issuer), op.WithAllowInsecure())
	if err != nil {
		t.Fatal(err)
	}
	server.Config.Handler = provider
	server.Start()
	t.Cleanup(server.Close)
	return &Zitadel{Issuer: issuer, TokenURL: issuer + "/oauth/token", provider: provider, store: store}
}

// Lookup says what an access token stands for. Client is the actor of an exchanged
// token, whose subject is User; otherwise Client is the subject.
func (z *Zitadel) Lookup(token string) (Issued, bool) {
	plain, err := z.provider.Crypto().Decrypt(token)
	id, _, _ := strings.Cut(plain, ":")
	issued, ok := z.store.issued.Load(id)
	if err != nil || !ok {
		return Issued{}, false
	}
	return issued.(Issued), true
}

type zitadelStore struct {
	*storage.Storage
	keys   map[string]crypto.PublicKey
	issued sync.Map
}

type serviceClient struct{ op.Client }

func (serviceClient) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeClientCredentials}
}

func (s *zitadelStore) ClientCredentials(ctx context.Context, id, secret string) (op.Client, error) {
	if err := s.AuthorizeClientIDSecret(ctx, id, secret); err != nil {
		return nil, err
	}
	client, err := s.GetClientByClientID(ctx, id)
	return serviceClient{client}, err
}

func (*zitadelStore) ClientCredentialsTokenRequest(_ context.Context, id string, scopes []string) (op.TokenRequest, error) {
	return &oidc.JWTTokenRequest{Subject: id, Audience: []string{id}, Scopes: scopes}, nil
}

func (s *zitadelStore) GetKeyByIDAndClientID(_ context.Context, keyID, issuer string) (*jose.JSONWebKey, error) {
	if s.keys[issuer] == nil {
		return nil, errors.New("no such issuer")
	}
	return &jose.JSONWebKey{Key: s.keys[issuer], KeyID: keyID, Use: "sig"}, nil
}

func (*zitadelStore) ValidateJWTProfileScopes(_ context.Context, _ string, scopes []string) ([]string, error) {
	return scopes, nil
}

// ValidateTokenExchangeRequest lets any client exchange a token that the server has verified.
func (*zitadelStore) ValidateTokenExchangeRequest(_ context.Context, request op.TokenExchangeRequest) error {
	request.SetRequestedTokenType(oidc.AccessTokenType)
	return nil
}

func (s *zitadelStore) CreateAccessToken(ctx context.Context, request op.TokenRequest) (string, time.Time, error) {
	issued := Issued{Client: request.GetSubject(), Scope: strings.Join(request.GetScopes(), " ")}
	if exchange, ok := request.(op.TokenExchangeRequest); ok {
		issued.Client, issued.User = exchange.GetExchangeActor(), exchange.GetSubject()
	}
	id, expiry, err := s.Storage.CreateAccessToken(ctx, request)
	s.issued.Store(id, issued)
	return id, expiry, err
}
