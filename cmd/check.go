package cmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/checkup"
	"github.com/leasegate/leasegate/internal/config"
)

func (a *app) checkCommand() *cobra.Command {
	var (
		mint, redis bool
		trial       checkup.Trial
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
					findings = append(findings, trial.Mint(command.Context(), service)...)
				}
			}
			if err == nil && redis {
				findings = append(findings, checkup.Redis(command.Context(), cfg)...)
			}
			return a.printFindings(findings)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&mint, "mint", false, "also mint a token from each identity provider, and discard it")
	flags.BoolVar(&redis, "redis", false, "also judge the Redis server's version, persistence and eviction policy")
	flags.StringSliceVar(&trial.Identities, "identity", nil, "with --mint: an `identity` to try, besides those that a credential lists")
	flags.Func("attribute", "with --mint: a `NAME=VALUE` that the registry holds for that identity; repeatable", setAttribute(&trial.Attributes))
	flags.StringVar(&trial.SubjectTokenFile, "subject-token-file", "", "with --mint: a `file` with a user's token, for credentials that act for one")
	return a.withJSON(command)
}

func (a *app) checkConfig() (findings []checkup.Finding, cfg *config.Config, err error) {
	if cfg, err = a.load(); err == nil {
		err = cfg.CheckSecrets()
	}
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			findings = append(findings, checkup.Finding{Check: "configuration", Result: checkup.Failed, Detail: line})
		}
		return findings, nil, err
	}
	detail := fmt.Sprintf("%s is valid (services: %d, consumers: %d, grants: %d)", a.configPath, len(cfg.Services), len(cfg.Consumers), len(cfg.Grants))
	findings = []checkup.Finding{{Check: "configuration", Result: checkup.OK, Detail: detail}}
	if warning := cfg.ProxyCAWarning(); warning != "" {
		findings = append(findings, checkup.Finding{Check: "forward_proxy", Result: checkup.Warning, Detail: warning})
	}
	return findings, cfg, nil
}

func (a *app) printFindings(findings []checkup.Finding) error {
	failed := slices.ContainsFunc(findings, func(f checkup.Finding) bool { return f.Result == checkup.Failed })
	err := a.print(struct {
		OK       bool              `json:"ok"`
		Findings []checkup.Finding `json:"findings"`
	}{!failed, findings}, func(t *table) {
		for _, f := range findings {
			if t.row(string(f.Result), f.Check, f.Detail); f.Hint != "" {
				t.row(" ", " ", "hint: "+f.Hint)
			}
		}
	})
	if err == nil && failed {
		return exitStatus(1)
	}
	return err
}
