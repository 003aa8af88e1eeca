package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker/internal/bulk"
	"github.com/leasegate/leasegate/lease"
)

// maxExamined bounds the leases that one page of a filtered listing looks through.
const maxExamined = 20_000

var errCursor = invalid("cursor: is not one that this listing returned")

func pageSize(limit int) int { return min(cmp.Or(max(limit, 0), defaultPage), maxPage) }

// LeaseInfo is a lease as an operator sees it: without its ID.
type LeaseInfo struct {
	Fingerprint string          `json:"fingerprint"`
	Parent      string          `json:"parent,omitempty"`
	Depth       int             `json:"depth"`
	Consumer    string          `json:"consumer"`
	Subject     string          `json:"subject,omitempty"`
	Self        string          `json:"self,omitempty"`
	Identity    string          `json:"identity,omitempty"`
	User        string          `json:"user,omitempty"`
	Service     string          `json:"service"`
	Scopes      []string        `json:"scopes,omitempty"`
	Routes      lease.Routes    `json:"routes,omitempty"`
	Limits      lease.Limits    `json:"limits,omitzero"`
	ApprovedBy  string          `json:"approvedBy,omitempty"`
	Context     json.RawMessage `json:"context,omitempty"`
	CreatedAt   time.Time       `json:"createdAt"`
	ExpiresAt   time.Time       `json:"expiresAt"`
}

func (b *Broker) infoOf(h *held) LeaseInfo {
	party := b.partyOf(h.Lease, nil)
	info := LeaseInfo{
		Fingerprint: party.Lease, Depth: h.Depth, Consumer: party.Consumer, Subject: party.Subject, Self: h.Self,
		Identity: party.Identity, User: party.User, Service: party.Service, Scopes: h.Terms.Scopes, Routes: h.Terms.Routes,
		Limits: h.Terms.Limits, ApprovedBy: party.ApprovedBy, Context: h.Context, CreatedAt: h.CreatedAt, ExpiresAt: h.ExpiresAt,
	}
	if !h.Parent.IsZero() {
		info.Parent = h.Parent.Fingerprint()
	}
	return info
}

// LeaseFilter picks leases. An empty field matches everything.
type LeaseFilter struct {
	// Agent matches a lease's identity or its caller's self.
	Agent    string
	Consumer string
	Subject  string
	Service  string
}

func (f LeaseFilter) matches(h *held) bool {
	return (f.Agent == "" || slices.Contains(agentsOf(h.Lease), f.Agent)) && (f.Consumer == "" || f.Consumer == h.Caller.Consumer) &&
		(f.Subject == "" || f.Subject == h.Caller.Subject) && (f.Service == "" || f.Service == h.Terms.Service)
}

// rolls returns the fewest rolls that list all the leases that f picks.
func (f LeaseFilter) rolls() []string {
	switch {
	case f.Agent != "":
		return []string{agentRoll(f.Agent)}
	case f.Consumer != "" && f.Subject != "":
		return []string{callerRoll(lease.Caller{Consumer: f.Consumer, Subject: f.Subject})}
	}
	rolls := make([]string, 256)
	for shard := range rolls {
		rolls[shard] = shardRoll(byte(shard))
	}
	return rolls
}

// readMembers returns the unrevoked leases behind some members of a roll.
func (b *Broker) readMembers(ctx context.Context, members []string, filter LeaseFilter) ([]*held, error) {
	keys := make([]lease.Key, 0, len(members))
	for _, member := range members {
		if len(member) == len(lease.Key{}) {
			keys = append(keys, lease.Key([]byte(member)))
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	stored, err := b.store.Leases(ctx, keys)
	return slices.DeleteFunc(b.openLeases(stored), func(h *held) bool { return h.revoked || !filter.matches(h) }), err
}

// enrolled yields every listed lease that a filter picks, live or not.
func (b *Broker) enrolled(ctx context.Context, filter LeaseFilter) iter.Seq2[*held, error] {
	return func(yield func(*held, error) bool) {
		for _, roll := range filter.rolls() {
			for members, err := range b.book.Pages(ctx, roll) {
				leases, reading := b.readMembers(ctx, members, filter)
				if err = cmp.Or(err, reading); err != nil {
					yield(nil, err)
					return
				}
				for _, h := range leases {
					if !yield(h, nil) {
						return
					}
				}
			}
		}
	}
}

// LeasePage is a page of live leases. It can be short without being the last.
type LeasePage struct {
	Leases []LeaseInfo `json:"leases"`
	Cursor string      `json:"cursor,omitempty"`
}

// Leases returns a page of the live leases that a filter picks.
func (b *Broker) Leases(ctx context.Context, filter LeaseFilter, cursor string, limit int) (LeasePage, error) {
	filter.Agent = lease.Canonical(filter.Agent)
	chains, next, err := b.livePage(ctx, filter, cursor, pageSize(limit))
	return LeasePage{b.infosOf(chains), next}, err
}

func (b *Broker) livePage(ctx context.Context, filter LeaseFilter, cursor string, limit int) (page []chain, next string, err error) {
	rolls := filter.rolls()
	position, within, _ := strings.Cut(cmp.Or(cursor, "0"), ".")
	at, err := strconv.Atoi(position)
	if err != nil || at < 0 {
		return nil, "", errCursor
	}
	for examined := 0; at < len(rolls); {
		if len(page) == limit || examined >= maxExamined {
			return page, strconv.Itoa(at) + "." + within, nil
		}
		members, next, err := b.store.Members(ctx, rolls[at], within, limit-len(page))
		if errors.Is(err, lease.ErrConflict) {
			return nil, "", errCursor
		}
		leases, reading := b.readMembers(ctx, members, filter)
		chains, checking := b.liveChains(ctx, leases)
		if err := cmp.Or(err, reading, checking); err != nil {
			return nil, "", err
		}
		page, examined = append(page, chains...), examined+len(members)
		if within = next; next == "" {
			at++
		}
	}
	return page, "", nil
}

// liveChains returns the chains of those leases that have not ended.
func (b *Broker) liveChains(ctx context.Context, leases []*held) ([]chain, error) {
	now := b.now()
	chains, err := bulk.Map(leases, func(h *held) (chain, error) {
		c, err := b.live(ctx, nil, h, now)
		if _, ended := errors.AsType[*Refusal](err); ended {
			return nil, nil
		}
		return c, err
	})
	return slices.DeleteFunc(chains, func(c chain) bool { return c == nil }), err
}

func (b *Broker) infosOf(chains []chain) []LeaseInfo {
	infos := make([]LeaseInfo, len(chains))
	for i, c := range chains {
		infos[i] = b.infoOf(c[0].held)
	}
	return infos
}

// Census counts what the whole fleet holds, from rolls that may lag a little.
type Census struct {
	Leases    int `json:"leases"`
	Agents    int `json:"agents"`
	Approvals int `json:"approvals"`
}

// Census counts live leases, registered agents and pending approvals.
func (b *Broker) Census(ctx context.Context) (c Census, err error) {
	var errs [3]error
	c.Leases, errs[0] = b.store.Count(ctx, LeaseFilter{}.rolls()...)
	c.Agents, errs[1] = b.store.Count(ctx, registryRoll)
	c.Approvals, errs[2] = b.store.Count(ctx, approvalRoll)
	return c, cmp.Or(errs[:]...)
}
