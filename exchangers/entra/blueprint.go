package entra

import (
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/go-jose/go-jose/v4"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/signing"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/secret"
)

// Blueprint is the application that agents are made from, with exactly one credential.
type Blueprint struct {
	BlueprintID  string       `yaml:"blueprint_id,required"`
	ClientSecret secret.Value `yaml:"client_secret"`
	// Certificate is PEM, with its RSA key.
	Certificate secret.Value `yaml:"certificate"`
	// SendCertificateChain is for trust by subject name and issuer.
	SendCertificateChain bool              `yaml:"send_certificate_chain"`
	ManagedIdentity      *ManagedIdentity  `yaml:"managed_identity"`
	WorkloadIdentity     *WorkloadIdentity `yaml:"workload_identity"`
}

// ManagedIdentity is an identity of the Azure host, which the blueprint trusts.
type ManagedIdentity struct {
	// ClientID names a user-assigned identity. Left out, it is the system-assigned one.
	ClientID string `yaml:"client_id"`
}

// WorkloadIdentity is a federated token in a file, which the blueprint trusts.
type WorkloadIdentity struct {
	// TokenFile, left out, is the one that AZURE_FEDERATED_TOKEN_FILE names.
	TokenFile exchangers.Path `yaml:"token_file"`
}

// firstStepKey covers all that a first-step token depends on, and not the API's scopes.
func (e *Exchanger) firstStepKey() secret.Value {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %q %q %q %#v %#v", e.tokenURL(), e.BlueprintID, e.AgentID, e.exchangeScope(),
		e.ClientSecret.Reveal(), e.Certificate.Reveal(), e.ManagedIdentity, e.WorkloadIdentity)
	return secret.New(fmt.Sprintf("entra/%x", hash.Sum(nil)))
}

// firstStep does not go through an azidentity credential: those know nothing of
// fmi_path, so their cache would hand one agent the token of another.
func (e *Exchanger) firstStep(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	client := oauth.Client{TokenURL: e.tokenURL(), ClientID: e.BlueprintID, ClientSecret: e.ClientSecret, AuthStyle: oauth.Body}
	reply, err := client.Send(ctx, req, oauth.Grant{
		Type: oauth.ClientCredentials, Scopes: []string{e.exchangeScope()}, Form: url.Values{"fmi_path": {e.AgentID}},
		ClientAssertion: func() (secret.Value, error) { return e.blueprintAssertion(ctx, req) },
		Refine:          func(failure *exchangers.Error, body []byte) { parseRefusal(body).refine(failure) },
	})
	return reply.Token, err
}

// blueprintAssertion returns none for a blueprint that has a secret.
func (e *Exchanger) blueprintAssertion(ctx context.Context, req exchangers.Request) (secret.Value, error) {
	switch {
	case !e.Certificate.IsZero():
		return e.certificateAssertion()
	case e.ManagedIdentity != nil:
		return e.ManagedIdentity.token(ctx, req.Transport, e.exchangeScope())
	case e.WorkloadIdentity != nil:
		return oauth.ReadToken(cmp.Or(e.WorkloadIdentity.TokenFile, exchangers.Path(os.Getenv("AZURE_FEDERATED_TOKEN_FILE"))))
	}
	return secret.Value{}, nil
}

func (e *Exchanger) certificateAssertion() (secret.Value, error) {
	chain, key, err := azidentity.ParseCertificates([]byte(e.Certificate.Reveal()), nil)
	private, isRSA := key.(*rsa.PrivateKey)
	leaf := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return isRSA && private.PublicKey.Equal(c.PublicKey) })
	if err != nil || leaf < 0 {
		return secret.Value{}, &exchangers.Error{Failure: exchangers.Permanent,
			Problem: "certificate does not hold a certificate and its RSA key", Hint: "put both in one PEM file, with the key not encrypted"}
	}
	thumbprint := sha256.Sum256(chain[leaf].Raw)
	header := map[jose.HeaderKey]any{"x5t#S256": base64.RawURLEncoding.EncodeToString(thumbprint[:])}
	if e.SendCertificateChain {
		var leafFirst [][]byte // JSON writes each in base64, as x5c wants
		for _, certificate := range slices.Concat(chain[leaf:leaf+1], chain[:leaf], chain[leaf+1:]) {
			leafFirst = append(leafFirst, certificate.Raw)
		}
		header["x5c"] = leafFirst
	}
	return signing.NewSigner(private, jose.PS256).Sign(signing.Assertion{
		Issuer: e.BlueprintID, Subject: e.BlueprintID, Audience: string(e.tokenURL()),
		Lifetime: 5 * time.Minute, NotBefore: true, Header: header,
	})
}

func (m *ManagedIdentity) token(ctx context.Context, base *http.Transport, scope string) (secret.Value, error) {
	direct := cmp.Or(base, new(http.Transport)).Clone()
	direct.Proxy, direct.DisableKeepAlives = nil, true // the endpoint is the host's own, and must not be asked through a proxy

	var options azidentity.ManagedIdentityCredentialOptions
	options.Transport = exchangers.Request{Transport: direct}.Client()
	options.Retry.MaxRetries = -1
	if m.ClientID != "" {
		options.ID = azidentity.ClientID(m.ClientID)
	}
	credential, err := azidentity.NewManagedIdentityCredential(&options)
	if err != nil {
		return secret.Value{}, &exchangers.Error{Failure: exchangers.Permanent, Problem: "this host cannot use such a managed identity", Hint: managedIdentityHint}
	}
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
	if err != nil {
		return secret.Value{}, managedIdentityFailure(err)
	}
	return secret.New(token.Token), nil
}

const managedIdentityHint = "check that the gateway runs on Azure, and that the identity in managed_identity is assigned to its host"

// managedIdentityFailure drops azidentity's text, which can quote a whole reply.
func managedIdentityFailure(err error) error {
	failure := &exchangers.Error{Problem: "the managed identity endpoint gave no token"}
	if refusal, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && refusal.RawResponse != nil && refusal.RawResponse.StatusCode/100 != 2 {
		failure = exchangers.Refused(refusal.RawResponse)
		failure.Problem = fmt.Sprintf("the managed identity endpoint answered %d", failure.Status)
		if failure.Status == http.StatusNotFound || failure.Status == http.StatusGone {
			failure.Failure = exchangers.Passing // how Azure says that the endpoint is being updated
		}
	}
	failure.Hint = managedIdentityHint
	return failure
}
