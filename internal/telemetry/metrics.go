// Package telemetry turns what the gateway does into metrics and traces.
//
// Counters are fed from audit records, so the two always agree. A label holds
// only a fixed word or the name of a configured service, never a caller's text,
// and no span holds a URL, since a URL holds a lease ID.
package telemetry

import (
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
)

const namespace = "leasegate"

// Metrics counts one replica's work.
type Metrics struct {
	registry *prometheus.Registry
	services atomic.Pointer[map[string]*serviceMetrics]
	recent   recent

	requests, bytes, scrubbed, refusals, mints, leases, events *prometheus.CounterVec
	requestSeconds, mintSeconds                                *prometheus.HistogramVec
	reloadRefused                                              prometheus.Gauge
}

// serviceMetrics holds the series that every request touches, so that none looks them up.
type serviceMetrics struct {
	name     string
	byClass  [6]prometheus.Counter
	bytes    prometheus.Counter
	scrubbed prometheus.Counter
	seconds  prometheus.Observer
}

// NewMetrics returns the metrics of a replica that starts with cfg.
func NewMetrics(cfg *config.Config) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
		m.registry.MustRegister(vec)
		return vec
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		vec := prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: namespace, Name: name, Help: help, Buckets: []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 60, 300},
		}, []string{"service"})
		m.registry.MustRegister(vec)
		return vec
	}
	m.requests = counter("requests_total", "Admitted requests and connections that have ended, by class of status.", "service", "status")
	m.requestSeconds = histogram("request_duration_seconds", "Time from admission to the end of the reply.")
	m.bytes = counter("reply_bytes_total", "Bytes of reply bodies relayed.", "service")
	m.scrubbed = counter("scrubbed_total", "Credentials that an upstream reflected and the gateway removed.", "service")
	m.refusals = counter("refusals_total", "Calls and requests that were refused, by way in and cause.", "service", "via", "code")
	m.mints = counter("mints_total", "Calls to identity providers.", "service", "result")
	m.mintSeconds = histogram("mint_duration_seconds", "Time that identity providers took.")
	m.leases = counter("lease_events_total", "Grants, renewals, releases and revocations.", "service", "event")
	m.events = counter("events_total", "Approvals, quarantines, registrations, logins and reloads.", "event", "decision")
	m.reloadRefused = prometheus.NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "reload_refused", Help: "Whether the latest reload was refused, so that an older configuration is in force.",
	})
	m.registry.MustRegister(m.reloadRefused, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.events.WithLabelValues(string(audit.Quarantine), "quarantined") // see forService
	m.Configure(cfg)
	return m
}

// Configure sets which service names may be labels. Any other is counted under "".
func (m *Metrics) Configure(cfg *config.Config) {
	services := map[string]*serviceMetrics{"": m.forService("")}
	for _, service := range cfg.Services {
		services[service.Name] = m.forService(service.Name)
	}
	m.services.Store(&services)
}

func (m *Metrics) forService(name string) *serviceMetrics {
	s := &serviceMetrics{name: name, bytes: m.bytes.WithLabelValues(name), scrubbed: m.scrubbed.WithLabelValues(name), seconds: m.requestSeconds.WithLabelValues(name)}
	s.byClass[0] = m.requests.WithLabelValues(name, "other")
	for class := 1; class < len(s.byClass); class++ {
		s.byClass[class] = m.requests.WithLabelValues(name, strconv.Itoa(class)+"xx")
	}
	// What an alert watches starts at zero: Prometheus sees no increase in a series that is born at one.
	m.mints.WithLabelValues(name, "minted")
	m.mints.WithLabelValues(name, "failed")
	m.refusals.WithLabelValues(name, "crp", crp.RevocationFailed.Name())
	return s
}

// Observe counts an audit record.
func (m *Metrics) Observe(r *audit.Record) {
	if r.Event == audit.Request {
		return // its outcome is what counts
	}
	services := *m.services.Load()
	s := services[""]
	if r.Party != nil && services[r.Service] != nil {
		s = services[r.Service]
	}
	took := time.Duration(r.Micros) * time.Microsecond
	switch r.Event {
	case audit.Outcome:
		class := r.Status / 100
		if class >= len(s.byClass) {
			class = 0
		}
		s.byClass[class].Inc()
		s.seconds.Observe(took.Seconds())
		s.bytes.Add(float64(r.Bytes))
		if r.Scrubbed > 0 {
			s.scrubbed.Add(float64(r.Scrubbed))
		}
		m.recent.add(Second{Requests: 1, micros: r.Micros})
	case audit.Refusal:
		m.refusals.WithLabelValues(s.name, r.Via, r.Decision).Inc()
		m.recent.add(Second{Refusals: 1})
	case audit.Mint:
		m.mints.WithLabelValues(s.name, r.Decision).Inc()
		m.mintSeconds.WithLabelValues(s.name).Observe(took.Seconds())
		m.recent.add(Second{Mints: 1})
	case audit.Grant, audit.Renew, audit.Release, audit.Revoke:
		m.leases.WithLabelValues(s.name, string(r.Event)).Inc()
	default:
		m.events.WithLabelValues(string(r.Event), r.Decision).Inc()
	}
}

// ObserveReload notes how the latest attempt to reload the configuration ended.
func (m *Metrics) ObserveReload(refusal error) {
	if refusal != nil {
		m.reloadRefused.Set(1)
	} else {
		m.reloadRefused.Set(0)
	}
}

// Handler serves the metrics to Prometheus.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}
