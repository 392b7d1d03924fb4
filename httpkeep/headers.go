package httpkeep

import (
	"net/http"
	"strings"
)

const maxRequestID = 64

func requestID(h http.Header, canonicalName string) string {
	values := h[canonicalName]
	if len(values) == 0 {
		return ""
	}
	return prefix(values[0], maxRequestID)
}

// prefix returns at most n bytes from the start of s, as whole characters.
func prefix(s string, n int) string { return strings.ToValidUTF8(s[:min(len(s), n)], "") }

// traceparent returns the header if W3C Trace Context allows it, less any
// fields that a later version adds.
func traceparent(h http.Header) string {
	const shape = "00-00000000000000000000000000000000-0000000000000000-00"
	values := h["Traceparent"]
	if len(values) != 1 || len(values[0]) < len(shape) {
		return ""
	}
	value, rest := values[0][:len(shape)], values[0][len(shape):]
	for i := range len(shape) {
		c := value[i]
		hex := '0' <= c && c <= '9' || 'a' <= c && c <= 'f'
		if shape[i] == '-' && c != '-' || shape[i] != '-' && !hex {
			return ""
		}
	}
	version, traceID, spanID := value[:2], value[3:35], value[36:52]
	if version == "ff" || traceID == shape[3:35] || spanID == shape[36:52] {
		return ""
	}
	if rest != "" && (version == "00" || rest[0] != '-') {
		return ""
	}
	return value
}
