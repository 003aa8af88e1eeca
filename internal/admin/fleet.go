package admin

import (
	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/telemetry"
)

type overview struct {
	broker.Census
	Quarantines int `json:"quarantines"`
	Replicas    int `json:"replicas"`
	// NotReady is why the replica that answers should get no traffic.
	NotReady string `json:"notReady,omitempty"`
}

func (a *API) overview(c call) (o overview, err error) {
	if why := a.Ready(c.Context()); why != nil {
		o.NotReady = why.Error()
	}
	if o.Census, err = a.Broker.Census(c.Context()); err != nil {
		return o, err
	}
	quarantines, err := a.Broker.Quarantines(c.Context())
	if err != nil {
		return o, err
	}
	replicas, err := a.Broker.Replicas(c.Context())
	o.Quarantines, o.Replicas = len(quarantines), len(replicas)
	return o, err
}

type activity struct {
	Replica broker.Replica     `json:"replica"`
	Seconds []telemetry.Second `json:"seconds"`
}

func (a *API) activity(call) (activity, error) { return activity{a.Broker.Replica(), a.Recent()}, nil }

type service struct {
	Name           string                `json:"name"`
	Description    string                `json:"description,omitempty"`
	Classification crp.Classification    `json:"classification"`
	Credential     string                `json:"credential"`
	Brokered       bool                  `json:"brokered"`
	Host           string                `json:"host,omitempty"`
	Scopes         []string              `json:"scopes,omitempty"`
	Health         broker.ProviderHealth `json:"health"`
}

type serviceList struct {
	Services []service `json:"services"`
}

func (a *API) services(call) (serviceList, error) {
	health, list := a.Broker.ProviderHealth(), serviceList{[]service{}}
	for _, s := range a.Broker.Config().Services {
		shown := service{
			Name: s.Name, Description: s.Description, Classification: s.Classification, Scopes: s.ScopeNames,
			Credential: s.Credential.Type(), Brokered: s.Credential.Brokered(), Health: health[s.Name],
		}
		if s.URL != nil {
			shown.Host = s.URL.Host // a path can hold a secret
		}
		list.Services = append(list.Services, shown)
	}
	return list, nil
}

func (a *API) agents(c call) (crp.AgentPage, error) {
	limit, err := c.limit()
	if err != nil {
		return crp.AgentPage{}, err
	}
	return a.Broker.WholeRegistry(c.operator.Name).List(c.Context(), c.query("cursor"), limit)
}

type replicaList struct {
	Replicas []broker.Replica `json:"replicas"`
	// Answering is the ID of the replica that answers.
	Answering string `json:"answering"`
}

func (a *API) replicas(c call) (replicaList, error) {
	replicas, err := a.Broker.Replicas(c.Context())
	return replicaList{replicas, a.Broker.Replica().ID}, err
}
