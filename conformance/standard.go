package conformance

import (
	"errors"
	"fmt"
	"strings"

	"github.com/leasegate/leasegate/crp"
)

var standardChecks = []check{
	{id: "version.mismatch", section: "4, 11", tier: Standard, claim: "another version gets -33001", run: versionMismatch},
	{id: "list.services", section: "5.2, 8", tier: Standard, claim: "crp/list names the services", features: needsList, run: listServices},
	{id: "classify.list", section: "5.2, 8", tier: Standard, claim: "crp/list gives classifications", features: []string{"classify", "list"}, run: classifyList},
	{id: "classify.handle", section: "5.1, 8", tier: Standard, claim: "a handle gives its classification", features: []string{"classify"}, run: classifyHandle},
	{id: "revoke.ends-lease", section: "5.4, 8", tier: Standard, claim: "a revoked lease cannot be renewed", features: []string{"revoke", "lease"}, run: endsLease(revokeOnly)},
	{id: "revoke.stops", section: "10", tier: Standard, claim: "revocation stops the very next request", features: needsRevoke, setup: true, run: stopsRequests(revokeOnly)},
}

func versionMismatch(s *suite) error {
	for _, version := range []string{"99.0", "0.99"} {
		other := *s.mcp
		other.version = version
		_, err := other.open()
		if err == nil {
			// The specification does not say when the refusal comes.
			_, err = other.call(crp.MethodUse, object{"service": unknownService})
		}
		if err := refusedWith(crp.VersionMismatch, err, "version "+version); err != nil {
			return err
		}
	}
	return nil
}

func listServices(s *suite) error {
	_, text, err := s.list()
	switch {
	case err != nil:
		return err
	case s.report.Service == "":
		return s.noService
	case !strings.Contains(strings.ReplaceAll(text, `\/`, "/"), s.report.Service):
		return fmt.Errorf("%s can be leased but is not listed", s.report.Service)
	}
	return nil
}

func classifyList(s *suite) error {
	entries, text, err := s.list()
	if err != nil {
		return given("crp/list", err)
	}
	for _, entry := range entries {
		if entry.Service == s.report.Service && entry.Classification != "" {
			return s.judgeClassification(entry.Classification)
		}
	}
	// In another shape, the label of the suite's service must still be somewhere.
	if s.fixture != nil && len(entries) == 0 && strings.Contains(text, string(crp.Confidential)) {
		return nil
	}
	return s.judgeClassification("")
}

func classifyHandle(s *suite) error {
	h, err := s.lease(nil)
	if err != nil {
		return err
	}
	return s.judgeClassification(h.CredentialDescriptor.Classification)
}

func (s *suite) judgeClassification(label crp.Classification) error {
	switch {
	case label == "" && s.fixture == nil:
		return unchecked("needs a service that has a classification")
	case label == "":
		return errors.New("there is no classification")
	case label.Rank() < 0 || s.fixture != nil && label != crp.Confidential:
		return fmt.Errorf("the classification is %q", label)
	}
	return nil
}

func revokeOnly(s *suite, h handle) error {
	_, err := s.revoke(h)
	return err
}
