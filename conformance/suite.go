package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
)

// ErrUnauthorized means that the provider does not accept the token.
var ErrUnauthorized = errors.New("the provider refuses the token")

const (
	maxCandidates  = 5  // listed services that are tried for a lease
	maxPages       = 20 // of crp/list
	maxDetailRunes = 240
	shortestSecret = 8 // anything shorter is no capability, and blanking it would garble the text
)

// suite is the state of one run.
type suite struct {
	options Options
	mcp     *session
	report  *Report
	fixture *fixture // nil unless the provider is set up
	// noService says why report.Service is empty.
	noService error

	leases []string        // to give back after the current check
	hidden []string        // to keep out of the report
	leaks  map[string]bool // the methods whose replies held a canary
}

func open(ctx context.Context, options Options) (*suite, error) {
	endpoint, err := url.Parse(options.URL)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("the provider's URL must begin with http:// or https://")
	}
	s := &suite{options: options, leaks: map[string]bool{}, hidden: append([]string{options.Token}, canaries...)}
	s.mcp = &session{ctx: ctx, client: *cmp.Or(options.HTTP, http.DefaultClient), token: options.Token, version: crp.Version, observe: s.observe}
	s.mcp.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	raw, err := s.connect(endpoint)
	if refused, ok := errors.AsType[*refusal](err); ok && (refused.status == http.StatusUnauthorized || refused.status == http.StatusForbidden) {
		return nil, ErrUnauthorized
	} else if ok {
		return nil, fmt.Errorf("the provider does not open an MCP session for CRP %s: %s", crp.Version, s.redact(err.Error()))
	} else if err != nil {
		return nil, fmt.Errorf("calling the provider: %w", err)
	}
	var capability crp.Capability
	_ = json.Unmarshal(raw, &capability) // what is missing or mistyped stays empty, and fails its check
	s.report = &Report{Provider: capability.Provider, Version: capability.Version, Features: capability.Features, Advertised: Tier(capability.Conformance)}

	s.noService = s.chooseService()
	s.releaseLeases()
	if s.report.SetUp {
		s.fixture, err = startFixture(options.Listen)
	}
	return s, err
}

// connect tries the URL with /mcp at its end, and then as it was given.
func (s *suite) connect(given *url.URL) (json.RawMessage, error) {
	if !strings.HasSuffix(given.Path, "/mcp") {
		guess := *given
		guess.Path = strings.TrimSuffix(strings.TrimSuffix(given.Path, "/"), "/mcp") + "/mcp"
		s.mcp.endpoint = guess.String()
		capability, err := s.mcp.open()
		if refused, ok := errors.AsType[*refusal](err); !ok || refused.Code != 0 || refused.status == http.StatusUnauthorized {
			return capability, err
		}
	}
	s.mcp.endpoint = given.String()
	return s.mcp.open()
}

func (s *suite) close() {
	if s.fixture != nil {
		_ = s.fixture.server.Close()
	}
}

// chooseService finds a service that the consumer can lease.
func (s *suite) chooseService() error {
	_, err := s.use(object{"service": staticService})
	listed, _, _ := s.list() // a provider need not list
	if err == nil || slices.ContainsFunc(listed, func(l listing) bool { return l.Service == staticService }) {
		s.report.Service, s.report.SetUp = staticService, true
		return nil
	}
	slices.SortStableFunc(listed, func(a, b listing) int { return cmp.Compare(a.Classification.Rank(), b.Classification.Rank()) })
	if s.options.Service != "" {
		listed = []listing{{Service: s.options.Service}}
	}
	if len(listed) == 0 {
		return unchecked("crp/list names no service to lease")
	}
	for _, candidate := range listed[:min(len(listed), maxCandidates)] {
		if _, err = s.use(object{"service": candidate.Service}); err == nil {
			s.report.Service = candidate.Service
			return nil
		}
		if errors.Is(err, crp.Quarantine) {
			break // section 7: stop
		}
	}
	return uncheckedf("no service could be leased: %v", err)
}

// listing is an entry of crp/list.
type listing struct {
	Service        string
	Classification crp.Classification
}

// list follows the pages of crp/list. It returns the entries that have the
// conventional shape, and all the text.
func (s *suite) list() (entries []listing, text string, err error) {
	params := object{}
	for range maxPages {
		raw, err := s.mcp.call(crp.MethodList, params)
		if err != nil {
			return nil, "", err
		}
		var page struct {
			Services []listing
			Cursor   string
		}
		_ = json.Unmarshal(raw, &page) // version 0.2 leaves the shape open
		entries, text = append(entries, page.Services...), text+string(raw)
		if params["cursor"] = page.Cursor; page.Cursor == "" {
			break
		}
	}
	return slices.DeleteFunc(entries, func(l listing) bool { return l.Service == "" }), text, nil
}

func (s *suite) observe(label string, reply []byte) {
	if containsAny(reply, canaries) {
		s.leaks[label] = true
	}
}

// redact makes a provider's words fit for a report.
func (s *suite) redact(text string) string {
	for _, secret := range s.hidden {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	if runes := []rune(text); len(runes) > maxDetailRunes {
		return string(runes[:maxDetailRunes]) + "…"
	}
	return text
}

func (s *suite) wait(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.mcp.ctx.Done():
	}
}
