package report

import (
	"time"

	"troupe/messages"
)

// Refusal is an HTTP request that was turned away.
type Refusal struct {
	// ID is the request's, as in the log.
	ID string
	// Trace places it in a trace.
	Trace messages.TraceContext
	// Route is the pattern that its path matched, or "none".
	Route string
	// Arrived is when it came.
	Arrived time.Time
	// Status is that of the answer.
	Status int
	// Kind sorts it for the metrics.
	Kind RefusalKind
	// Field is the part of the request at fault, or empty.
	Field string
	// Reason says why, with none of the client's text.
	Reason string
}

// RefusalKind says which limit or rule refused a request.
type RefusalKind string

// The kinds of refusal.
const (
	// RefusedInvalid is any mistake in a request that has no kind of its own.
	RefusedInvalid RefusalKind = "invalid_request"
	// RefusedLength is a prompt and reply that the context cannot hold.
	RefusedLength RefusalKind = "context_too_long"
	// RefusedSize is a request that even an idle server has no memory for.
	RefusedSize RefusalKind = "too_large"
	// RefusedKey is a missing or wrong API key.
	RefusedKey RefusalKind = "unauthorized"
	// RefusedUnknown is an unknown route, model or stored response.
	RefusedUnknown RefusalKind = "not_found"
	// RefusedQueue is a full queue.
	RefusedQueue RefusalKind = "queue_full"
	// RefusedMemory means that other requests have all of the front's memory.
	RefusedMemory RefusalKind = "memory_full"
	// RefusedConnections means that they have all of its connections.
	RefusedConnections RefusalKind = "connections_full"
	// RefusedLoading comes before the model is loaded.
	RefusedLoading RefusalKind = "loading"
	// RefusedStopping comes once the server has begun to stop.
	RefusedStopping RefusalKind = "stopping"
)
