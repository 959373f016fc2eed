// Package spans sends traces to an OpenTelemetry collector.
//
// A trace is handed over whole once it has ended, so sampling can spare one that
// turned out to matter. A long one is also handed over as it grows, and each of its
// spans is sent once. Handing it over never blocks. If the collector is slow, hung
// or gone, the queue fills and whole traces are dropped and counted, before any
// span of theirs is built.
package spans

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"troupe/messages"
	"troupe/tracing/report"
)

// Span is a period of time with all that happened in it.
type Span struct {
	// Name says what happened.
	Name string
	// Start is when it began.
	Start time.Time
	// End is when it ended.
	End time.Time
	// Open is set if it has not ended yet. Then it is not exported, though its children may be.
	Open bool
	// Error is empty unless the span failed.
	Error string
	// Attributes describe it.
	Attributes []attribute.KeyValue
	// Events are the moments in it.
	Events []Event
	// Links name the traces of the restarts that touched it, or of what caused it.
	Links []ID
	// Children lie within it.
	Children []Span
}

// Event is a moment in a Span.
type Event struct {
	// Name says what happened.
	Name string
	// Time is when.
	Time time.Time
	// Attributes describe it.
	Attributes []attribute.KeyValue
}

// ID names a root span. It is chosen early, so that others can link to it.
type ID struct {
	// Trace is the id of the trace.
	Trace trace.TraceID
	// Span is that of its root.
	Span trace.SpanID
}

// NewID returns the ID of a new trace's root.
func NewID() ID {
	id := ID{Span: newSpanID()}
	binary.BigEndian.PutUint64(id.Trace[:8], rand.Uint64()|1)
	binary.BigEndian.PutUint64(id.Trace[8:], rand.Uint64())
	return id
}

// Complete returns the ID with its zero parts drawn at random.
func (id ID) Complete() ID {
	random := NewID()
	return ID{cmp.Or(id.Trace, random.Trace), cmp.Or(id.Span, random.Span)}
}

func newSpanID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}

// Trace is a root span on its way out.
type Trace struct {
	// ID's zero parts are drawn at random.
	ID ID
	// Client is set on a request's trace.
	Client *messages.TraceContext
	// Important traces are exported whatever the sampler says.
	Important bool
	// Bulk traces are too, but are the first to be dropped.
	Bulk bool
	// Engine is set on a trace that belongs to the engine's service, and not the requests'.
	Engine bool
	// Sent is set on a trace that is offered more than once.
	Sent *Sent
	// Build runs later, on another goroutine.
	Build func() Span
}

// Report returns the span as the debug routes show it.
func (s Span) Report() report.Span {
	shown := report.Span{
		Name: s.Name, Start: s.Start, Seconds: s.End.Sub(s.Start).Seconds(),
		Error: s.Error, Attributes: asText(s.Attributes),
	}
	for _, link := range s.Links {
		shown.Links = append(shown.Links, link.Trace.String())
	}
	for _, event := range s.Events {
		shown.Events = append(shown.Events,
			report.Span{Name: event.Name, Start: event.Time, Attributes: asText(event.Attributes)})
	}
	for _, child := range s.Children {
		shown.Children = append(shown.Children, child.Report())
	}
	return shown
}

func asText(attributes []attribute.KeyValue) map[string]string {
	text := make(map[string]string, len(attributes))
	for _, a := range attributes {
		text[string(a.Key)] = a.Value.String()
	}
	return text
}
