package credat_test

import (
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
)

// vectors holds tokens made by Credat's own SDK, with its verdicts.
type vectors struct {
	Now        time.Time
	Identities map[string]struct {
		DID, PublicKey string
		PublicJWK      json.RawMessage
		DIDDocument    json.RawMessage
	}
	StatusList    struct{ JWT string }
	Delegations   []vector
	Presentations []vector
	Constraints   []struct {
		Constraints credat.Constraints
		Context     struct {
			TransactionValue *float64
			Domain           string
			RateLimit        *int
		}
		Violated []string
	}
	DIDWebURLs []struct{ DID, URL string }
}

type vector struct {
	Name, OwnerKey, Token, Weakness string
	Challenge                       credat.Challenge
	Presentation                    credat.Presentation
	SDK                             struct {
		Valid        bool
		Agent, Owner string
		Scopes       []string
		Codes        []credat.Code
	}
}

// otherVerdicts lists every vector that does not get the SDK's verdict and first code.
var otherVerdicts = map[string]credat.Code{
	// The SDK accepts these.
	"custom-constraint":            credat.ConstraintViolation,
	"constraint-valid-until-past":  credat.DelegationExpired,
	"bad-valid-until":              credat.DelegationInvalid,
	"exp-zero":                     credat.DelegationExpired,
	"valid-until-past-no-exp":      credat.DelegationExpired,
	"iss-not-key-holder":           credat.DelegationSignatureInvalid,
	"alg-unknown-signed-es256":     credat.DelegationSignatureInvalid,
	"constraints-withheld":         credat.DelegationInvalid,
	"extra-disclosure":             credat.DelegationInvalid,
	"duplicate-disclosure":         credat.DelegationInvalid,
	"wrong-typ-and-vct":            credat.DelegationInvalid,
	"sub-differs":                  credat.DelegationInvalid,
	"status-revoked":               credat.DelegationRevoked,
	"chain":                        credat.DelegationInvalid,
	"chain-drops-constraints":      credat.DelegationInvalid,
	"chain-leaf-names-other-owner": credat.DelegationInvalid,
	"chain-signed-via-nonce":       credat.DelegationInvalid,
	// The SDK refuses these too. The codes for nonces are those of its HTTP binding.
	"chain-wrong-signer":      credat.DelegationInvalid,
	"chain-scope-widened":     credat.DelegationInvalid,
	"proof-not-base64":        credat.HandshakeVerificationFailed,
	"challenge-age-301s":      credat.ChallengeNotFound,
	"challenge-bad-timestamp": credat.ChallengeNotFound,
	"nonce-mismatch":          credat.ChallengeNotFound,
}

func (v vector) judge(t *testing.T, d *credat.Delegation, err error) {
	want, differs := otherVerdicts[v.Name]
	if !differs && !v.SDK.Valid {
		want = v.SDK.Codes[0]
	}
	switch {
	case codeOf(err) != want:
		t.Errorf("got %v, want %q", err, want)
	case err != nil:
	case v.Weakness != "" && v.Name != "relayed-challenge": // which no verifier can detect
		t.Errorf("accepted, although %s", v.Weakness)
	case d.Agent != v.SDK.Agent || d.Owner != v.SDK.Owner || !slices.Equal(d.Scopes, v.SDK.Scopes):
		t.Errorf("got %+v, want %+v", d, v.SDK)
	}
}

func TestVectorsFromTheSDK(t *testing.T) {
	path := os.Getenv("CREDAT_VECTORS")
	if path == "" {
		t.Skip("CREDAT_VECTORS names no file of vectors")
	}
	var all vectors
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &all) != nil || len(all.Delegations) == 0 {
		t.Fatalf("%s holds no vectors: %v", path, err)
	}

	// Every name leads to this host, which has the status list and the agents' documents.
	host := credattest.NewHost(t)
	host.Serve("/status/1", all.StatusList.JWT)
	for _, id := range all.Identities {
		if url, err := credat.DocumentURL(id.DID); err == nil {
			host.Serve(url[len("https://agents.example.com"):], string(id.DIDDocument))
		}
		if key, err := credat.ParseKey(string(id.PublicJWK)); err != nil || key.String() != id.PublicKey {
			t.Errorf("the JWK of %s gave %v, %v", id.DID, key, err)
		}
	}
	serverFor := func(t *testing.T, v vector) *fixture {
		f := newFixture(t, func(f *fixture) {
			key, _ := credat.ParseKey(all.Identities[v.OwnerKey].PublicKey)
			f.opts.Owners = []credat.Owner{{DID: all.Identities[v.OwnerKey].DID, Key: key, RootCAs: host.RootCAs()}}
		})
		f.auth.SetNetwork(func(string) []netip.Addr { return []netip.Addr{netip.MustParseAddr("203.0.113.7")} },
			func(string) (net.Conn, error) { return net.Dial("tcp", host.Listener.Addr().String()) })
		f.advance(all.Now.Sub(start))
		return f
	}

	for _, v := range all.Delegations {
		t.Run("delegation/"+v.Name, func(t *testing.T) {
			auth := serverFor(t, v).auth
			d, err := auth.VerifyDelegation(v.Token)
			if err == nil {
				err = auth.Vouch(t.Context(), d.Standing)
			}
			v.judge(t, d, err)
		})
	}
	for _, v := range all.Presentations {
		t.Run("presentation/"+v.Name, func(t *testing.T) {
			// The vector's nonce is not ours, so one of ours of the same age stands in for it.
			f, probe := serverFor(t, v), v.Presentation
			if issued, err := time.Parse(time.RFC3339, v.Challenge.Timestamp); err == nil && probe.Nonce == v.Challenge.Nonce {
				f.advance(issued.Sub(all.Now))
				probe.Nonce = f.challenge().Nonce
				f.advance(all.Now.Sub(issued))
			}
			d, err := f.auth.Verify(v.Presentation)
			if code := f.present(probe).Code; code == credat.ChallengeNotFound {
				err = &credat.Error{Code: code}
			}
			v.judge(t, d, err)
		})
	}

	for _, v := range all.Constraints {
		// Each context violates a constraint or leaves out a value, which denies here. With
		// harmless values filled in, the verdict is that of the SDK.
		action := credat.Action{TransactionValue: v.Context.TransactionValue, Rate: v.Context.RateLimit}
		if v.Context.Domain != "" {
			action.Domains = []string{v.Context.Domain}
		}
		if v.Constraints.Check(action) == nil {
			t.Errorf("%+v was allowed, with a value missing or too great", v.Context)
		}
		if action.TransactionValue == nil {
			action.TransactionValue = new(0.0)
		}
		if action.Rate == nil {
			action.Rate = new(0)
		}
		action.Domains = append([]string{}, action.Domains...)
		if err := v.Constraints.Check(action); (err != nil) != (len(v.Violated) > 0) {
			t.Errorf("%+v: got %v, want %v violated", v.Context, err, v.Violated)
		}
	}
	for _, v := range all.DIDWebURLs {
		if got, err := credat.DocumentURL(v.DID); got != v.URL {
			t.Errorf("%s: got %q, %v", v.DID, got, err)
		}
	}
}
