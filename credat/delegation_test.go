package credat_test

import (
	"crypto/elliptic"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
)

var algorithms = []credattest.Algorithm{credattest.ES256, credattest.EdDSA}

func TestEveryPairOfAlgorithmsLogsIn(t *testing.T) {
	for _, ownerAlg := range algorithms {
		for _, agentAlg := range algorithms {
			f := newFixture(t, func(f *fixture) {
				f.owner, f.agent = credattest.New(ownerAlg), credattest.New(agentAlg)
				f.opts.Owners = append(f.opts.Owners, credat.Owner{DID: f.owner.DID})
			})
			login := f.wantLogin(f.logIn(f.delegate(grant{})), accepted)
			if login.Agent != f.agent.DID || login.Owner != f.owner.DID || !slices.Equal(login.Scopes, read) {
				t.Errorf("%s owner, %s agent: got %+v", ownerAlg, agentAlg, login)
			}
		}
	}
}

func TestClaims(t *testing.T) {
	past, future := start.Add(-time.Hour), start.Add(time.Hour)
	for name, c := range map[string]struct {
		grant grant
		want  credat.Code
	}{
		"dates without times":       {grant{Claims: object{"validFrom": "2030-01-01", "validUntil": "2030-01-02"}}, accepted},
		"this server as audience":   {grant{Claims: object{"aud": serverDID}}, accepted},
		"another as audience":       {grant{Claims: object{"aud": []string{"did:web:other.example.com"}}}, credat.DelegationInvalid},
		"expired":                   {grant{Until: past}, credat.DelegationExpired},
		"expires this instant":      {grant{Until: start}, credat.DelegationExpired},
		"exp is zero":               {grant{Claims: object{"exp": 0}}, credat.DelegationExpired},
		"exp is null":               {grant{Claims: object{"exp": nil}}, credat.DelegationInvalid},
		"exp is huge":               {grant{Claims: object{"exp": 1e300}}, accepted},
		"validUntil alone":          {grant{Claims: object{"validUntil": past}}, credat.DelegationExpired},
		"validUntil in the year 1":  {grant{Claims: object{"validUntil": "0001-01-01"}}, credat.DelegationExpired},
		"validUntil unreadable":     {grant{Until: future, Claims: object{"validUntil": "soon"}}, credat.DelegationInvalid},
		"constraints.validUntil":    {grant{Until: future, Constraints: object{"validUntil": past}}, credat.DelegationExpired},
		"validFrom ahead":           {grant{Claims: object{"validFrom": future}}, credat.DelegationNotYetValid},
		"nbf ahead":                 {grant{Claims: object{"nbf": future.Unix()}}, credat.DelegationNotYetValid},
		"validFrom unreadable":      {grant{Claims: object{"validFrom": "soon"}}, credat.DelegationInvalid},
		"unknown constraint":        {grant{Constraints: object{"region": "eu"}}, credat.ConstraintViolation},
		"constraint in other case":  {grant{Constraints: object{"RateLimit": 5}}, credat.ConstraintViolation},
		"undisclosed constraints":   {grant{Claims: object{"constraints": object{"region": "eu"}}}, credat.ConstraintViolation},
		"constraints twice":         {grant{Constraints: object{}, Claims: object{"constraints": object{}}}, credat.DelegationInvalid},
		"constraints are a list":    {grant{Claims: object{"constraints": []int{1}}}, credat.DelegationInvalid},
		"null domains":              {grant{Constraints: object{"allowedDomains": nil}}, credat.DelegationInvalid},
		"null value":                {grant{Constraints: object{"maxTransactionValue": nil}}, credat.DelegationInvalid},
		"value as text":             {grant{Constraints: object{"maxTransactionValue": "5"}}, credat.DelegationInvalid},
		"negative rate":             {grant{Constraints: object{"rateLimit": -1}}, credat.DelegationInvalid},
		"no scopes":                 {grant{Scopes: []string{}}, credat.DelegationScopeInvalid},
		"other typ":                 {grant{Header: object{"typ": "JWT"}}, credat.DelegationInvalid},
		"other vct":                 {grant{Claims: object{"vct": "Other"}}, credat.DelegationInvalid},
		"other _sd_alg":             {grant{Claims: object{"_sd_alg": "md5"}}, credat.DelegationInvalid},
		"other sub":                 {grant{Claims: object{"sub": "did:web:other.example.com"}}, credat.DelegationInvalid},
		"other owner":               {grant{Claims: object{"owner": "did:web:other.example.com"}}, credat.DelegationInvalid},
		"other iss":                 {grant{Claims: object{"iss": "did:web:other.example.com"}}, credat.DelegationSignatureInvalid},
		"no agent":                  {grant{Claims: object{"agent": nil, "sub": nil}}, credat.DelegationInvalid},
		"alg is not the key's":      {grant{Header: object{"alg": "HS256"}}, credat.DelegationSignatureInvalid},
		"critical header":           {grant{Header: object{"crit": []string{"x"}}}, credat.CredentialInvalidFormat},
		"chain":                     {grant{Claims: object{"_parentDelegation": "x"}}, credat.DelegationInvalid},
		"unknown kind of status":    {grant{Claims: object{"status": object{"ocsp": "x"}}}, credat.DelegationInvalid},
		"more than the size allows": {grant{Scopes: []string{strings.Repeat("s", 30_000)}}, credat.CredentialInvalidFormat},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.logIn(f.delegate(c.grant)).want(t, c.want)
		})
	}
}

func TestAHolderCannotChangeItsDisclosures(t *testing.T) {
	f := newFixture(t)
	parts := strings.Split(f.delegate(grant{Constraints: object{"rateLimit": 1}}), "~")
	signed, scopes, constraints := parts[0], parts[1], parts[2]
	admin := strings.Split(f.delegate(grant{Scopes: []string{"admin"}}), "~")[1]

	for name, c := range map[string]struct {
		disclosures []string
		want        credat.Code
	}{
		"constraints withheld": {[]string{scopes}, credat.DelegationInvalid},
		"scopes withheld":      {[]string{constraints}, credat.DelegationScopeInvalid},
		"scopes replaced":      {[]string{admin, constraints}, credat.DelegationScopeInvalid},
		"one added":            {[]string{scopes, constraints, admin}, credat.DelegationInvalid},
		"one for another":      {[]string{scopes, scopes}, credat.DelegationInvalid},
		"garbage":              {[]string{scopes, constraints, "!"}, credat.CredentialInvalidFormat},
	} {
		t.Run(name, func(t *testing.T) {
			f.logIn(signed+"~"+strings.Join(c.disclosures, "~")+"~").want(t, c.want)
		})
	}

	// A rate limit is counted by ID, so a new spelling must not give a new one.
	asIssued := f.wantLogin(f.logIn(strings.Join(parts, "~")), accepted)
	reordered := f.wantLogin(f.logIn(signed+"~"+constraints+"~"+scopes), accepted)
	if asIssued.ID != reordered.ID {
		t.Error("reordering the disclosures changed the delegation's ID")
	}
}

func TestOneOwnerCannotSignForAnother(t *testing.T) {
	other := credattest.New(credattest.ES256)
	f := newFixture(t, func(f *fixture) { f.opts.Owners = append(f.opts.Owners, credat.Owner{DID: other.DID}) })
	other.DID = f.owner.DID
	f.logIn(other.Delegate(f.agent.DID, grant{Scopes: read})).want(t, credat.DelegationSignatureInvalid)
}

func highS(signature string) string {
	raw, _ := base64.RawURLEncoding.DecodeString(signature)
	s := new(big.Int).SetBytes(raw[32:])
	s.Sub(elliptic.P256().Params().N, s).FillBytes(raw[32:])
	return base64.RawURLEncoding.EncodeToString(raw)
}

func TestProofs(t *testing.T) {
	f := newFixture(t, func(f *fixture) { f.agent = credattest.New(credattest.ES256) })
	thief := credattest.New(credattest.ES256)
	for name, change := range map[string]func(*credat.Presentation){
		"another agent presents": func(p *credat.Presentation) { p.From, p.Proof = thief.DID, thief.Sign(p.Nonce) },
		"from names another":     func(p *credat.Presentation) { p.From = thief.DID },
		"another key signs":      func(p *credat.Presentation) { p.Proof = thief.Sign(p.Nonce) },
		"another nonce signed":   func(p *credat.Presentation) { p.Nonce = f.challenge().Nonce },
		"high S":                 func(p *credat.Presentation) { p.Proof = highS(p.Proof) },
		"not base64":             func(p *credat.Presentation) { p.Proof = "!!!" },
		"empty":                  func(p *credat.Presentation) { p.Proof = "" },
	} {
		t.Run(name, func(t *testing.T) {
			p := f.agent.Present(f.challenge(), f.delegate(grant{}))
			change(&p)
			f.present(p).want(t, credat.HandshakeVerificationFailed)
		})
	}
}

func TestALoginKeepsItsConstraintsThroughJSON(t *testing.T) {
	f := newFixture(t, func(f *fixture) { f.opts.CustomConstraints = []string{"region"} })
	login := f.wantLogin(f.logIn(f.delegate(grant{Until: start.Add(2 * time.Hour), Constraints: object{
		"maxTransactionValue": 0, "allowedDomains": []string{}, "rateLimit": 2.9, "region": "eu", "validUntil": start.Add(time.Minute),
	}})), accepted)

	var stored credat.Login
	text, err := json.Marshal(login)
	if err != nil || json.Unmarshal(text, &stored) != nil {
		t.Fatalf("%s: %v", text, err)
	}
	want := credat.Constraints{
		MaxTransactionValue: new(0.0), AllowedDomains: []string{}, RateLimit: new(2),
		Custom: map[string]json.RawMessage{"region": json.RawMessage(`"eu"`)},
	}
	if !reflect.DeepEqual(stored.Constraints, want) || !stored.NotAfter.Equal(start.Add(time.Minute)) {
		t.Errorf("got %s", text)
	}
}

// FuzzDelegation signs what the fuzzer makes up, so that it gets past the signature to
// the claims, and also tries it unsigned.
func FuzzDelegation(fuzz *testing.F) {
	b64 := base64.RawURLEncoding
	server := newFixture(fuzz, func(f *fixture) {
		f.owner = credattest.New(credattest.EdDSA)
		f.owner.DID = "did:web:owner.example.com"
		f.opts.Owners = []credat.Owner{{DID: f.owner.DID, Key: f.owner.Key()}}
	})
	for _, g := range []grant{{}, {
		Until: start.Add(time.Hour), StatusURL: "https://owner.example.com/1",
		Constraints: object{"rateLimit": 1, "allowedDomains": read, "maxTransactionValue": 1.5, "validUntil": "2031-01-01"},
	}, {Claims: object{"constraints": object{"rateLimit": 1}, "validFrom": "2020-01-01", "aud": serverDID}}} {
		token := server.delegate(g)
		signed, disclosures, _ := strings.Cut(token, "~")
		header, _ := b64.DecodeString(strings.Split(signed, ".")[0])
		payload, _ := b64.DecodeString(strings.Split(signed, ".")[1])
		fuzz.Add(header, payload, disclosures)
	}
	fuzz.Fuzz(func(t *testing.T, header, payload []byte, disclosures string) {
		input := b64.EncodeToString(header) + "." + b64.EncodeToString(payload)
		for _, unsigned := range []string{input + "." + disclosures, disclosures} {
			if _, err := server.auth.VerifyDelegation(unsigned); err == nil {
				t.Fatal("accepted a token that the owner did not sign")
			}
		}
		d, err := server.auth.VerifyDelegation(input + "." + server.owner.Sign(input) + "~" + disclosures)
		if err != nil {
			return
		}
		_, unstorable := json.Marshal(d)
		expired := !d.NotAfter.IsZero() && !d.NotAfter.After(start)
		if unstorable != nil || expired || d.Owner != server.owner.DID || len(d.Scopes) == 0 || credat.CheckDID(d.Agent) != nil {
			t.Fatalf("accepted %+v", d)
		}
	})
}
