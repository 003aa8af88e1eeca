package broker

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker/internal/bulk"
	"github.com/leasegate/leasegate/lease"
)

const (
	// shownPerTree and shownInPreview bound the leases that are spelt out. The rest are counted.
	shownPerTree   = 12
	shownInPreview = 50
)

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

// liveByFingerprint returns the chain of a live lease, and those of its descendants.
func (b *Broker) liveByFingerprint(ctx context.Context, fingerprint string) (family []chain, err error) {
	h, err := b.byFingerprint(ctx, fingerprint)
	if err != nil {
		return nil, err
	}
	if family, err = b.liveChains(ctx, []*held{h}); len(family) == 0 {
		return nil, cmp.Or(err, error(notFound("lease")))
	}
	return b.familyOf(ctx, family[0])
}

// familyOf returns a live lease's chain, and then those of its descendants, nearest first.
func (b *Broker) familyOf(ctx context.Context, top chain) ([]chain, error) {
	stored, err := b.store.Tree(ctx, top[0].key)
	if err != nil && !errors.Is(err, lease.ErrGone) { // it may have just ended
		return nil, err
	}
	descendants, err := b.liveChains(ctx, b.openLeases(stored[min(1, len(stored)):]))
	slices.SortFunc(descendants, func(x, y chain) int { return cmp.Or(len(x)-len(y), x[0].CreatedAt.Compare(y[0].CreatedAt)) })
	return append([]chain{top}, descendants...), err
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
	family, err := b.liveByFingerprint(ctx, fingerprint)
	if err != nil {
		return nil, err
	}
	h := family[0][0].held
	tree := &LeaseTree{LeaseInfo: b.infoOf(h), Ancestors: []LeaseInfo{}, Descendants: b.infosOf(family[1:])}
	for _, ancestor := range slices.Backward(family[0][1:]) {
		tree.Ancestors = append(tree.Ancestors, b.infoOf(ancestor.held))
	}
	if h.Terms.Limits.Uses > 0 {
		tree.Used, err = b.store.Used(ctx, h.key)
	}
	return tree, err
}

// Tally counts some leases, and spells out the first of them.
type Tally struct {
	Leases []LeaseInfo `json:"leases"`
	Count  int         `json:"count"`
}

func (b *Broker) tally(chains []chain, shown int) Tally {
	return Tally{b.infosOf(chains[:min(len(chains), shown)]), len(chains)}
}

// tallyTrees tallies each lease with its descendants, unless the filter picks an ancestor too.
func (b *Broker) tallyTrees(ctx context.Context, chains []chain, filter LeaseFilter, shown int) ([]Tally, error) {
	tops := slices.DeleteFunc(chains, func(c chain) bool {
		return slices.ContainsFunc(c[1:], func(ancestor link) bool { return filter.matches(ancestor.held) })
	})
	return bulk.Map(tops, func(top chain) (Tally, error) {
		family, err := b.familyOf(ctx, top)
		return b.tally(family, shown), err
	})
}

// TreePage is a page of delegation trees. It can be short without being the last.
type TreePage struct {
	Trees  []Tally `json:"trees"`
	Cursor string  `json:"cursor,omitempty"`
}

// Trees lists leases by their topmost match, so that no page break runs through a tree.
// Past the deadline it returns what it has.
func (b *Broker) Trees(ctx context.Context, filter LeaseFilter, cursor string, deadline time.Time) (TreePage, error) {
	filter.Agent = lease.Canonical(filter.Agent)
	for page := (TreePage{[]Tally{}, cursor}); ; {
		chains, next, listing := b.livePage(ctx, filter, page.Cursor, defaultPage)
		trees, err := b.tallyTrees(ctx, chains, filter, shownPerTree)
		page = TreePage{append(page.Trees, trees...), next}
		if err = cmp.Or(listing, err); err != nil || next == "" || len(page.Trees) > defaultPage/2 || time.Now().After(deadline) {
			return page, err
		}
	}
}

// Preview is what a revocation or a quarantine would end.
type Preview struct {
	Tally
	// Partial says that counting took too long, and that there may be more.
	Partial bool `json:"partial,omitempty"`
}

// PreviewLease returns what would end with one lease.
func (b *Broker) PreviewLease(ctx context.Context, fingerprint string) (Preview, error) {
	family, err := b.liveByFingerprint(ctx, fingerprint)
	return Preview{Tally: b.tally(family, shownInPreview)}, err
}

// Preview returns what would end with the leases that a filter picks, counting until the deadline.
func (b *Broker) Preview(ctx context.Context, filter LeaseFilter, deadline time.Time) (Preview, error) {
	filter.Agent = lease.Canonical(filter.Agent)
	p := Preview{Tally: Tally{Leases: []LeaseInfo{}}}
	for cursor := ""; ; {
		chains, next, listing := b.livePage(ctx, filter, cursor, maxPage)
		var tallies []Tally
		var err error
		if room := shownInPreview - len(p.Leases); filter.Agent == "" {
			tallies = append(tallies, b.tally(chains, room))
		} else { // what it has delegated to other agents goes too
			tallies, err = b.tallyTrees(ctx, chains, filter, room)
		}
		for _, t := range tallies {
			p.Leases, p.Count = append(p.Leases, t.Leases...), p.Count+t.Count
		}
		p.Leases, p.Partial, cursor = p.Leases[:min(len(p.Leases), shownInPreview)], next != "", next
		if err = cmp.Or(listing, err); err != nil || next == "" || time.Now().After(deadline) {
			return p, err
		}
	}
}
