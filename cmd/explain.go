package cmd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

func (a *app) explainCommand() *cobra.Command {
	var flags explainFlags
	command := &cobra.Command{
		Use:   "explain SERVICE",
		Short: "Say what a request would get, and by which grant",
		Long: "Say what a request would get, by which grant, and why each other grant does not match.\n\n" +
			"It needs no running gateway and no secret, so it knows nothing of quarantines, approvals already given\n" +
			"or the registry. It exits with 0 whatever the answer.",
		Example: "  leasegate explain crm.example.com/api --consumer platform --identity agent-1 --ttl 1h\n" +
			"  leasegate explain crm.example.com/api --consumer pods --subject job-7 --claims '{\"team\":\"sales\"}'",
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			hypothesis, err := flags.hypothesis(cfg, args[0])
			if err != nil {
				return err
			}
			answer := newExplanation(broker.Explain(cfg, hypothesis))
			return a.print(answer, answer.rows)
		},
	}
	flags.register(command)
	return a.withJSON(command)
}

type explainFlags struct {
	request                          requestFlags
	consumer, subject, claims, agent string
	attributes                       map[string]string
	depth                            uint8
	now                              time.Time
}

func (f *explainFlags) register(command *cobra.Command) {
	flags := command.Flags()
	f.request.register(flags)
	flags.StringVar(&f.consumer, "consumer", "", "the `consumer` who asks (default the only one)")
	flags.StringVar(&f.subject, "subject", "", "the caller's `subject`: a JWT's sub, a certificate's URI or a DID")
	flags.StringVar(&f.claims, "claims", "", "the claims of the caller's JWT, as a JSON `object`")
	flags.StringVar(&f.agent, "agent", "", "the `agent` that the subject is bound to, for a managed consumer")
	flags.Func("attribute", "a `NAME=VALUE` that the registry holds for the identity; repeatable", setAttribute(&f.attributes))
	flags.Uint8Var(&f.depth, "depth", 0, "the lease's delegation `depth`")
	flags.Func("at", "when it is asked, as an RFC 3339 `time` or a duration from now (default now)", setMoment(&f.now))
}

func (f *explainFlags) hypothesis(cfg *config.Config, service string) (broker.Hypothesis, error) {
	h := broker.Hypothesis{Self: f.agent, Attributes: f.attributes, Depth: int(f.depth), Now: cmp.Or(f.now, time.Now())}
	var err error
	if h.Caller, err = f.caller(cfg); err != nil {
		return h, err
	}
	if h.Params, err = f.request.params(); err != nil {
		return h, err
	}
	h.Params.Service = service
	// Policy never sees a user's token, so there is nothing to gain by asking for one.
	if known := cfg.Service(service); known != nil && known.Credential.NeedsSubject() {
		h.Params.SubjectToken = "assumed"
	}
	return h, nil
}

// caller refuses a caller that could not exist, whose answer would mislead.
func (f *explainFlags) caller(cfg *config.Config) (lease.Caller, error) {
	caller := lease.Caller{Consumer: f.consumer, Subject: f.subject, Claims: json.RawMessage(f.claims)}
	var names []string
	for _, consumer := range cfg.Consumers {
		names = append(names, consumer.Name)
	}
	if caller.Consumer == "" && len(names) == 1 {
		caller.Consumer = names[0]
	}
	switch consumer := cfg.Consumer(caller.Consumer); {
	case consumer == nil:
		return caller, usagef("--consumer must be one of: %s", strings.Join(names, ", "))
	case !consumer.Token.IsZero() && f.subject != "":
		return caller, usagef("%s is known by a plain token, so it has no --subject", consumer.Name)
	case consumer.JWT == nil && f.claims != "":
		return caller, usagef("%s is not known by a JWT, so it has no --claims", consumer.Name)
	case !consumer.Managed && f.agent != "":
		return caller, usagef("no one manages %s, so it is bound to no --agent", consumer.Name)
	case consumer.Managed && f.agent == "":
		return caller, usagef("%s is managed, and is refused everything until it is bound; name its --agent", consumer.Name)
	case f.subject != "" && !consumer.Accepts(f.subject):
		return caller, fmt.Errorf("%q is not among the subjects of %s, so it would get HTTP 401", f.subject, consumer.Name)
	}
	_, err := jsonObjectFlag("claims", f.claims)
	return caller, err
}

type explanation struct {
	// Effect is "deny" also for a request that is refused by something other than a grant.
	Effect   policy.Effect `json:"effect"`
	Grant    string        `json:"grant,omitempty"`
	Error    *crp.Error    `json:"error,omitempty"`
	Identity string        `json:"identity,omitempty"`
	Scopes   []string      `json:"scopes,omitempty"`
	TTL      int64         `json:"ttl,omitempty"`
	Limits   lease.Limits  `json:"limits,omitzero"`
	Grants   []policy.Step `json:"grants"`
}

func newExplanation(e broker.Explanation) explanation {
	answer := explanation{Effect: e.Decision.Effect, Grant: e.Decision.Grant, Error: e.Refusal, Identity: e.Identity, Grants: append([]policy.Step{}, e.Steps...)}
	switch {
	case e.Refusal == nil || e.Refusal.Code == crp.RequireApproval:
		answer.Scopes, answer.TTL, answer.Limits = e.Decision.Scopes, int64(e.TTL/time.Second), e.Limits
	case answer.Effect != policy.Deny && answer.Effect != policy.Quarantine:
		answer.Effect, answer.Grant = policy.Deny, ""
	}
	return answer
}

func (e explanation) rows(t *table) {
	known := func(name, value string) {
		if value != "" && value != "0" {
			t.row(name, value)
		}
	}
	known("effect", string(e.Effect))
	known("grant", e.Grant)
	if e.Error != nil {
		known("error", e.Error.Error())
		known("hint", e.Error.Data.Hint)
	}
	known("identity", e.Identity)
	known("scopes", strings.Join(e.Scopes, " "))
	if e.TTL > 0 {
		known("ttl", (time.Duration(e.TTL) * time.Second).String())
	}
	known("uses", fmt.Sprint(e.Limits.Uses))
	known("rate per minute", fmt.Sprint(e.Limits.RatePerMinute))
	known("concurrency", fmt.Sprint(e.Limits.Concurrency))
	if len(e.Grants) == 0 {
		return
	}
	t.row()
	t.row("GRANT", "EFFECT", "MATCH")
	for _, step := range e.Grants {
		match := "yes"
		if !step.Matched {
			match = "no, by " + step.Field + ": " + step.Why
		}
		t.row(step.Grant, string(step.Effect), match)
	}
}
