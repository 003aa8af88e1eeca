package credat_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
)

func jsonText(value object) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestKeysParseRawOrAsJWK(t *testing.T) {
	for range 16 { // both parities of y
		for _, algorithm := range algorithms {
			id := credattest.New(algorithm)
			key, err := credat.ParseKey(string(id.JWK()))
			if err != nil || key.String() != id.Key().String() || !key.Signed("m", id.Sign("m")) {
				t.Fatalf("%s gave %v, %v", id.JWK(), key, err)
			}
		}
	}
	zeros := strings.Repeat("A", 43)
	for _, bad := range []string{
		"", "!", "AAAA", zeros + "A", "{", `{"kty":"oct","k":"` + zeros + `"}`,
		`{"kty":"EC","crv":"P-256","x":"` + zeros + `","y":"` + zeros + `"}`,
		`{"kty":"OKP","crv":"Ed25519","x":"` + zeros + `","d":"` + zeros + `"}`,
	} {
		if _, err := credat.ParseKey(bad); err == nil {
			t.Errorf("%q was taken for a public key", bad)
		}
	}
}

func TestDocumentURLs(t *testing.T) {
	for did, want := range map[string]string{
		"did:web:example.com":          "https://example.com/.well-known/did.json",
		"did:web:example.com:a:b":      "https://example.com/a/b/did.json",
		"did:web:example.com%3A8443:a": "https://example.com:8443/a/did.json",
		"did:web:a%40example.com":      "",
		"did:web:example.com%2Fa":      "",
		"did:web:example.com:..:a":     "",
	} {
		if got, _ := credat.DocumentURL(did); got != want {
			t.Errorf("%s is at %q, want %q", did, got, want)
		}
	}
}

func TestPinnedAndResolvedAgentKeys(t *testing.T) {
	pinned, resolved := credattest.New(credattest.ES256), credattest.New(credattest.EdDSA)
	pinned.DID, resolved.DID = "did:example:pinned", "did:example:resolved"
	var asked []string
	f := newFixture(t, func(f *fixture) {
		f.owner.DID = "did:example:owner"
		f.opts.Owners = []credat.Owner{{
			DID: f.owner.DID, Key: f.owner.Key(), AgentKeys: map[string]credat.PublicKey{pinned.DID: pinned.Key()},
			ResolveAgent: func(_ context.Context, did string) (credat.PublicKey, error) {
				if asked = append(asked, did); did == resolved.DID {
					return resolved.Key(), nil
				}
				return credat.PublicKey{}, errors.New("unknown")
			},
		}}
	})
	f.logIn(f.agent.Delegate(f.agent.DID, grant{Scopes: read})).want(t, credat.DelegationSignatureInvalid)
	if len(asked) > 0 {
		t.Errorf("an anonymous caller had %v resolved", asked)
	}
	f.logIn(f.delegate(grant{})).want(t, credat.ConfigurationError)
	for _, f.agent = range []*credattest.Identity{pinned, resolved} {
		f.logIn(f.delegate(grant{})).want(t, accepted)
	}

	// A pinned key answers for its own DID alone.
	pinned.DID, f.agent = resolved.DID, pinned
	f.logIn(f.delegate(grant{})).want(t, credat.HandshakeVerificationFailed)
}

func newWebFixture(t *testing.T) (*fixture, *credattest.Host) {
	host := credattest.NewHost(t)
	return newFixture(t, func(f *fixture) {
		host.Publish("owner", f.owner)
		host.Publish("agent", f.agent)
	}, trusting(host)), host
}

func TestDocumentsAreFetchedOnceAndFollowed(t *testing.T) {
	f, host := newWebFixture(t)
	token := f.delegate(grant{})
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() {
			if r := f.logIn(token); !r.Authenticated {
				t.Error(r.text)
			}
		})
	}
	if group.Wait(); host.Requests() != 2 {
		t.Errorf("two documents took %d requests", host.Requests())
	}

	login := f.logIn(token)
	host.Publish("owner", credattest.New(credattest.ES256))
	f.advance(5 * time.Minute)
	f.wantLogin(login, credat.DelegationSignatureInvalid)
}

func TestDocuments(t *testing.T) {
	const path = "/agent/did.json"
	for name, c := range map[string]struct {
		change func(doc object)
		want   credat.Code
	}{
		"relative reference": {func(doc object) { doc["authentication"] = []string{"#key-0"} }, accepted},
		"embedded key": {func(doc object) {
			doc["authentication"], doc["verificationMethod"] = doc["verificationMethod"], nil
		}, accepted},
		"key for another purpose": {func(doc object) { delete(doc, "authentication") }, credat.HandshakeVerificationFailed},
		"of another DID":          {func(doc object) { doc["id"] = serverDID }, credat.ConfigurationError},
		"too large":               {func(doc object) { doc["padding"] = strings.Repeat(" ", 64<<10) }, credat.ConfigurationError},
		"too many keys":           {func(doc object) { doc["authentication"] = slices.Repeat([]string{"#key-0"}, 9) }, credat.ConfigurationError},
	} {
		t.Run(name, func(t *testing.T) {
			f, host := newWebFixture(t)
			doc := f.agent.Document()
			c.change(doc)
			host.Serve(path, jsonText(doc))
			f.logIn(f.delegate(grant{})).want(t, c.want)
		})
	}

	t.Run("redirected, then repaired", func(t *testing.T) {
		f, host := newWebFixture(t)
		host.Serve("/moved", jsonText(f.agent.Document()))
		host.Handle(path, http.RedirectHandler("/moved", http.StatusFound).ServeHTTP)
		for range 3 {
			f.logIn(f.delegate(grant{})).want(t, credat.ConfigurationError)
		}
		if host.Requests() != 2 {
			t.Errorf("got %d requests, want one for the owner and one for the agent", host.Requests())
		}
		host.Publish("agent", f.agent)
		f.advance(5 * time.Second)
		f.logIn(f.delegate(grant{})).want(t, accepted)
	})
}

// Both the resolver and the dialer are injected, and the dialer connects to nothing.
func TestOnlyPublicAddressesAreDialled(t *testing.T) {
	dialled := func(allowPrivate bool, answers ...string) (addresses []string) {
		f := newFixture(t, func(f *fixture) {
			f.agent.DID = "did:web:localhost"
			f.opts.Owners[0].AllowPrivateAddresses = allowPrivate
		})
		f.auth.SetNetwork(func(string) (addrs []netip.Addr) {
			for _, answer := range answers {
				addrs = append(addrs, netip.MustParseAddr(answer))
			}
			return addrs
		}, func(address string) (net.Conn, error) {
			addresses = append(addresses, address)
			return nil, errors.New("no network")
		})
		f.logIn(f.delegate(grant{})).want(t, credat.ConfigurationError)
		return addresses
	}

	if got := dialled(false,
		"127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "0.1.2.3",
		"192.0.0.1", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fd00::1",
		"fec0::1%eth0", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001::1",
	); got != nil {
		t.Errorf("dialled %v", got)
	}
	want := []string{"203.0.113.7:443", "[2001:db8::7]:443"}
	if got := dialled(false, "10.0.0.1", "::ffff:203.0.113.7", "2001:db8::7"); !slices.Equal(got, want) {
		t.Errorf("dialled %v, want the checked addresses %v", got, want)
	}
	if got := dialled(true, "127.0.0.1"); !slices.Equal(got, []string{"localhost:443"}) {
		t.Errorf("with private addresses allowed, dialled %v", got)
	}
}

func TestAStatusListEndsALogin(t *testing.T) {
	f, host := newWebFixture(t)
	url := host.PublishStatus(f.owner, 8, 14)
	token := f.delegate(grant{StatusURL: url, StatusIndex: 9})
	login := f.logIn(token).want(t, accepted)
	f.logIn(f.delegate(grant{StatusURL: url, StatusIndex: 14})).want(t, credat.DelegationRevoked)

	host.Handle("/status", http.NotFound)
	f.advance(29 * time.Second)
	f.wantLogin(login, accepted)
	f.advance(time.Second)
	f.wantLogin(login, credat.DelegationInvalid)

	host.PublishStatus(f.owner)
	f.advance(5 * time.Second)
	f.wantLogin(login, accepted)

	host.PublishStatus(f.owner, 9)
	f.advance(time.Second)
	f.logIn(token).want(t, credat.DelegationRevoked)
	f.wantLogin(login, credat.DelegationRevoked)
}

func TestASlowStatusListIsBrieflyNoRevocation(t *testing.T) {
	f, host := newWebFixture(t)
	login := f.wantLogin(f.logIn(f.delegate(grant{StatusURL: host.PublishStatus(f.owner)})), accepted)
	host.Handle("/status", func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	impatient, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	f.advance(74 * time.Second)
	if err := f.auth.Vouch(impatient, login.Standing); err != nil {
		t.Errorf("while the list reloads: %v", err)
	}
	f.advance(time.Second)
	if err := f.auth.Vouch(impatient, login.Standing); codeOf(err) != credat.DelegationInvalid {
		t.Errorf("with a list too old to serve: %v", err)
	}
}

func TestAStatusListThatCannotBeTrustedDenies(t *testing.T) {
	f, host := newWebFixture(t)
	url := host.URL + "/status"
	forger := credattest.New(credattest.ES256)
	forger.DID = f.owner.DID
	for name, text := range map[string]string{
		"garbage":        "<html>",
		"another key":    forger.StatusList(credattest.List{URL: url}),
		"another list":   f.owner.StatusList(credattest.List{URL: url + "/2"}),
		"another issuer": f.owner.StatusList(credattest.List{URL: url, Claims: object{"iss": serverDID}}),
		"another typ":    f.owner.StatusList(credattest.List{URL: url, Header: object{"typ": "JWT"}}),
		"expired":        f.owner.StatusList(credattest.List{URL: url, Claims: object{"exp": start.Unix()}}),
		"not gzip":       f.owner.StatusList(credattest.List{URL: url, Claims: object{"status_list": object{"bits": 1, "lst": "AAAA"}}}),
		"inflates":       f.owner.StatusList(credattest.List{URL: url, Size: 16 << 20}),
		"too short":      f.owner.StatusList(credattest.List{URL: url, Size: 8}),
	} {
		t.Run(name, func(t *testing.T) {
			host.Serve("/status", text)
			f.advance(time.Minute)
			f.logIn(f.delegate(grant{StatusURL: url, StatusIndex: 8})).want(t, credat.DelegationInvalid)
		})
	}

	host.PublishStatus(f.owner)
	f.advance(time.Minute)
	for _, entry := range []object{{"uri": url}, {"uri": url, "idx": -1}, {"uri": "http" + url[5:], "idx": 0}} {
		f.logIn(f.delegate(grant{Claims: object{"status": object{"status_list": entry}}})).want(t, credat.DelegationInvalid)
	}
}
