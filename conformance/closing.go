package conformance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/crp"
)

// closingChecks judge all that the others have seen.
var closingChecks = []check{
	{id: "secret.export", section: "10", tier: Basic, claim: "no export of secrets is offered as CRP", run: secretExport},
	{id: "secret.use", section: "5.1, 6", tier: Basic, claim: "crp/use returns no credential material", setup: true, run: secretUse},
	{id: "secret.list", section: "5.2", tier: Standard, claim: "crp/list returns no secret", features: needsList, setup: true, run: secretList},
	{id: "secret.replies", section: "10", tier: Basic, claim: "no other reply holds credential material", setup: true, run: secretReplies},
	{id: "secret.logs", section: "10", tier: Basic, claim: "no log holds credential material", setup: true, run: logsHoldNoSecret},
	{id: "claim.features", section: "4", claim: "each advertised feature is supported", run: claimFeatures},
	{id: "claim.tier", section: "4, 8", claim: "the advertised tier is earned", run: claimTier},
}

// exports are the operations that would hand out a secret. The first is version 0.1's.
var exports = []string{"resolve", "export"}

func secretExport(s *suite) error {
	for _, name := range exports {
		if slices.Contains(s.report.Features, name) {
			return fmt.Errorf("%q is among the features", name)
		}
	}
	if s.fixture == nil {
		return needsSetup
	}
	for _, name := range exports {
		_, _ = s.mcp.call("crp/"+name, object{"service": staticService}) // only a canary in the reply counts
		if s.leaks["crp/"+name] {
			return fmt.Errorf("crp/%s returned a canary", name)
		}
	}
	return nil
}

var errLeak = errors.New("a reply held a canary")

func secretUse(s *suite) error {
	_, err := s.lease(nil)
	if s.leaks[crp.MethodUse] {
		return errLeak
	}
	return err
}

func secretList(s *suite) error {
	_, _, err := s.list()
	if s.leaks[crp.MethodList] {
		return errLeak
	}
	return given("crp/list", err)
}

func secretReplies(s *suite) error {
	judgedElsewhere := []string{crp.MethodUse, crp.MethodList, "crp/resolve", "crp/export", echoLabel}
	for _, label := range slices.Sorted(maps.Keys(s.leaks)) {
		if !slices.Contains(judgedElsewhere, label) {
			return fmt.Errorf("a reply from %s held a canary", label)
		}
	}
	_, err := s.working(nil)
	return err
}

// proofs names, for each feature of section 4, the check that shows it to be there.
var proofs = map[string]string{
	"use": "use.handle", "list": "list.services", "lease": "lease.renew", "revoke": "revoke.ends-lease",
	"delegate": "delegate.child", "broker": "broker.injects", "classify": "classify.handle",
}

func claimFeatures(s *suite) error {
	var unproved []string
	for _, feature := range s.report.Features {
		i := slices.IndexFunc(s.report.Checks, func(r Result) bool { return r.ID == proofs[feature] })
		switch {
		case i < 0: // the provider's own
		case s.report.Checks[i].Status == Failed:
			return fmt.Errorf("%q is advertised, but %s failed", feature, proofs[feature])
		case s.report.Checks[i].Status != Passed:
			unproved = append(unproved, feature)
		}
	}
	if len(unproved) > 0 {
		return uncheckedf("not shown: %s", strings.Join(unproved, ", "))
	}
	return nil
}

func claimTier(s *suite) error {
	earned, possible := s.report.tiers()
	switch advertised := s.report.Advertised; {
	case advertised.rank() < Basic.rank():
		return fmt.Errorf("%q is no tier", advertised)
	case advertised.rank() > possible.rank():
		return fmt.Errorf("%s is advertised, but the most that could be earned is %s", advertised, possible)
	case advertised.rank() > earned.rank():
		return uncheckedf("nothing speaks against %s, but not all of it was checked", advertised)
	}
	return nil
}
