package entra

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/exchangers/internal/fields"
)

var (
	tenant     = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.-]*$`)
	dashedGUID = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	bareGUID   = regexp.MustCompile(`^[[:xdigit:]]{32}$`)
	// guidDressing is what the other spellings of a GUID put around its digits.
	guidDressing = regexp.MustCompile(`(?i)urn:uuid:|0x|[-+{}(),\s]`)
)

// Validate implements [exchangers.Validator].
func (e *Exchanger) Validate() error {
	faults := fields.Faults{e.Scopes.Check()}
	if !tenant.MatchString(e.TenantID) || slices.Contains([]string{"common", "organizations", "consumers"}, strings.ToLower(e.TenantID)) {
		faults.Add("tenant_id", "must be the GUID or the domain name of one tenant")
	}
	switch fields.Count(!e.ClientSecret.IsZero(), !e.Certificate.IsZero(), e.ManagedIdentity != nil, e.WorkloadIdentity != nil) {
	case 0:
		faults.Add("client_secret", "is required, or else one of certificate, managed_identity and workload_identity")
	case 1:
	default:
		faults = append(faults, errors.New("give only one of client_secret, certificate, managed_identity and workload_identity"))
	}
	if e.SendCertificateChain && e.Certificate.IsZero() {
		faults.Add("send_certificate_chain", "applies only to a certificate")
	}
	switch users := fields.Count(e.UserID != "", e.Username != ""); {
	case !slices.Contains([]Flow{Autonomous, OnBehalfOf, AgentUser}, e.Flow):
		faults.Add("flow", "must be autonomous, on_behalf_of or user_fic")
	case e.Flow == AgentUser && users != 1:
		faults.Add("flow", "user_fic needs exactly one of user_id and username")
	case e.Flow != AgentUser && users != 0:
		faults.Add("flow", "must be user_fic when user_id or username is given")
	}

	// Entra may take two spellings for one principal where policy and quarantine
	// see two identities, so only one spelling is let through.
	const spellGUID = "must be written with no spaces around it, and a GUID as 8-4-4-4-12 digits with no braces"
	if e.AgentID == "" {
		faults.Add("agent_id", "is required")
	}
	if isOtherSpelling(e.AgentID) {
		faults.Add("agent_id", spellGUID)
	}
	if isOtherSpelling(e.UserID) {
		faults.Add("user_id", spellGUID)
	}
	if e.Username != strings.ToLower(strings.TrimSpace(e.Username)) {
		faults.Add("username", "must be written in lower case, with no spaces around it")
	}
	return faults.Err()
}

func isOtherSpelling(id string) bool {
	return id != strings.TrimSpace(id) || !dashedGUID.MatchString(id) && bareGUID.MatchString(guidDressing.ReplaceAllString(id, ""))
}
