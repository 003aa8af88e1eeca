package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/httpjson"
	"github.com/leasegate/leasegate/lease"
)

const (
	treesPerPage = 50
	// shownPerTree and shownInPreview bound the leases that are spelt out. The rest are counted.
	shownPerTree   = 12
	shownInPreview = 50
	largestPage    = 1000
	// searchBudget is how long a call may look before it answers with what it has.
	searchBudget = 2 * time.Second
)

// Ended names the leases that an action has ended, by fingerprint.
type Ended struct {
	AffectedLeases []string `json:"affectedLeases"`
}

func (a *API) leases(c call) (broker.LeasePage, error) {
	limit, err := c.limit()
	if err != nil {
		return broker.LeasePage{}, err
	}
	return a.Broker.Leases(c.Context(), c.leaseFilter(), c.query("cursor"), limit)
}

func (a *API) lease(c call) (*broker.LeaseTree, error) {
	return a.Broker.LeaseTree(c.Context(), c.segment("fingerprint"))
}

func (a *API) revoke(c call) (Ended, error) {
	asked, err := httpjson.Read[broker.Revocation](c.w, c.Request)
	if err != nil {
		return Ended{}, err
	}
	ended, err := a.Broker.RevokeAs(c.Context(), c.operator.Name, asked)
	return Ended{ended}, err
}

// tree is a lease and those delegated from it.
type tree struct {
	// Leases holds the top, and then the nearest of its descendants.
	Leases []broker.LeaseInfo `json:"leases"`
	Count  int                `json:"count"`
}

type treePage struct {
	Trees  []tree `json:"trees"`
	Cursor string `json:"cursor,omitempty"`
}

// trees lists leases by their topmost match, so that no page break runs through a tree.
func (a *API) trees(c call) (treePage, error) {
	filter, page := c.leaseFilter(), treePage{Trees: []tree{}, Cursor: c.query("cursor")}
	for deadline := time.Now().Add(searchBudget); ; {
		listed, err := a.Broker.Leases(c.Context(), filter, page.Cursor, treesPerPage)
		if err != nil {
			return page, err
		}
		for _, info := range listed.Leases {
			found, err := a.treeUnder(c.Context(), info, filter)
			if err != nil {
				return page, err
			}
			if len(found) > 0 {
				page.Trees = append(page.Trees, tree{found[:min(len(found), shownPerTree)], len(found)})
			}
		}
		if page.Cursor = listed.Cursor; page.Cursor == "" || len(page.Trees) > treesPerPage/2 || time.Now().After(deadline) {
			return page, nil
		}
	}
}

// treeUnder returns a lease and its descendants, or nothing if it has just ended
// or the filter picks an ancestor too. A child can differ only in its identity.
func (a *API) treeUnder(ctx context.Context, info broker.LeaseInfo, filter broker.LeaseFilter) ([]broker.LeaseInfo, error) {
	agent := lease.Canonical(filter.Agent)
	if info.Depth > 0 && (agent == "" || agent == lease.Canonical(info.Self)) {
		return nil, nil
	}
	found, err := a.Broker.LeaseTree(ctx, info.Fingerprint)
	if err != nil {
		if broker.Refuse(err).Status == http.StatusNotFound {
			err = nil
		}
		return nil, err
	}
	if slices.ContainsFunc(found.Ancestors, func(l broker.LeaseInfo) bool { return lease.Canonical(l.Identity) == agent }) {
		return nil, nil
	}
	return nearestFirst(found), nil
}

func nearestFirst(t *broker.LeaseTree) []broker.LeaseInfo {
	slices.SortFunc(t.Descendants, func(a, b broker.LeaseInfo) int { return cmp.Or(a.Depth-b.Depth, a.CreatedAt.Compare(b.CreatedAt)) })
	return append([]broker.LeaseInfo{t.LeaseInfo}, t.Descendants...)
}

// preview is what a revocation or a quarantine would end.
type preview struct {
	Leases []broker.LeaseInfo `json:"leases"`
	Count  int                `json:"count"`
	// Partial says that counting took too long, and that there may be more.
	Partial bool `json:"partial,omitempty"`
}

func (p *preview) add(leases ...broker.LeaseInfo) {
	p.Leases = append(p.Leases, leases[:min(len(leases), shownInPreview-len(p.Leases))]...)
	p.Count += len(leases)
}

func (a *API) preview(c call) (preview, error) {
	filter, p := c.leaseFilter(), preview{Leases: []broker.LeaseInfo{}}
	if fingerprint := c.query("fingerprint"); fingerprint != "" {
		found, err := a.Broker.LeaseTree(c.Context(), fingerprint)
		if err == nil {
			p.add(nearestFirst(found)...)
		}
		return p, err
	}
	for cursor, deadline := "", time.Now().Add(searchBudget); ; {
		listed, err := a.Broker.Leases(c.Context(), filter, cursor, largestPage)
		if err != nil {
			return p, err
		}
		for _, info := range listed.Leases {
			going := []broker.LeaseInfo{info}
			if filter.Agent != "" { // what it has delegated to other agents goes too
				if going, err = a.treeUnder(c.Context(), info, filter); err != nil {
					return p, err
				}
			}
			p.add(going...)
		}
		cursor = listed.Cursor
		if p.Partial = cursor != "" && time.Now().After(deadline); p.Partial || cursor == "" {
			return p, nil
		}
	}
}
