package entra

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/leasegate/leasegate/exchangers"
)

// refusal is Entra's error reply.
type refusal struct {
	Error       string `json:"error"`
	Description string `json:"error_description"`
	Codes       []int  `json:"error_codes"`
	Claims      string `json:"claims"`
}

func parseRefusal(body []byte) (r refusal) {
	_ = json.Unmarshal(body, &r) // whatever fields can be read are of use
	return r
}

var leadingCode = regexp.MustCompile(`^AADSTS(\d{5,7})\b`)

// code returns the AADSTS number, or zero. Nothing longer than a real one is let through.
func (r refusal) code() int {
	if len(r.Codes) > 0 && 0 < r.Codes[0] && r.Codes[0] < 10_000_000 {
		return r.Codes[0]
	}
	if match := leadingCode.FindStringSubmatch(r.Description); match != nil {
		code, _ := strconv.Atoi(match[1])
		return code
	}
	return 0
}

// rejectsClient reports whether Entra objects to the client's assertion, and not to the grant.
func (r refusal) rejectsClient() bool {
	return r.Error == "invalid_client" || slices.Contains([]int{70021, 700024, 700027, 700211, 700213}, r.code())
}

func (r refusal) refine(failure *exchangers.Error) {
	code := r.code()
	if code == 0 {
		return
	}
	failure.Problem += fmt.Sprintf(" (AADSTS%d)", code)
	if hint, known := hints[code]; known {
		failure.Hint = hint
	}
	switch code {
	case 50196:
		failure.Failure = exchangers.Throttled
	case 70021:
		failure.Failure = exchangers.Passing
	case 65001, 70011, 500011, 7000112:
		// These may come as invalid_grant, yet the user's token is sound.
		failure.Failure = exchangers.Permanent
	}
}

func isSubjectRejected(err error) bool {
	failure, ok := errors.AsType[*exchangers.Error](err)
	return ok && failure.Failure == exchangers.SubjectRejected
}

var hints = map[int]string{
	50013:   "the subjectToken is not valid; its audience must be the blueprint",
	50034:   "the tenant has no such user; check user_id or username",
	50076:   "the user must sign in again with multi-factor authentication",
	50196:   "Entra is throttling requests for this user",
	53003:   "a Conditional Access policy blocks the token; see the sign-in log",
	65001:   "no one has consented to these scopes for the agent; grant consent in Entra",
	70011:   "a scope is not valid; an autonomous agent asks for one, ending in /.default",
	70021:   "no federated credential matches; a new one takes some minutes to spread",
	82001:   "an agent may not have an app-only token for this resource",
	82008:   "Entra did not get the agent's ID in the first step; check agent_id",
	90002:   "Entra knows no such tenant; check tenant_id and authority",
	500011:  "the tenant does not know the resource that scopes names",
	500133:  "the subjectToken has expired",
	700016:  "the application is not found in the tenant; check blueprint_id, the agent's ID and tenant_id",
	700024:  "the assertion has expired or is not yet valid; check the gateway's clock",
	700027:  "the assertion's signature is not accepted; upload the certificate to the blueprint",
	700082:  "the user's refresh token has expired",
	700211:  "no federated credential has this issuer; check it on the blueprint, and check tenant_id",
	700213:  "no federated credential has this subject; check it on the blueprint, and that the agent belongs to the blueprint",
	7000112: "the blueprint or the agent is disabled",
	7000215: "the blueprint's client secret is wrong; use the secret's value, not its ID",
	7000222: "the blueprint's client secret has expired; make a new one",
}
