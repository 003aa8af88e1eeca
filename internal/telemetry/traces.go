package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/build"
)

const flushPatience = time.Second

// Traces sends a span for each admitted request and each call of the gateway
// itself. Like metrics, spans are made from audit records.
type Traces struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

// NewTraces exports to an OTLP/HTTP collector. The SDK's OTEL_* variables apply, as for sampling and headers.
func NewTraces(endpoint string, logger *slog.Logger) (*Traces, error) {
	collector, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	if collector.Path == "" || collector.Path == "/" {
		collector.Path = "/v1/traces"
	}
	exporter, err := otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(collector.String()))
	if err != nil {
		return nil, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("traces were not delivered", "error", err) }))
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(resource.NewSchemaless(
		attribute.String("service.name", namespace), attribute.String("service.version", build.Describe().Version),
	)))
	return &Traces{provider, provider.Tracer(namespace)}, nil
}

// Observe sends the span that a record ends, as a child of the caller's.
func (t *Traces) Observe(r *audit.Record) {
	if r.Event == audit.Request || r.Party == nil || r.Via == "" && r.Event != audit.Mint {
		return
	}
	name := r.Via
	if r.Event != audit.Outcome {
		name = string(r.Event)
	}
	ended := time.Now()
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": r.TraceParent})
	_, span := t.tracer.Start(ctx, namespace+" "+name, trace.WithSpanKind(trace.SpanKindServer),
		trace.WithTimestamp(ended.Add(-time.Duration(r.Micros)*time.Microsecond)))
	defer span.End(trace.WithTimestamp(ended))
	if !span.IsRecording() {
		return
	}
	for key, value := range map[string]string{
		"service": r.Service, "consumer": r.Consumer, "identity": r.Identity, "lease": r.Lease, "decision": r.Decision,
	} {
		if value != "" {
			span.SetAttributes(attribute.String(namespace+"."+key, audit.Redact(value)))
		}
	}
	if r.Status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", r.Status))
	}
	if r.Status >= http.StatusInternalServerError || r.Decision == "failed" {
		span.SetStatus(codes.Error, "")
	}
}

// Close sends the spans that are still waiting, if the collector is quick.
func (t *Traces) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushPatience)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // lost spans are no failure of the shutdown
	return nil
}
