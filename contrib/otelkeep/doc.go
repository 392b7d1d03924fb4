// Package otelkeep connects sqlkeep to OpenTelemetry. [Register] exports a
// pool's figures as metrics, and [Traceparent] names the active span in SQL
// comments.
package otelkeep
