package conformance

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/leasegate/leasegate/crp"
)

// conventionChecks cover what version 0.2 leaves open. Shapes and codes are those of version 0.1.
var conventionChecks = []check{
	{id: "convention.token", kind: Convention, claim: "a call without a token is refused", run: conventionToken},
	{id: "convention.handle", kind: Convention, section: "5.1", claim: "a handle names its service and credential type", run: conventionHandle},
	{id: "convention.ttl", kind: Convention, section: "5.1", claim: "a lease is no longer than was asked", run: conventionTTL},
	{id: "convention.list", kind: Convention, section: "5.2", claim: "crp/list returns services[].service", features: needsList, run: conventionList},
	{id: "convention.child-ttl", kind: Convention, section: "5.5", claim: "a child does not outlive its parent", features: needsDelegate, run: conventionChildTTL},
	{id: "convention.no-service", kind: Convention, section: "11", claim: "an unknown service gets -33002", run: conventionNoService},
	{id: "convention.denied", kind: Convention, section: "11", claim: "a denial gets -33003", setup: true, run: conventionDenied},
	{id: "convention.no-lease", kind: Convention, section: "11", claim: "an unknown lease gets -33004", features: needsLease, run: conventionNoLease},
}

var extensionChecks = []check{
	{id: "extension.error-name", kind: Extension, claim: "an error's data has its name", run: extensionErrorName},
	{id: "extension.depth-code", kind: Extension, claim: "too deep a delegation gets -33013", features: needsDelegate, run: extensionDepthCode},
	{id: "extension.broker-code", kind: Extension, claim: "a refused exchange gets -33014 from crp/use", features: needsBroker, setup: true, run: extensionBrokerCode},
	{id: "extension.session", kind: Extension, claim: "a sessionToken renews its lease and gets no other", features: needsLease, run: extensionSession},
	{id: "extension.uses", kind: Extension, claim: "limits.uses is enforced", setup: true, run: extensionUses},
	{id: "extension.scrub", kind: Extension, claim: "a credential that the upstream echoes is scrubbed", setup: true, run: extensionScrub},
}

// as runs calls with another bearer token.
func (s *suite) as(token string, calls func() error) error {
	defer func(own string) { s.mcp.token = own }(s.mcp.token)
	s.mcp.token = token
	return calls()
}

func conventionToken(s *suite) error {
	if s.options.Token == "" {
		return unchecked("the suite was given no token")
	}
	return s.as("", func() error {
		_, err := s.use(nil)
		return refused(err, "crp/use without a token")
	})
}

func conventionHandle(s *suite) error {
	h, err := s.lease(nil)
	if err == nil && (h.Service != s.report.Service || h.CredentialDescriptor.Type == "") {
		return errors.New("service or credentialDescriptor.type is missing")
	}
	return err
}

func conventionTTL(s *suite) error {
	h, err := s.lease(nil)
	if err == nil && h.Lease.TTL > usualTTL {
		return fmt.Errorf("asked for %d seconds and got %v", usualTTL, h.Lease.TTL)
	}
	return err
}

func conventionList(s *suite) error {
	entries, _, err := s.list()
	switch {
	case err != nil || len(entries) > 0:
		return given("crp/list", err)
	case s.report.Service == "":
		return s.noService
	}
	return errors.New("no entry has that shape")
}

func conventionChildTTL(s *suite) error {
	parent, err := s.lease(nil)
	if err != nil {
		return err
	}
	child, err := s.lease(object{"ttl": renewedTTL, "delegation": object{"parentLeaseId": parent.Lease.ID}})
	switch {
	case err != nil:
		return err
	case child.expiry().IsZero():
		return unchecked("expiresAt is not an RFC 3339 time")
	case child.expiry().After(parent.expiry()):
		return errors.New("the child expires later")
	}
	return nil
}

func conventionNoService(s *suite) error {
	_, err := s.use(object{"service": unknownService})
	return refusedWith(crp.ServiceNotFound, err, "an unknown service")
}

func conventionDenied(s *suite) error {
	if err := policyDeny(s); err != nil {
		return given("a denial", err)
	}
	_, err := s.use(object{"service": deniedService})
	return refusedWith(crp.PolicyDenied, err, "a denial")
}

func conventionNoLease(s *suite) error {
	var h handle
	h.Lease.ID = "lease-" + unique()
	_, err := s.renew(h)
	return refusedWith(crp.LeaseNotFound, err, "an unknown lease")
}

func extensionErrorName(s *suite) error {
	_, err := s.use(object{"service": unknownService})
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return unchecked("an unknown service drew no error")
	}
	var data crp.ErrorData
	if json.Unmarshal(r.Data, &data) != nil || data.Name == "" {
		return errors.New("there is no data.name")
	}
	return nil
}

func extensionDepthCode(s *suite) error {
	stop, err := s.tooDeep()
	if err != nil {
		return given("a bound on depth", err)
	}
	return refusedWith(crp.DelegationDepthExceeded, stop, "too deep a delegation")
}

func extensionBrokerCode(s *suite) error {
	_, err := s.useSpecial(brokeredService, newIdentity(refusedIdentity))
	return refusedWith(crp.BrokerFailure, err, "an identity that the token endpoint refuses")
}

func extensionSession(s *suite) error {
	h, err := s.lease(nil)
	if err != nil {
		return err
	}
	if h.SessionToken == "" {
		return errors.New("there is no sessionToken")
	}
	return s.as(h.SessionToken, func() error {
		if _, err := s.renew(h); err != nil {
			return err
		}
		_, err := s.use(nil)
		return refused(err, "crp/use with a sessionToken")
	})
}

func extensionUses(s *suite) error {
	h, err := s.use(object{"limits": object{"uses": 1}})
	if err != nil {
		return err
	}
	if err := s.reaches(h); err != nil {
		return given("a working handle", err)
	}
	return s.stopped(h, "a handle that was used up")
}

func extensionScrub(s *suite) error {
	h, err := s.working(nil)
	if err != nil {
		return err
	}
	if t := s.send(h, echoLabel, "/echo/"+unique()); !t.bears([]string{CanaryKey}) {
		return unchecked("the upstream got no credential to echo")
	}
	if s.leaks[echoLabel] {
		return errLeak
	}
	return nil
}
