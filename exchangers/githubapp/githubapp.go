// Package githubapp mints installation tokens for a GitHub App.
//
// A token covers only the repositories and permissions that the lease's scopes ask
// for, and never more than the credential lists.
package githubapp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/fields"
	"github.com/leasegate/leasegate/exchangers/internal/signing"
	"github.com/leasegate/leasegate/secret"
)

// Exchanger is the github_app credential type.
type Exchanger struct {
	APIURL exchangers.URL `yaml:"api_url"`
	// AppID is the app's ID or its client ID.
	AppID          string       `yaml:"app_id,required"`
	InstallationID string       `yaml:"installation_id,required"`
	PrivateKey     secret.Value `yaml:"private_key,required"`
	// Repositories and Permissions are the most that a token may have. Left out,
	// that is all that the installation has.
	Repositories []string          `yaml:"repositories"`
	Permissions  map[string]string `yaml:"permissions"`
}

// New returns an Exchanger with its defaults.
func New() exchangers.Exchanger { return &Exchanger{APIURL: "https://api.github.com"} }

// Provider implements [exchangers.Remote].
func (e *Exchanger) Provider() exchangers.URL { return e.APIURL }

var (
	// pathSegment is wider than GitHub's numbers, since a placeholder is checked with a sample GUID.
	pathSegment    = regexp.MustCompile(`^[0-9a-f-]+$`)
	repositoryName = regexp.MustCompile(`^[\w.-]+$`)
)

// Validate implements [exchangers.Validator].
func (e *Exchanger) Validate() error {
	var faults fields.Faults
	if !pathSegment.MatchString(e.InstallationID) || strings.HasPrefix(e.InstallationID, "0") && !strings.Contains(e.InstallationID, "-") {
		faults.Add("installation_id", "must be a number, with no leading zero")
	}
	for _, name := range e.Repositories {
		if !repositoryName.MatchString(name) {
			faults.Add("repositories", "takes the names of repositories, without their owner")
		}
	}
	for _, level := range e.Permissions {
		if rank(level) < 0 {
			faults.Add("permissions", "takes the levels read, write and admin")
		}
	}
	return faults.Err()
}

// Exchange implements [exchangers.Exchanger].
func (e *Exchanger) Exchange(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	wanted, err := access{e.Repositories, e.Permissions}.narrow(req.Scopes)
	if err != nil {
		return exchangers.Token{}, err
	}
	call, err := e.request(ctx, wanted)
	if err != nil {
		return exchangers.Token{}, err
	}
	var reply struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
	}
	if err := req.Call(call, &reply); err != nil {
		if failure, ok := errors.AsType[*exchangers.Error](err); ok && failure.Failure == exchangers.Permanent {
			failure.Hint = cmp.Or(hints[failure.Status], failure.Hint)
		}
		return exchangers.Token{}, err
	}
	var lifetime time.Duration
	if !reply.ExpiresAt.IsZero() {
		lifetime = min(time.Until(reply.ExpiresAt), time.Hour) // a slow clock here cannot lengthen GitHub's hour
	}
	return exchangers.NewToken(reply.Token, lifetime)
}

func (e *Exchanger) request(ctx context.Context, wanted access) (*http.Request, error) {
	signer, err := signing.Key{PrivateKey: e.PrivateKey}.Open()
	if err != nil {
		return nil, err
	}
	assertion, err := signer.Sign(signing.Assertion{Issuer: e.AppID, Backdate: time.Minute, Lifetime: 5 * time.Minute})
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	address := strings.TrimRight(string(e.APIURL), "/") + "/app/installations/" + e.InstallationID + "/access_tokens"
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	call.Header.Set("Authorization", "Bearer "+assertion.Reveal())
	call.Header.Set("Accept", "application/vnd.github+json")
	call.Header.Set("Content-Type", "application/json")
	return call, nil
}

var hints = map[int]string{
	http.StatusUnauthorized:        "check app_id, private_key and the gateway's clock",
	http.StatusForbidden:           "the installation may be suspended, or its organization may limit IP addresses",
	http.StatusNotFound:            "check installation_id, and that the app is still installed",
	http.StatusUnprocessableEntity: "the installation lacks a repository or a permission that was asked for",
}
