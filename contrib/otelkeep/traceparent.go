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
	b := [55]byte{0: '0', 1: '0', 2: '-', 35: '-', 52: '-'}
	for i := range 8 {
		*(*[2]byte)(b[3+2*i:]), *(*[2]byte)(b[19+2*i:]) = digits[traceID[i]], digits[traceID[8+i]]
		*(*[2]byte)(b[36+2*i:]) = digits[spanID[i]]
	}
	*(*[2]byte)(b[53:]) = digits[span.TraceFlags()&(trace.FlagsSampled|trace.FlagsRandom)] // the rest must be sent as 0
	return string(b[:])
}

// digits has each byte in hex. To encode them anew for each query takes twice as long.
var digits = func() (pairs [256][2]byte) {
	for i := range pairs {
		hex.Encode(pairs[i][:], []byte{byte(i)})
	}
	return pairs
}()
