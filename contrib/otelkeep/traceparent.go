package otelkeep

import (
	"context"
	"encoding/hex"

	"go.opentelemetry.io/otel/trace"
)

// Traceparent returns the W3C traceparent of the span in ctx, or "" unless its
// trace is sampled. It is meant for sqlkeep's Config.Traceparent.
func Traceparent(ctx context.Context) string {
	span := trace.SpanContextFromContext(ctx)
	if !span.IsSampled() || !span.IsValid() {
		return ""
	}
	traceID, spanID := span.TraceID(), span.SpanID()
	var buf [55]byte
	b := hex.AppendEncode(append(buf[:0], "00-"...), traceID[:])
	b = hex.AppendEncode(append(b, '-'), spanID[:])
	b = hex.AppendEncode(append(b, '-'), []byte{byte(span.TraceFlags())})
	return string(b)
}
