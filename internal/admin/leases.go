package admin

import (
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/httpjson"
)

const (
	largestPage = 1000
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

func (a *API) trees(c call) (broker.TreePage, error) {
	return a.Broker.Trees(c.Context(), c.leaseFilter(), c.query("cursor"), time.Now().Add(searchBudget))
}

func (a *API) preview(c call) (broker.Preview, error) {
	if fingerprint := c.query("fingerprint"); fingerprint != "" {
		return a.Broker.PreviewLease(c.Context(), fingerprint)
	}
	return a.Broker.Preview(c.Context(), c.leaseFilter(), time.Now().Add(searchBudget))
}
