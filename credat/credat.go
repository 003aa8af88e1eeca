// Package credat logs agents in to an MCP server with Credat: the agent signs a
// challenge and shows a delegation from its owner. Stock Credat clients work unchanged.
//
// These hold whatever a caller sends:
//
//   - A delegation counts only if a configured owner signed it, it is shown whole,
//     and the agent that it names signed the challenge. Chains are refused.
//   - A challenge is good once, for a short time, in the session that asked for it.
//   - Nothing is stored until a presentation has verified, and no address is fetched
//     unless it comes from the options or from a delegation that an owner signed.
//   - A login ends with its delegation: at expiry, on the owner's status list, or
//     when the owner's key is no longer trusted.
//   - Whatever cannot be checked denies: a status list, a date, a constraint.
//
// Credat's proof does not name the server, so another server that the agent logs in
// to can relay a challenge from this one. Give an agent a key for each server.
package credat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"
)

const (
	defaultChallengeTTL = 5 * time.Minute
	defaultLoginTTL     = time.Hour
)

var toolPrefixPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{0,48}$`)

// Options configures an [Auth]. ServerDID is required.
type Options struct {
	// ServerDID names this server in its challenges.
	ServerDID string
	// Owners are those whose delegations count. With none, nobody can log in.
	Owners []Owner
	// ToolPrefix begins the names of the two tools. Empty is "credat".
	ToolPrefix string
	// ChallengeTTL is how long a challenge can be answered. Zero is five minutes.
	ChallengeTTL time.Duration
	// LoginTTL is the longest that a login lasts. Zero is an hour.
	LoginTTL time.Duration
	// CustomConstraints names the constraints that this server's handlers enforce
	// themselves. A delegation with any other unknown constraint is refused.
	CustomConstraints []string

	// Store is what replicas share. Nil is this process's memory.
	Store Store
	// Now is the clock. Nil is [time.Now].
	Now func() time.Time
	// OnRefusal hears of each attempt to log in that failed.
	OnRefusal func(context.Context, *Error)
}

// Auth logs agents in, and knows who is logged in. It is safe for concurrent use.
type Auth struct {
	opts        Options
	owners      atomic.Pointer[map[string]*owner]
	connections sync.Map // *mcp.ServerSession to Session
}

// New checks the options. It fetches nothing.
func New(opts Options) (*Auth, error) {
	if err := opts.check(); err != nil {
		return nil, fmt.Errorf("credat: %w", err)
	}
	opts.ToolPrefix = cmp.Or(opts.ToolPrefix, "credat")
	opts.ChallengeTTL = cmp.Or(opts.ChallengeTTL, defaultChallengeTTL)
	opts.LoginTTL = cmp.Or(opts.LoginTTL, defaultLoginTTL)
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Store == nil {
		opts.Store = newMemoryStore(opts.Now)
	}
	a := &Auth{opts: opts}
	if err := a.SetOwners(opts.Owners); err != nil {
		return nil, err
	}
	return a, nil
}

// SetOwners replaces the owners, and forgets what was fetched for them. A login whose
// owner or owner's key is left out is refused from now on.
func (a *Auth) SetOwners(owners []Owner) error {
	known := map[string]*owner{}
	for _, o := range owners {
		if err := o.Check(); err != nil {
			return fmt.Errorf("credat: owner: %w", err)
		}
		if known[o.DID] != nil {
			return fmt.Errorf("credat: the owner %s is listed twice", o.DID)
		}
		known[o.DID] = newOwner(o, a.opts.Now)
	}
	a.owners.Store(&known)
	return nil
}

func (o *Options) check() error {
	if err := CheckDID(o.ServerDID); err != nil {
		return fmt.Errorf("ServerDID: %w", err)
	}
	switch {
	case !toolPrefixPattern.MatchString(o.ToolPrefix):
		return errors.New("ToolPrefix takes up to 48 letters, digits, - and _")
	case o.ChallengeTTL < 0 || o.LoginTTL < 0:
		return errors.New("a lifetime cannot be negative")
	}
	return nil
}
