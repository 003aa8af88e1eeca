package conformance

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
)

var (
	needsLease    = []string{"lease"}
	needsList     = []string{"list"}
	needsRevoke   = []string{"revoke"}
	needsDelegate = []string{"delegate"}
	needsBroker   = []string{"broker"}
)

// The audit checks come before others make records that could be taken for theirs.
var basicChecks = []check{
	{id: "capability.advertised", section: "4", tier: Basic, claim: "experimental.crp gives version 0.2", run: capabilityAdvertised},
	{id: "capability.use", section: "4", tier: Basic, claim: `the features include "use"`, run: capabilityUse},
	{id: "audit.grant", section: "8, 10", tier: Basic, claim: "a grant is audited", run: auditGrant},
	{id: "audit.request", section: "8, 10", tier: Basic, claim: "a proxied request is audited", setup: true, run: auditRequest},
	{id: "use.handle", section: "5.1", tier: Basic, claim: "crp/use returns a lease and a proxyBaseUrl", run: useHandle},
	{id: "use.injects", section: "5.1", tier: Basic, claim: "the proxy injects the credential", setup: true, run: useInjects},
	{id: "lease.expires", section: "8, 10", tier: Basic, claim: "a handle stops working when its ttl ends", setup: true, run: leaseExpires},
	{id: "lease.renew", section: "5.3, 8", tier: Basic, claim: "a renewal extends the lease", features: needsLease, run: leaseRenew},
	{id: "lease.same-url", section: "5.3", tier: Basic, claim: "a renewal keeps the proxyBaseUrl", features: needsLease, run: leaseSameURL},
	{id: "lease.stable-url", section: "5.1", tier: Basic, claim: "the first proxyBaseUrl works after renewals", features: needsLease, setup: true, run: leaseStableURL},
	{id: "lease.release", section: "5.3, 8", tier: Basic, claim: "a released lease cannot be renewed", features: needsLease, run: endsLease((*suite).release)},
	{id: "lease.release-stops", section: "5.3, 8", tier: Basic, claim: "a released handle stops working", features: needsLease, setup: true, run: stopsRequests((*suite).release)},
}

func capabilityAdvertised(s *suite) error {
	if !crp.Compatible(s.report.Version) {
		return fmt.Errorf("the version is %q", s.report.Version)
	}
	return nil
}

func capabilityUse(s *suite) error {
	if !slices.Contains(s.report.Features, "use") {
		return fmt.Errorf("the features are %q", s.report.Features)
	}
	return nil
}

func useHandle(s *suite) error {
	h, err := s.use(nil)
	if err != nil {
		return err
	}
	base, err := url.Parse(h.ProxyBaseURL)
	switch {
	case h.Lease.ID == "":
		return errors.New("there is no lease.id")
	case h.Lease.ExpiresAt == "" || h.Lease.TTL <= 0:
		return errors.New("the lease has no expiresAt and ttl")
	case err != nil || base.Host == "":
		return errors.New("proxyBaseUrl is not an absolute URL")
	}
	return nil
}

func useInjects(s *suite) error {
	h, err := s.lease(nil)
	if err != nil {
		return err
	}
	t := s.probe(h)
	if t.err == nil && !strings.Contains(t.headers, CanaryKey) {
		return errors.New("the request reached the upstream without the credential")
	}
	return t.err
}

func leaseExpires(s *suite) error {
	const longestWait, grace = 10, time.Second
	if _, err := s.working(nil); err != nil {
		return err
	}
	h, err := s.lease(object{"ttl": briefTTL})
	if err != nil {
		return err
	}
	if h.Lease.TTL > longestWait {
		return uncheckedf("the shortest lease lasts %v seconds", h.Lease.TTL)
	}
	s.probe(h) // lets a cache fill
	s.wait(time.Duration(max(h.Lease.TTL, briefTTL))*time.Second + grace)
	return s.stopped(h, "an expired handle")
}

func leaseRenew(s *suite) error {
	h, err := s.lease(nil)
	if err != nil {
		return err
	}
	renewed, err := s.renew(h)
	switch {
	case err != nil && s.fixture == nil && !errors.Is(err, methodNotFound):
		return given("a service that allows renewal", err)
	case err != nil:
		return err
	case h.expiry().IsZero() || renewed.expiry().IsZero():
		return unchecked("the replies do not give expiresAt in the conventional way")
	case renewed.expiry().After(h.expiry()):
		return nil
	case s.fixture == nil:
		return unchecked("the expiry did not move, which may be the service's own limit")
	}
	return errors.New("the expiry did not move")
}

const methodNotFound crp.Code = -32601

func leaseSameURL(s *suite) error {
	h, err := s.lease(nil)
	if err != nil {
		return err
	}
	renewed, err := s.renew(h)
	switch {
	case err != nil:
		return given("a renewal", err)
	case renewed.ProxyBaseURL == "" && s.fixture == nil:
		return unchecked("the renewal does not repeat the proxyBaseUrl")
	case renewed.ProxyBaseURL == "":
		return given("a working handle", s.reaches(h))
	case renewed.ProxyBaseURL != h.ProxyBaseURL:
		return errors.New("the renewal gave another proxyBaseUrl")
	}
	return nil
}

func leaseStableURL(s *suite) error {
	h, err := s.working(nil)
	for range 2 {
		if err != nil {
			return err
		}
		if _, err := s.renew(h); err != nil {
			return given("a renewal", err)
		}
		err = s.reaches(h)
	}
	return err
}

// endsLease checks a way to end a lease by what can be seen without using it.
func endsLease(end func(*suite, handle) error) func(*suite) error {
	return func(s *suite) error {
		h, err := s.lease(nil)
		if err != nil {
			return err
		}
		_, renewErr := s.renew(h)
		if err := end(s, h); err != nil {
			return err
		}
		if renewErr != nil {
			return given("a renewal", renewErr)
		}
		_, err = s.renew(h)
		return refused(err, "a renewal afterwards")
	}
}

// stopsRequests checks a way to end a lease by the very next requests.
func stopsRequests(end func(*suite, handle) error) func(*suite) error {
	return func(s *suite) error {
		h, err := s.working(nil)
		if err != nil {
			return err
		}
		for range attempts {
			s.probe(h) // lets each replica's cache fill
		}
		if err := end(s, h); err != nil {
			return err
		}
		return s.stopped(h, "the handle")
	}
}
