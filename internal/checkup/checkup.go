// Package checkup tries what a configuration depends on: its identity providers and its Redis.
//
// It stores nothing, and no finding holds a token.
package checkup

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/gateway"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/redisstore"
	"github.com/leasegate/leasegate/secret"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Hint   string `json:"hint,omitempty"`
}

// Result is how a check came out.
type Result string

// The results of a check.
const (
	OK      Result = "ok"
	Skipped Result = "skipped"
	Warning Result = "warning"
	Failed  Result = "failed"
)

// Trial is whom tokens are minted for, besides the identities that a credential lists.
type Trial struct {
	Identities       []string
	Attributes       map[string]string
	SubjectTokenFile string
}

// Mint asks a service's identity provider for a token for each identity, and discards it.
func (t Trial) Mint(ctx context.Context, service *config.Service) (findings []Finding) {
	identities := []string{""}
	if service.Credential.PerIdentity() {
		identities = append(service.Credential.Identities(), t.Identities...)
	}
	switch {
	case !service.Credential.Brokered():
		return nil
	case len(identities) == 0:
		return []Finding{{"mint " + service.Name, Skipped, "the credential differs for each identity", "name one with --identity"}}
	}
	for _, identity := range identities {
		f := t.try(ctx, service, lease.Canonical(identity))
		f.Check = strings.TrimSpace("mint " + service.Name + " " + identity)
		findings = append(findings, f)
	}
	return findings
}

func (t Trial) try(ctx context.Context, service *config.Service, identity string) Finding {
	bound, err := service.Credential.Bind(identity, t.Attributes)
	if err != nil {
		return Finding{Result: Failed, Detail: err.Error()}
	}
	request := exchangers.Request{Transport: bound.Transport, Scopes: service.ProviderScopes(service.ScopeNames)}
	if bound.NeedsSubject {
		if t.SubjectTokenFile == "" {
			return Finding{Result: Skipped, Detail: "the credential acts for a user", Hint: "give a user's token with --subject-token-file"}
		}
		token, err := crp.FileToken(t.SubjectTokenFile)(ctx)
		if err != nil {
			return Finding{Result: Failed, Detail: err.Error()}
		}
		request.SubjectToken = secret.New(token)
	}
	lifetime, failure := broker.TryExchanger(ctx, bound.Exchanger, request)
	if failure != nil {
		return Finding{Result: Failed, Detail: failure.Error(), Hint: failure.Hint}
	}
	return Finding{Result: OK, Detail: "minted a token that lasts " + lifetime.Round(time.Second).String()}
}

// Redis judges the server's version, persistence and eviction policy.
func Redis(ctx context.Context, cfg *config.Config) (findings []Finding) {
	if cfg.Redis == nil {
		return []Finding{{Check: "redis", Result: Skipped, Detail: "the configuration uses the embedded store"}}
	}
	judged, err := redisstore.Check(ctx, gateway.RedisOptions(cfg, slog.New(slog.DiscardHandler)))
	if err != nil {
		return []Finding{{Check: "redis", Result: Failed, Detail: err.Error()}}
	}
	results := map[redisstore.Severity]Result{redisstore.OK: OK, redisstore.Warning: Warning}
	for _, f := range judged {
		findings = append(findings, Finding{"redis " + f.Setting, cmp.Or(results[f.Severity], Failed), f.Value, f.Advice})
	}
	return findings
}
