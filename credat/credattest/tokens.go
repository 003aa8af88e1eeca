package credattest

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"time"
)

// Grant is what an owner delegates.
type Grant struct {
	Scopes      []string
	Constraints Object
	// Until is the expiry. Zero is never.
	Until time.Time
	// StatusURL, unless empty, names the list in which bit StatusIndex revokes the delegation.
	StatusURL   string
	StatusIndex int
	// Header and Claims are laid over those of the token.
	Header, Claims Object
}

// Delegate returns a delegation to an agent. Its disclosures are the scopes, then any constraints.
func (id *Identity) Delegate(agent string, grant Grant) string {
	disclosures, digests := "~", []string{}
	disclose := func(name string, value any) {
		text := encodeJSON([]any{rand.Text(), name, value})
		digest := sha256.Sum256([]byte(text))
		disclosures, digests = disclosures+text+"~", append(digests, encode(digest[:]))
	}
	disclose("scopes", grant.Scopes)
	if grant.Constraints != nil {
		disclose("constraints", grant.Constraints)
	}

	header := Object{"typ": "dc+sd-jwt", "kid": id.DID + "#key-0"}
	claims := Object{
		"iss": id.DID, "owner": id.DID, "sub": agent, "agent": agent, "iat": time.Now().Unix(),
		"vct": "AgentDelegationCredential", "_sd": digests, "_sd_alg": "sha-256",
	}
	if !grant.Until.IsZero() {
		claims["exp"], claims["validUntil"] = grant.Until.Unix(), grant.Until.UTC().Format(time.RFC3339Nano)
	}
	if grant.StatusURL != "" {
		claims["status"] = Object{"status_list": Object{"uri": grant.StatusURL, "idx": grant.StatusIndex}}
	}
	maps.Copy(header, grant.Header)
	maps.Copy(claims, grant.Claims)
	return id.jwt(header, claims) + disclosures
}

// List is a status list.
type List struct {
	URL     string
	Revoked []int
	// Size is the number of entries. Zero is 131,072.
	Size int
	// Header and Claims are laid over those of the token.
	Header, Claims Object
}

// StatusList returns a signed status list.
func (id *Identity) StatusList(list List) string {
	if list.Size == 0 {
		list.Size = 131_072
	}
	bits := make([]byte, list.Size/8)
	for _, index := range list.Revoked {
		bits[index/8] |= 1 << (7 - index%8)
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	must(writer.Write(bits))
	_ = writer.Close() // a buffer takes everything

	header := Object{"typ": "statuslist+jwt"}
	claims := Object{
		"iss": id.DID, "sub": list.URL, "iat": time.Now().Unix(),
		"status_list": Object{"bits": 1, "lst": encode(compressed.Bytes())},
	}
	maps.Copy(header, list.Header)
	maps.Copy(claims, list.Claims)
	return id.jwt(header, claims)
}

func (id *Identity) jwt(header, claims Object) string {
	if header["alg"] == nil {
		header["alg"] = id.algorithm
	}
	input := encodeJSON(header) + "." + encodeJSON(claims)
	return input + "." + id.Sign(input)
}

func encodeJSON(value any) string { return encode(must(json.Marshal(value))) }
