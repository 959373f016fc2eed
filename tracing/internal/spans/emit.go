package spans

import (
	"context"
	"encoding/binary"
	"hash/maphash"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// Sent remembers which spans of a trace have been exported, so that it can be offered again
// as it grows. Only the Exporter's goroutine looks inside.
type Sent struct {
	// spans has their ids.
	spans map[trace.SpanID]bool
}

// emitter turns one Trace into the SDK's spans.
type emitter struct {
	// tracer makes them.
	tracer trace.Tracer
	// before has those that an earlier export sent.
	before map[trace.SpanID]bool
	// seen has each span so far, and whether it has been sent.
	seen map[trace.SpanID]bool
}

// emit sends a span and all below it, but for those that are open or were sent before. Such
// a span is started, to be its children's parent, and never ended.
func (e *emitter) emit(ctx context.Context, s *Span, id ID, kind trace.SpanKind) {
	ctx, span := e.tracer.Start(context.WithValue(ctx, chosenIDs{}, id), s.Name,
		trace.WithTimestamp(s.Start), trace.WithSpanKind(kind), trace.WithAttributes(s.Attributes...))
	if !span.IsRecording() {
		return
	}
	e.seen[id.Span] = !s.Open
	for i := range s.Children {
		child := &s.Children[i]
		e.emit(ctx, child, ID{id.Trace, e.childID(id.Span, child)}, trace.SpanKindInternal)
	}
	if s.Open || e.before[id.Span] {
		return
	}
	if s.Error != "" {
		span.SetStatus(codes.Error, s.Error)
	}
	for _, link := range s.Links {
		span.AddLink(trace.Link{SpanContext: trace.NewSpanContext(
			trace.SpanContextConfig{TraceID: link.Trace, SpanID: link.Span, TraceFlags: trace.FlagsSampled})})
	}
	for _, event := range s.Events {
		span.AddEvent(event.Name, trace.WithTimestamp(event.Time), trace.WithAttributes(event.Attributes...))
	}
	span.End(trace.WithTimestamp(s.End))
}

var idSeed = maphash.MakeSeed()

// childID gives a span the same id in each export of its trace.
func (e *emitter) childID(parent trace.SpanID, child *Span) (id trace.SpanID) {
	type place struct {
		parent trace.SpanID
		name   string
		start  int64
		twin   int
	}
	for twin := 0; ; twin++ {
		binary.BigEndian.PutUint64(id[:], maphash.Comparable(idSeed, place{parent, child.Name, child.Start.UnixNano(), twin})|1)
		if _, taken := e.seen[id]; !taken {
			return id
		}
	}
}

// chosenIDs gives a span the ID that its context carries under this key.
type chosenIDs struct{}

func (key chosenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	id := ctx.Value(key).(ID)
	return id.Trace, id.Span
}

func (key chosenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	return ctx.Value(key).(ID).Span
}
