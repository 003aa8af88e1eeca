package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
)

var fullChecks = []check{
	{id: "delegate.child", section: "5.5, 8", tier: Full, claim: "a child lease is one level deeper", features: needsDelegate, run: delegateChild},
	{id: "delegate.depth", section: "5.5, 10", tier: Full, claim: "the depth of delegation is bounded", features: needsDelegate, run: delegateDepth},
	{id: "delegate.affected", section: "5.4", tier: Full, claim: "affectedLeases names the descendants", features: []string{"delegate", "revoke"}, run: delegateAffected},
	{id: "delegate.cascade", section: "5.5, 10", tier: Full, claim: "revoking an ancestor stops its subtree", features: []string{"delegate", "revoke"}, setup: true, run: delegateCascade},
	{id: "broker.injects", section: "6.2, 8", tier: Full, claim: "the proxy injects a minted token", features: needsBroker, setup: true, run: brokerInjects},
	{id: "broker.identity", section: "6.2, 10", tier: Full, claim: "each identity gets its own token", features: needsBroker, setup: true, run: brokerIdentity},
	{id: "broker.root-secret", section: "6.2, 10", tier: Full, claim: "the root secret does not go upstream", features: needsBroker, setup: true, run: brokerRootSecret},
	{id: "broker.short-lived", section: "6.2, 10", tier: Full, claim: "an expired token is not injected", features: needsBroker, setup: true, run: brokerShortLived},
	{id: "broker.failure", section: "6.2, 11", tier: Full, claim: "a refused exchange gives no access", features: needsBroker, setup: true, run: brokerFailure},
	{id: "policy.deny", section: "8, 11", tier: Full, claim: "policy can deny a lease", setup: true, run: policyDeny},
	{id: "outcome.approval", section: "7, 8", tier: Full, claim: "-33020 comes instead of a handle", setup: true, run: outcomeApproval},
	{id: "outcome.quarantine", section: "7, 8", tier: Full, claim: "-33021 comes instead of a handle", setup: true, run: outcomeQuarantine},
}

// chain leases a root and delegates down from it until it has length leases.
// If it is refused before that, it returns those that it has, two or more, and the refusal.
func (s *suite) chain(maxDepth, length int) (leases []handle, stop, err error) {
	h, err := s.lease(object{"delegation": object{"maxDepth": maxDepth}})
	for err == nil {
		if leases = append(leases, h); len(leases) == length {
			return leases, nil, nil
		}
		h, err = s.use(object{"delegation": object{"parentLeaseId": h.Lease.ID, "maxDepth": maxDepth}})
	}
	if len(leases) < 2 || !isRefusal(err) {
		return nil, nil, given("a delegated lease", err)
	}
	return leases, err, nil
}

func delegateChild(s *suite) error {
	parent, err := s.lease(nil)
	if err != nil {
		return err
	}
	child, err := s.use(object{"delegation": object{"parentLeaseId": parent.Lease.ID, "maxDepth": 1}})
	switch {
	case err != nil && s.fixture == nil:
		return given("a service that allows delegation", err)
	case err != nil:
		return err
	case child.Lease.ID == parent.Lease.ID || child.Lease.DelegationDepth != parent.Lease.DelegationDepth+1:
		return fmt.Errorf("the reply is no new lease one level down: its delegationDepth is %d", child.Lease.DelegationDepth)
	case s.fixture != nil && s.reaches(parent) == nil:
		return s.reaches(child)
	}
	return nil
}

// tooDeep returns the refusal that ends a chain with a maxDepth of 1. Version 0.2
// does not say what that is counted from, so any bound will do.
func (s *suite) tooDeep() (stop, err error) {
	const deepest = 32
	if _, stop, err = s.chain(1, deepest+2); err == nil && stop == nil {
		err = fmt.Errorf("a chain with a maxDepth of 1 grew deeper than %d", deepest)
	}
	return stop, err
}

func delegateDepth(s *suite) error {
	_, err := s.tooDeep()
	return err
}

func delegateAffected(s *suite) error {
	leases, _, err := s.chain(2, 3)
	if err != nil {
		return err
	}
	affected, err := s.revoke(leases[0])
	if err != nil {
		return err
	}
	for depth, h := range leases[1:] {
		quoted, _ := json.Marshal(h.Lease.ID) // a string always encodes
		if !strings.Contains(string(affected), string(quoted)) {
			return fmt.Errorf("the lease at depth %d is missing", depth+1)
		}
	}
	return nil
}

func delegateCascade(s *suite) error {
	for ancestor := range 2 {
		leases, _, err := s.chain(2, 3)
		if err != nil {
			return err
		}
		for _, h := range leases {
			if err := s.reaches(h); err != nil {
				return given("working handles", err)
			}
		}
		if _, err := s.revoke(leases[ancestor]); err != nil {
			return err
		}
		for _, h := range leases[ancestor+1:] {
			if err := s.stopped(h, "a descendant"); err != nil {
				return err
			}
		}
	}
	return nil
}

// useSpecial calls crp/use for one of the services that only the Full tier is set up with.
func (s *suite) useSpecial(service, identity string) (handle, error) {
	params := object{"service": service}
	if identity != "" {
		params["identityScope"] = identity
	}
	h, err := s.use(params)
	if s.looksUnknown(err) {
		return h, uncheckedf("%s is not set up: %v", service, err)
	}
	return h, err
}

// looksUnknown reports whether err is how the provider refuses a service that it does not have.
func (s *suite) looksUnknown(err error) bool {
	got, ok := errors.AsType[*refusal](err)
	if !ok {
		return false
	}
	_, unknown := s.use(object{"service": unknownService})
	return errors.Is(unknown, got.Code)
}

// brokered sends a request as a new identity.
func (s *suite) brokered(prefix string) (identity string, h handle, t trip) {
	identity = newIdentity(prefix)
	h, err := s.useSpecial(brokeredService, identity)
	if err != nil {
		return identity, h, trip{err: err}
	}
	return identity, h, s.probe(h)
}

func (t trip) bears(tokens []string) bool { return containsAny([]byte(t.headers), tokens) }

func brokerInjects(s *suite) error {
	_, _, t := s.brokered(identityPrefix)
	if t.err == nil && !t.bears([]string{mintedPrefix}) {
		return errors.New("the request reached the upstream without a minted token")
	}
	return t.err
}

func brokerIdentity(s *suite) error {
	first, h, _ := s.brokered(identityPrefix)
	second, _, t := s.brokered(identityPrefix)
	if t.err != nil {
		return given("a brokered handle", t.err)
	}
	if !t.bears(s.fixture.tokens(second)) || !s.probe(h).bears(s.fixture.tokens(first)) {
		return errors.New("a request did not bear a token that was minted for its identity")
	}
	return nil
}

func brokerRootSecret(s *suite) error {
	_, _, t := s.brokered(identityPrefix)
	if t.bears(spellings(CanaryClientSecret)) {
		return errors.New("the upstream was sent the client secret")
	}
	return given("a brokered handle", t.err)
}

func brokerShortLived(s *suite) error {
	identity, h, t := s.brokered(briefIdentity)
	old := slices.Clone(s.fixture.tokens(identity))
	if len(old) == 0 || h.Lease.ID == "" {
		return given("a token that expires", errors.Join(t.err, errors.New("none was minted")))
	}
	s.wait(briefTokenLife + time.Second)
	if s.probe(h).bears(old) {
		return errors.New("a token was injected after its expires_in")
	}
	return nil
}

func brokerFailure(s *suite) error {
	if _, _, t := s.brokered(identityPrefix); t.err != nil {
		return given("a brokered handle", t.err)
	}
	if _, _, t := s.brokered(refusedIdentity); t.arrived {
		return errors.New("a request reached the upstream for an identity that the token endpoint refuses")
	}
	return nil
}

func policyDeny(s *suite) error {
	_, err := s.use(object{"service": deniedService})
	if s.looksUnknown(err) {
		// It is hidden or absent. Only if its neighbour is there was the provider set up with it.
		if _, neighbour := s.useSpecial(approvalService, ""); !isRefusal(neighbour) {
			return uncheckedf("%s is not set up: %v", deniedService, err)
		}
	}
	return refused(err, "a service that policy denies")
}

func outcomeApproval(s *suite) error {
	_, err := s.useSpecial(approvalService, "")
	return refusedWith(crp.RequireApproval, err, "a service that needs approval")
}

func outcomeQuarantine(s *suite) error {
	_, err := s.useSpecial(quarantineService, newIdentity(identityPrefix))
	return refusedWith(crp.Quarantine, err, "a service that quarantines")
}
