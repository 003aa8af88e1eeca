package conformance

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
)

// Lifetimes that the suite asks for, in seconds.
const (
	briefTTL   = 2
	usualTTL   = 120
	renewedTTL = 600
)

// handle is a reply to crp/use or to a renewal, read leniently: a field that is
// missing or of the wrong type stays empty.
type handle struct {
	Lease struct {
		ID              string
		ExpiresAt       string
		TTL             float64
		Renewable       *bool
		DelegationDepth int
	}
	ProxyBaseURL         string
	Service              string
	CredentialDescriptor crp.Descriptor
	SessionToken         string
}

// expiry is zero unless expiresAt is an RFC 3339 time.
func (h handle) expiry() time.Time {
	at, _ := time.Parse(time.RFC3339, h.Lease.ExpiresAt)
	return at
}

// use calls crp/use, by default for the chosen service.
func (s *suite) use(params object) (h handle, err error) {
	all := object{"service": s.report.Service, "ttl": usualTTL, "context": object{"consumer": suiteName, "purpose": "conformance testing"}}
	maps.Copy(all, params)
	if all["service"] == "" {
		return h, s.noService
	}
	raw, err := s.mcp.call(crp.MethodUse, all)
	if err != nil {
		return h, err
	}
	_ = json.Unmarshal(raw, &h)
	if s.hidden = append(s.hidden, h.Lease.ID, h.SessionToken); h.Lease.ID != "" {
		s.leases = append(s.leases, h.Lease.ID)
	}
	return h, nil
}

// lease is use for a check that is about something else, and so is not failed by a refusal.
func (s *suite) lease(params object) (handle, error) {
	h, err := s.use(params)
	if err == nil && h.Lease.ID == "" {
		err = errors.New("the reply has no lease")
	}
	return h, given("a lease", err)
}

// working is lease, and has seen a request through the handle reach the upstream.
func (s *suite) working(params object) (handle, error) {
	h, err := s.lease(params)
	if err != nil {
		return h, err
	}
	return h, given("a working handle", s.reaches(h))
}

// given turns the failure of something that a check only builds on into no verdict.
func given(what string, err error) error {
	if _, already := errors.AsType[unchecked](err); err == nil || already {
		return err
	}
	return uncheckedf("needs %s: %v", what, err)
}

// conventional calls a method whose parameters version 0.2 leaves open, in the shape of version 0.1.
func (s *suite) conventional(method string, params object) (json.RawMessage, error) {
	raw, err := s.mcp.call(method, params)
	if errors.Is(err, crp.InvalidParams) {
		return nil, uncheckedf("%s does not take the conventional parameters: %v", method, err)
	}
	return raw, err
}

func (s *suite) renew(h handle) (renewed handle, err error) {
	if h.Lease.Renewable != nil && !*h.Lease.Renewable {
		return renewed, unchecked("the lease is not renewable")
	}
	raw, err := s.conventional(crp.MethodLease, object{"action": crp.Renew, "leaseId": h.Lease.ID, "ttl": renewedTTL})
	_ = json.Unmarshal(raw, &renewed)
	return renewed, err
}

func (s *suite) release(h handle) error {
	_, err := s.conventional(crp.MethodLease, object{"action": crp.Release, "leaseId": h.Lease.ID})
	return err
}

// revoke returns the reply's affectedLeases.
func (s *suite) revoke(h handle) (json.RawMessage, error) {
	raw, err := s.conventional(crp.MethodRevoke, object{"leaseId": h.Lease.ID, "reason": crp.ManualRevocation})
	var result struct{ AffectedLeases json.RawMessage }
	_ = json.Unmarshal(raw, &result)
	return result.AffectedLeases, err
}

// releaseLeases leaves nothing behind, as far as the provider allows. The rest expires.
func (s *suite) releaseLeases() {
	for _, id := range slices.Backward(s.leases) {
		_, _ = s.mcp.call(crp.MethodLease, object{"action": crp.Release, "leaseId": id})
	}
	s.leases = nil
}

// Labels of the replies that come through a handle.
const (
	proxyLabel = "the proxy"
	echoLabel  = "an echo"
)

// trip is one request through a handle.
type trip struct {
	arrived bool
	headers string // as the upstream got them
	body    string // as the suite got it
	// err says why the upstream's answer did not come back.
	err error
}

func (s *suite) send(h handle, label, target string) (t trip) {
	if h.ProxyBaseURL == "" {
		return trip{err: errors.New("there is no proxyBaseUrl")}
	}
	name := path.Base(target)
	t.err = s.mcp.exchange(label, http.MethodGet, strings.TrimSuffix(h.ProxyBaseURL, "/")+target, h.SessionToken, nil, nil,
		func(reply *http.Response, body io.Reader) error {
			text, err := io.ReadAll(body)
			if t.body = string(text); reply.StatusCode != http.StatusOK || !strings.Contains(t.body, answerTo(name)) {
				return cmp.Or(err, fmt.Errorf("the proxy answered HTTP %d, not with the upstream's reply", reply.StatusCode))
			}
			return err
		})
	t.headers, t.arrived = s.fixture.visit(name)
	return t
}

func (s *suite) probe(h handle) trip { return s.send(h, proxyLabel, "/probe/"+unique()) }

func (s *suite) reaches(h handle) error { return s.probe(h).err }

// attempts is how often a dead handle is tried, so that each of a few replicas gets its turn.
const attempts = 4

// stopped fails if any request through the handle reaches the upstream.
func (s *suite) stopped(h handle, what string) error {
	for range attempts {
		if s.probe(h).arrived {
			return fmt.Errorf("a request through %s reached the upstream", what)
		}
	}
	return nil
}

// refused returns nil if err is a refusal, and otherwise says that what was not refused.
func refused(err error, what string) error {
	switch {
	case isRefusal(err):
		return nil
	case err == nil:
		return fmt.Errorf("%s was not refused", what)
	}
	return err
}

// refusedWith is refused, with one code.
func refusedWith(code crp.Code, err error, what string) error {
	if isRefusal(err) && !errors.Is(err, code) {
		return fmt.Errorf("%s got %w, not %d", what, err, int(code))
	}
	return refused(err, what)
}
