package telemetry

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/leasegate/leasegate/broker"
)

const scrapePatience = 2 * time.Second

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(namespace+"_"+name, help, labels, nil)
}

var (
	infoDesc      = describe("info", "Always 1, with what this replica runs.", "version", "config_hash", "key_id")
	readyDesc     = describe("ready", "Whether this replica is ready.")
	inFlightDesc  = describe("requests_in_flight", "Admitted requests and connections that have not ended.")
	leasesDesc    = describe("fleet_leases", "Live leases in the whole fleet.")
	agentsDesc    = describe("fleet_agents", "Registered agents in the whole fleet.")
	approvalsDesc = describe("fleet_pending_approvals", "Approvals that wait for an operator in the whole fleet.")
)

// state is the gauges, which are read when they are scraped.
type state struct {
	broker *broker.Broker
	ready  func(context.Context) error
}

// Watch adds the gauges of a running replica.
func (m *Metrics) Watch(b *broker.Broker, ready func(context.Context) error) {
	m.registry.MustRegister(state{b, ready})
}

func (state) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{infoDesc, readyDesc, inFlightDesc, leasesDesc, agentsDesc, approvalsDesc} {
		descs <- desc
	}
}

func (s state) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	replica := s.broker.Replica()
	gauge(infoDesc, 1, replica.Version, replica.ConfigHash, replica.KeyID)
	gauge(inFlightDesc, s.broker.InFlight())
	if s.ready(ctx) != nil {
		gauge(readyDesc, 0)
		return
	}
	gauge(readyDesc, 1)
	if census, err := s.broker.Census(ctx); err == nil {
		gauge(leasesDesc, census.Leases)
		gauge(agentsDesc, census.Agents)
		gauge(approvalsDesc, census.Approvals)
	}
}
