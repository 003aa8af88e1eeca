package gateway

import (
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/telemetry"
)

// startTelemetry returns the function that sees each audit record.
func (g *Gateway) startTelemetry(cfg *config.Config) (observe func(*audit.Record), err error) {
	g.metrics = telemetry.NewMetrics(cfg)
	if cfg.Telemetry.OTLPEndpoint == "" {
		return g.metrics.Observe, nil
	}
	traces, err := telemetry.NewTraces(cfg.Telemetry.OTLPEndpoint, g.log)
	if err != nil {
		return nil, err
	}
	g.onClose(traces.Close)
	return func(r *audit.Record) {
		g.metrics.Observe(r)
		traces.Observe(r)
	}, nil
}
