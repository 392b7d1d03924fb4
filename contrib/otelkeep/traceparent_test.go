package otelkeep_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/sqlkeep/sqlkeep/contrib/otelkeep"
)

const ids = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-"

func inSpan(traceparent string) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceparent})
}

func TestTraceparentNamesSampledSpansOnly(t *testing.T) {
	assert.Equal(t, ids+"01", otelkeep.Traceparent(inSpan(ids+"01")))
	assert.Empty(t, otelkeep.Traceparent(inSpan(ids+"00")))
	assert.Empty(t, otelkeep.Traceparent(t.Context()))

	withoutIDs := trace.SpanContext{}.WithTraceFlags(trace.FlagsSampled)
	assert.Empty(t, otelkeep.Traceparent(trace.ContextWithSpanContext(t.Context(), withoutIDs)))
}

func TestTraceparentIsThePropagators(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for flags := range 256 {
		span := trace.SpanContextConfig{TraceFlags: trace.TraceFlags(flags).WithSampled(true)}
		_, _ = random.Read(span.TraceID[:])
		_, _ = random.Read(span.SpanID[:])
		ctx, header := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(span)), propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, header)
		assert.Equal(t, header["traceparent"], otelkeep.Traceparent(ctx))
	}
}

func TestTraceparentAllocatesOnlyItsResult(t *testing.T) {
	for flags, most := range map[string]float64{"00": 0, "01": 1} {
		ctx := inSpan(ids + flags)
		assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { otelkeep.Traceparent(ctx) }), most)
	}
}
