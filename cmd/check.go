package cmd

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/gateway"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/redisstore"
	"github.com/leasegate/leasegate/secret"
)

// finding is the result of one check.
type finding struct {
	Check  string `json:"check"`
	Result string `json:"result"`
	Detail string `json:"detail"`
	Hint   string `json:"hint,omitempty"`
}

// The results of a check.
const (
	checkOK      = "ok"
	checkSkipped = "skipped"
	checkWarning = "warning"
	checkFailed  = "failed"
)

// mintTrial is what --mint mints for.
type mintTrial struct {
	identities       []string
	attributes       map[string]string
	subjectTokenFile string
}

func (a *app) checkCommand() *cobra.Command {
	var (
		mint, redis bool
		trial       mintTrial
	)
	command := &cobra.Command{
		Use:   "check",
		Short: "Validate the configuration, and optionally its providers and Redis",
		Example: `  leasegate check
  leasegate check --mint --identity agent-7
  leasegate check --redis`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			findings, cfg, err := a.checkConfig()
			if err != nil && !a.json {
				return err
			}
			if err == nil && mint {
				for _, service := range cfg.Services {
					findings = append(findings, trial.check(command.Context(), service)...)
				}
			}
			if err == nil && redis {
				findings = append(findings, checkRedis(command.Context(), cfg)...)
			}
			return a.printFindings(findings)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&mint, "mint", false, "also mint a token from each identity provider, and discard it")
	flags.BoolVar(&redis, "redis", false, "also judge the Redis server's version, persistence and eviction policy")
	flags.StringSliceVar(&trial.identities, "identity", nil, "with --mint: an `identity` to try, besides those that a credential lists")
	flags.StringToStringVar(&trial.attributes, "attribute", nil, "with --mint: an attribute of that identity, as `name=value`")
	flags.StringVar(&trial.subjectTokenFile, "subject-token-file", "", "with --mint: a `file` with a user's token, for credentials that act for one")
	return a.withJSON(command)
}

func (a *app) checkConfig() (findings []finding, cfg *config.Config, err error) {
	if cfg, err = a.load(); err == nil {
		err = cfg.CheckSecrets()
	}
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			findings = append(findings, finding{Check: "configuration", Result: checkFailed, Detail: line})
		}
		return findings, nil, err
	}
	detail := fmt.Sprintf("%s is valid (services: %d, consumers: %d, grants: %d)", a.configPath, len(cfg.Services), len(cfg.Consumers), len(cfg.Grants))
	return []finding{{Check: "configuration", Result: checkOK, Detail: detail}}, cfg, nil
}

func (a *app) printFindings(findings []finding) error {
	failed := slices.ContainsFunc(findings, func(f finding) bool { return f.Result == checkFailed })
	err := a.print(struct {
		OK       bool      `json:"ok"`
		Findings []finding `json:"findings"`
	}{!failed, findings}, func(t *table) {
		for _, f := range findings {
			if t.row(f.Result, f.Check, f.Detail); f.Hint != "" {
				t.row(" ", " ", "hint: "+f.Hint)
			}
		}
	})
	if err == nil && failed {
		return exitStatus(1)
	}
	return err
}

func (m mintTrial) check(ctx context.Context, service *config.Service) (findings []finding) {
	identities := []string{""}
	if service.Credential.PerIdentity() {
		identities = append(service.Credential.Identities(), m.identities...)
	}
	switch {
	case !service.Credential.Brokered():
		return nil
	case len(identities) == 0:
		return []finding{{"mint " + service.Name, checkSkipped, "the credential differs for each identity", "name one with --identity"}}
	}
	for _, identity := range identities {
		f := m.try(ctx, service, lease.Canonical(identity))
		f.Check = strings.TrimSpace("mint " + service.Name + " " + identity)
		findings = append(findings, f)
	}
	return findings
}

func (m mintTrial) try(ctx context.Context, service *config.Service, identity string) finding {
	bound, err := service.Credential.Bind(identity, m.attributes)
	if err != nil {
		return finding{Result: checkFailed, Detail: err.Error()}
	}
	request := exchangers.Request{Transport: bound.Transport, Scopes: service.ProviderScopes(service.ScopeNames)}
	if bound.NeedsSubject {
		if m.subjectTokenFile == "" {
			return finding{Result: checkSkipped, Detail: "the credential acts for a user", Hint: "give a user's token with --subject-token-file"}
		}
		token, err := crp.FileToken(m.subjectTokenFile)(ctx)
		if err != nil {
			return finding{Result: checkFailed, Detail: err.Error()}
		}
		request.SubjectToken = secret.New(token)
	}
	lifetime, failure := broker.TryExchanger(ctx, bound.Exchanger, request)
	if failure != nil {
		return finding{Result: checkFailed, Detail: failure.Error(), Hint: failure.Hint}
	}
	return finding{Result: checkOK, Detail: "minted a token that lasts " + lifetime.Round(time.Second).String()}
}

func checkRedis(ctx context.Context, cfg *config.Config) (findings []finding) {
	if cfg.Redis == nil {
		return []finding{{Check: "redis", Result: checkSkipped, Detail: "the configuration uses the embedded store"}}
	}
	judged, err := redisstore.Check(ctx, gateway.RedisOptions(cfg, slog.New(slog.DiscardHandler)))
	if err != nil {
		return []finding{{Check: "redis", Result: checkFailed, Detail: err.Error()}}
	}
	results := map[redisstore.Severity]string{redisstore.OK: checkOK, redisstore.Warning: checkWarning}
	for _, f := range judged {
		findings = append(findings, finding{"redis " + f.Setting, cmp.Or(results[f.Severity], checkFailed), f.Value, f.Advice})
	}
	return findings
}
