package broker

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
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
	filter.Agent, limit = lease.Canonical(filter.Agent), pageSize(limit)
	rolls := filter.rolls()
	position, within, _ := strings.Cut(cmp.Or(cursor, "0"), ".")
	at, err := strconv.Atoi(position)
	if err != nil || at < 0 {
		return LeasePage{}, errCursor
	}
	page := LeasePage{Leases: []LeaseInfo{}}
	for examined := 0; at < len(rolls); {
		if len(page.Leases) == limit || examined >= maxExamined {
			page.Cursor = strconv.Itoa(at) + "." + within
			break
		}
		members, next, err := b.store.Members(ctx, rolls[at], within, limit-len(page.Leases))
		if errors.Is(err, lease.ErrConflict) {
			return LeasePage{}, errCursor
		}
		leases, reading := b.readMembers(ctx, members, filter)
		infos, checking := b.liveInfos(ctx, leases)
		if err := cmp.Or(err, reading, checking); err != nil {
			return LeasePage{}, err
		}
		page.Leases, examined = append(page.Leases, infos...), examined+len(members)
		if within = next; next == "" {
			at++
		}
	}
	return page, nil
}

func (b *Broker) liveInfos(ctx context.Context, leases []*held) ([]LeaseInfo, error) {
	infos := make([]LeaseInfo, 0, len(leases))
	for _, h := range leases {
		_, err := b.live(ctx, nil, h, b.now())
		if err == nil {
			infos = append(infos, b.infoOf(h))
		} else if _, ended := errors.AsType[*Refusal](err); !ended {
			return nil, err
		}
	}
	return infos, nil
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

// byFingerprint finds a lease in its shard's roll.
func (b *Broker) byFingerprint(ctx context.Context, fingerprint string) (*held, error) {
	prefix, err := hex.DecodeString(fingerprint)
	if err != nil || len(fingerprint) != lease.FingerprintLength {
		return nil, invalid("a fingerprint is %d hexadecimal digits", lease.FingerprintLength)
	}
	for members, err := range b.book.Pages(ctx, shardRoll(prefix[0])) {
		members = slices.DeleteFunc(members, func(member string) bool { return !strings.HasPrefix(member, string(prefix)) })
		if err != nil {
			return nil, err
		}
		if len(members) > 0 && len(members[0]) == len(lease.Key{}) {
			if h, err := b.leases.Get(ctx, lease.Key([]byte(members[0]))); h != nil || err != nil {
				return h, err
			}
		}
	}
	return nil, notFound("lease")
}

// LeaseTree is one live lease with its relatives.
type LeaseTree struct {
	LeaseInfo
	// Used is the uses spent, for a lease that counts them.
	Used int64 `json:"used,omitempty"`
	// Ancestors come root first. Descendants would be revoked with the lease.
	Ancestors   []LeaseInfo `json:"ancestors"`
	Descendants []LeaseInfo `json:"descendants"`
}

// LeaseTree returns the live lease with that fingerprint.
func (b *Broker) LeaseTree(ctx context.Context, fingerprint string) (*LeaseTree, error) {
	h, err := b.byFingerprint(ctx, fingerprint)
	if err != nil {
		return nil, err
	}
	c, err := b.live(ctx, nil, h, b.now())
	if _, ended := errors.AsType[*Refusal](err); ended {
		return nil, notFound("lease")
	} else if err != nil {
		return nil, err
	}
	tree := &LeaseTree{LeaseInfo: b.infoOf(h), Ancestors: []LeaseInfo{}}
	for _, ancestor := range slices.Backward(c[1:]) {
		tree.Ancestors = append(tree.Ancestors, b.infoOf(ancestor.held))
	}
	if h.Terms.Limits.Uses > 0 {
		if tree.Used, err = b.store.Used(ctx, h.key); err != nil {
			return nil, err
		}
	}
	stored, err := b.store.Tree(ctx, h.key)
	if err != nil {
		return nil, err
	}
	tree.Descendants, err = b.liveInfos(ctx, b.openLeases(stored[min(1, len(stored)):]))
	return tree, err
}

// Revocation picks the leases that an operator ends: by exactly one of
// Fingerprint, Agent, Service, and Consumer with or without Subject.
type Revocation struct {
	Fingerprint string     `json:"fingerprint,omitempty"`
	Agent       string     `json:"identity,omitempty"`
	Consumer    string     `json:"consumer,omitempty"`
	Subject     string     `json:"subject,omitempty"`
	Service     string     `json:"service,omitempty"`
	Reason      crp.Reason `json:"reason,omitempty"`
	Detail      string     `json:"detail,omitempty"`
}

// RevokeAs ends leases and their descendants for an operator, and returns their fingerprints.
func (b *Broker) RevokeAs(ctx context.Context, operator string, r Revocation) ([]string, error) {
	picks := slices.DeleteFunc([]string{r.Fingerprint, r.Agent, r.Consumer, r.Service}, func(s string) bool { return s == "" })
	if len(picks) != 1 || r.Subject != "" && r.Consumer == "" {
		return nil, invalid("name exactly one of a fingerprint, an identity, a service, or a consumer with or without a subject")
	}
	if err := cmp.Or(lease.CheckIdentity(picks[0]), lease.CheckIdentity(r.Subject)); err != nil {
		return nil, invalid("the name %v", err)
	}
	if err := checkCause(r.Reason, r.Detail); err != nil {
		return nil, invalid("%s", asCRP(err).Message)
	}
	filter := LeaseFilter{Agent: lease.Canonical(r.Agent), Consumer: r.Consumer, Subject: r.Subject, Service: r.Service}
	record := &audit.Record{
		Event: audit.Revoke, Via: "admin", Reason: string(cmp.Or(r.Reason, crp.ManualRevocation)), Detail: r.Detail,
		Party: &audit.Party{Operator: operator, Identity: filter.Agent, Consumer: r.Consumer, Subject: r.Subject, Service: r.Service},
	}

	var party string
	switch {
	case r.Fingerprint != "":
		h, err := b.byFingerprint(ctx, r.Fingerprint)
		if err != nil {
			return nil, err
		}
		ended, err := b.revokeAndRecord(ctx, h, record)
		return fingerprints(ended), err
	case r.Agent != "":
		party = agentParty(filter.Agent)
	case r.Service != "":
		party = serviceParty(r.Service)
	case r.Subject != "":
		party = callerParty(lease.Caller{Consumer: r.Consumer, Subject: r.Subject})
	default:
		party = consumerParty(r.Consumer)
	}
	return b.cleanUp(ctx, filter, record, b.endLeasesOf(ctx, party))
}
