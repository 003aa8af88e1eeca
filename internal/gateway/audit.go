package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/telemetry"
)

// anchorPatience bounds the write of the audit log's tip to the store.
const anchorPatience = time.Second

// openAudit opens the log. It comes before the broker, but anchors its tip through it.
func (g *Gateway) openAudit(cfg *config.Config, o Options, keyring *seal.Keyring, started *atomic.Pointer[broker.Broker]) (err error) {
	options := audit.Options{
		Dir: cfg.AuditDir(), Keyring: keyring,
		RotateBytes: int64(cfg.Audit.RotateMB) << 20, Retention: cfg.Audit.Retention,
	}
	if options.Observe, err = g.startTelemetry(cfg); err != nil {
		return err
	}
	if cfg.Audit.Stdout {
		options.Mirror = o.Stdout
	}
	if cfg.Redis != nil { // the embedded store shares the log's folder, and so its fate
		options.Anchor = func(chain string, anchor []byte) {
			ctx, cancel := context.WithTimeout(context.Background(), anchorPatience)
			defer cancel()
			if b := started.Load(); b != nil {
				_ = b.Anchor(ctx, chain, anchor) // the next one replaces it
			}
		}
	}
	if g.audit, err = audit.Open(options); err != nil {
		return err
	}
	g.onClose(g.audit.Close)
	return nil
}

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
