// Package conformance judges any provider of the Credential Resolution
// Protocol, version 0.2, from the outside.
//
// A check passes only on what the suite has seen; what it could not try is
// [NotChecked]. Only the specification's own requirements can fail a provider.
// Requests go through a handle only to the suite's own upstream, never to a
// real service, and a report holds no token, lease ID or canary.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"
)

// Options say which provider to judge. Only URL is required.
type Options struct {
	// URL is the provider's MCP endpoint, with or without a final /mcp.
	URL string
	// Token is a consumer's bearer token.
	Token string
	// HTTP carries the calls. Nil is [http.DefaultClient].
	HTTP *http.Client
	// Listen opens what the provider reaches at the address that was given to [Setup].
	// It is called only if the provider has been set up. Nil listens at [DefaultListen].
	Listen func() (net.Listener, error)
	// Service is the one to lease from a provider that has not been set up. By
	// default it is the least sensitive of those that crp/list names.
	Service string
	// Audit and Logs are the files or folders of the provider's audit trail and
	// other logs, in any text format.
	Audit, Logs []string
	// AuditDelay is how long a record may take to appear, by default ten seconds.
	AuditDelay time.Duration
}

// Run makes every check. It fails only if the provider cannot be reached as an
// MCP server, or the options are unusable.
func Run(ctx context.Context, options Options) (*Report, error) {
	if options.Listen == nil {
		options.Listen = func() (net.Listener, error) { return net.Listen("tcp", DefaultListen) }
	}
	options.AuditDelay = cmp.Or(options.AuditDelay, 10*time.Second)
	if _, err := scanFiles(slices.Concat(options.Audit, options.Logs), nil); err != nil {
		return nil, err
	}
	s, err := open(ctx, options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	for _, c := range slices.Concat(basicChecks, standardChecks, fullChecks, conventionChecks, extensionChecks, closingChecks) {
		s.report.Checks = append(s.report.Checks, s.judge(c))
		s.releaseLeases()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	s.report.Earned, s.report.Possible = s.report.tiers()
	slices.SortStableFunc(s.report.Checks, func(a, b Result) int { return cmp.Compare(a.order(), b.order()) })
	return s.report, nil
}

// check is one claim about a provider.
type check struct {
	id, section, claim string
	kind               Kind // empty is Required
	tier               Tier
	// features must all be advertised, or the check is not offered.
	features []string
	// setup marks a check that needs the suite's own services.
	setup bool
	run   func(*suite) error
}

// unchecked is why a check reached no verdict. It outranks any error that wraps it.
type unchecked string

func (u unchecked) Error() string { return string(u) }

func uncheckedf(format string, args ...any) error { return unchecked(fmt.Sprintf(format, args...)) }

const needsSetup = unchecked("needs the suite's own services")

func (s *suite) judge(c check) Result {
	result := Result{ID: c.id, Kind: cmp.Or(c.kind, Required), Tier: c.tier, Section: c.section, Claim: c.claim, Status: Passed}
	for _, feature := range c.features {
		if !slices.Contains(s.report.Features, feature) {
			result.Status, result.Detail = NotOffered, fmt.Sprintf("%q is not among the features", feature)
			return result
		}
	}
	var err error = needsSetup
	if !c.setup || s.fixture != nil {
		err = c.run(s)
	}
	if err == nil {
		return result
	}
	if reason, ok := errors.AsType[unchecked](err); ok {
		result.Status, err = NotChecked, reason
	} else if result.Status = Failed; result.Kind != Required {
		result.Status = Differs
	}
	result.Detail = s.redact(err.Error())
	return result
}
