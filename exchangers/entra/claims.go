package entra

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

const maxClaims = 4 << 10

// claims is a claims request (OpenID Connect Core, section 5.5), of which only the
// part about the access token matters here.
type claims struct {
	AccessToken map[string]json.RawMessage `json:"access_token"`
}

func parseClaims(text []byte) claims {
	var parsed claims
	if len(text) > maxClaims || json.Unmarshal(text, &parsed) != nil || parsed.AccessToken == nil {
		return claims{map[string]json.RawMessage{}}
	}
	return parsed
}

// String returns the request as JSON, or nothing when it asks for nothing.
func (c claims) String() string {
	if len(c.AccessToken) == 0 {
		return ""
	}
	text, _ := json.Marshal(c)
	return string(text)
}

var challengeClaims = regexp.MustCompile(`(?i)[\s,]claims\s*=\s*"([\w+/-]+)=*"`)

// challenged returns the claims that a WWW-Authenticate value demands, if any.
func challenged(challenge string) claims {
	var text []byte
	if match := challengeClaims.FindStringSubmatch(challenge); match != nil && strings.Contains(challenge, "insufficient_claims") {
		text, _ = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(match[1]))
	}
	return parseClaims(text)
}

func claimsRequest(challenge string, cae bool) string {
	request := challenged(challenge)
	if cae {
		request.AccessToken["xms_cc"] = json.RawMessage(`{"values":["cp1"]}`)
	}
	return request.String()
}

// relayClaims hands the caller a challenge that only the user's own sign-in can
// meet: the one in Entra's refusal, or else the API's.
func (a *agent) relayClaims(failure *exchangers.Error, fromEntra string) {
	demand := parseClaims([]byte(fromEntra)).String()
	if demand != "" {
		failure.Failure = exchangers.InteractionRequired
	} else if failure.Failure == exchangers.InteractionRequired {
		demand = challenged(a.req.Challenge).String()
	}
	echoes := func(sent secret.Value) bool { return !sent.IsZero() && strings.Contains(demand, sent.Reveal()) }
	if !slices.ContainsFunc([]secret.Value{a.firstStep, a.req.SubjectToken, a.req.Renewal, a.config.ClientSecret}, echoes) {
		failure.Claims = demand
	}
}
