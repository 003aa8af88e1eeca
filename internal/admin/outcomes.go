package admin

import (
	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/httpjson"
)

// Approvals holds the requests that wait for an operator.
type Approvals struct {
	Approvals []broker.Approval `json:"approvals"`
}

func (a *API) approvals(c call) (Approvals, error) {
	pending, err := a.Broker.Approvals(c.Context())
	return Approvals{pending}, err
}

func (a *API) approval(c call) (*broker.Approval, error) {
	return a.Broker.Approval(c.Context(), c.segment("id"))
}

func (a *API) decide(verdict broker.ApprovalState) func(call) (*broker.Approval, error) {
	return func(c call) (*broker.Approval, error) {
		return a.Broker.Decide(c.Context(), c.operator.Name, c.segment("id"), verdict)
	}
}

// Quarantines holds the quarantines in force.
type Quarantines struct {
	Quarantines []broker.Quarantine `json:"quarantines"`
}

func (a *API) quarantines(c call) (Quarantines, error) {
	inForce, err := a.Broker.Quarantines(c.Context())
	return Quarantines{inForce}, err
}

type quarantineOrder struct {
	Agent  string `json:"agent"`
	Reason string `json:"reason,omitempty"`
}

func (a *API) quarantine(c call) (Ended, error) {
	asked, err := httpjson.Read[quarantineOrder](c.w, c.Request)
	if err != nil {
		return Ended{}, err
	}
	ended, err := a.Broker.Quarantine(c.Context(), c.operator.Name, asked.Agent, asked.Reason)
	return Ended{ended}, err
}

// Released names an agent that may have leases again.
type Released struct {
	Released string `json:"released"`
}

// release takes its agent from the query, since no path can hold the name "..".
func (a *API) release(c call) (Released, error) {
	agent := c.query("agent")
	return Released{agent}, a.Broker.ReleaseQuarantine(c.Context(), c.operator.Name, agent)
}
