package cmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/leasegate/leasegate/crp"
)

// requestFlags is the part of a request for a lease that policy looks at.
type requestFlags struct {
	identity, purpose, context string
	scopes                     []string
	ttl                        *int64
}

func (f *requestFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.identity, "identity", "", "the `identity` to act as; \"self\" is the caller's own")
	flags.StringArrayVar(&f.scopes, "scope", nil, "a `scope` to ask for; repeatable (default all that are granted)")
	flags.Func("ttl", "how long the lease lasts, as a `duration` such as 90s or 1h (default 15m)", into(&f.ttl, parseTTL))
	flags.StringVar(&f.purpose, "purpose", "", "`text` for the audit log and for approvers")
	flags.StringVar(&f.context, "context", "", "a JSON `object` for the audit log and for conditions")
}

func (f *requestFlags) params() (crp.UseParams, error) {
	params := crp.UseParams{IdentityScope: f.identity, Scopes: f.scopes, TTL: f.ttl}
	members, err := jsonObjectFlag("context", f.context)
	if err != nil {
		return params, err
	}
	if f.purpose != "" {
		members["purpose"], _ = json.Marshal(f.purpose)
	}
	if len(members) > 0 {
		params.Context, err = json.Marshal(members)
	}
	return params, err
}

// leaseFlags is a whole request for a lease, and where to send it.
type leaseFlags struct {
	connection       connection
	request          requestFlags
	limits           crp.Limits
	delegation       crp.Delegation
	subjectTokenFile string
	wait             bool
}

func (f *leaseFlags) register(command *cobra.Command) *cobra.Command {
	flags := command.Flags()
	f.request.register(flags)
	flags.Func("uses", "allow only this `number` of requests", into(&f.limits.Uses, atLeast[int64](1)))
	flags.Func("rate-per-minute", "allow only this `number` of requests a minute", into(&f.limits.RatePerMinute, atLeast[int64](1)))
	flags.Func("concurrency", "allow only this `number` of requests at once", into(&f.limits.Concurrency, atLeast[int64](1)))
	flags.StringArrayVar(&f.limits.Routes, "route", nil, "allow only this `route`, such as \"GET /contacts/**\"; repeatable")
	flags.Func("parent", "delegate from the lease with this `ID`", func(id string) error {
		// An unset shell variable must not turn a child into a root lease.
		if f.delegation.ParentLeaseID = id; id == "" {
			return errors.New("must be a lease ID")
		}
		return nil
	})
	flags.Func("max-depth", "the greatest delegation `depth` allowed beneath the lease", into(&f.delegation.MaxDepth, atLeast(0)))
	flags.StringVar(&f.subjectTokenFile, "subject-token-file", "", "`file` with the token of the user to act for")
	flags.BoolVar(&f.wait, "wait", false, "wait for an operator where approval is required")
	return f.connection.register(command)
}

func (f *leaseFlags) params() (crp.UseParams, error) {
	params, err := f.request.params()
	if err != nil {
		return params, err
	}
	if !reflect.ValueOf(f.limits).IsZero() {
		params.Limits = &f.limits
	}
	if f.delegation != (crp.Delegation{}) {
		params.Delegation = &f.delegation
	}
	if f.subjectTokenFile != "" {
		if params.SubjectToken, err = crp.FileToken(f.subjectTokenFile)(context.Background()); err != nil {
			return params, fmt.Errorf("--subject-token-file: %w", err)
		}
	}
	return params, nil
}
