package conformance

import (
	"errors"
	"fmt"
	"slices"
)

const needsAudit = unchecked("needs a path to the audit trail")

// Version 0.2 gives records no format, so a record is any new mention of the
// service, the lease, or a name that only this check has used.

func auditGrant(s *suite) error {
	if len(s.options.Audit) == 0 {
		return needsAudit
	}
	trace := unique()
	marks := []string{trace}
	if s.fixture != nil {
		marks = append(marks, staticService)
	}
	before, err := s.settledAudit(marks)
	if err != nil {
		return given("a readable audit trail", err)
	}
	h, err := s.lease(object{"context": object{"consumer": suiteName, "purpose": trace, "traceId": trace}})
	if err != nil {
		return err
	}
	if len(h.Lease.ID) >= shortestSecret { // a shorter one could be there by chance
		marks = append(marks, h.Lease.ID)
	}
	if err = s.awaitRecord(before, marks); err != nil && s.fixture == nil {
		return unchecked("no record has the request's context, and other callers may be using the service")
	}
	return err
}

func auditRequest(s *suite) error {
	if len(s.options.Audit) == 0 {
		return needsAudit
	}
	h, err := s.lease(nil)
	if err != nil {
		return err
	}
	name := unique()
	marks := []string{name, staticService, h.Lease.ID}
	before, err := s.settledAudit(marks)
	if err != nil {
		return given("a readable audit trail", err)
	}
	if err := s.send(h, proxyLabel, "/probe/"+name).err; err != nil {
		return given("a working handle", err)
	}
	return s.awaitRecord(before, marks)
}

// settle lets the records of earlier calls arrive.
func (s *suite) settle() { s.wait(s.options.AuditDelay / 20) }

func (s *suite) settledAudit(marks []string) (scan, error) {
	s.settle()
	return scanFiles(s.options.Audit, marks)
}

func (s *suite) awaitRecord(before scan, marks []string) error {
	const polls = 50
	for range polls {
		after, err := scanFiles(s.options.Audit, marks)
		if err != nil || after.matches > before.matches {
			return given("a readable audit trail", err)
		}
		s.wait(s.options.AuditDelay / polls)
	}
	return errors.New("no record appeared")
}

func logsHoldNoSecret(s *suite) error {
	if len(s.options.Logs) > 0 {
		s.settle()
	}
	found, err := scanFiles(slices.Concat(s.options.Logs, s.options.Audit), canaries)
	switch {
	case err != nil:
		return given("readable logs", err)
	case found.matches > 0:
		return fmt.Errorf("%s holds a canary", found.file)
	case len(s.options.Logs) == 0 || len(s.options.Audit) == 0:
		return unchecked("needs paths to the logs and the audit trail")
	case found.bytes == 0:
		return unchecked("the logs are empty")
	}
	return nil
}
