package journal

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

// A request that moves to another engine gets a new number there, and keeps its one history.
// The journal of the engine that it left has that history until [Journal.TakeOver].

// TakeOver moves a request's history here from the journal of the engine that it left. It
// must come just before the [tracing.Joined] record is observed. A request that has been
// forgotten stays so.
func (j *Journal) TakeOver(record *tracing.Record, joined *tracing.Joined, left *Journal) {
	r := left.live[joined.Was]
	if r == nil {
		return
	}
	delete(left.live, joined.Was)
	left.inState[r.State]--
	j.live[record.ID] = r
	j.inState[r.State]++

	r.engine = j.config.Engine
	// Copies of the request and stalls of others share these, so they are replaced.
	r.numbers = append(slices.Clip(r.numbers), record.ID)
	self := *r.self
	self.number = record.ID
	r.self = &self
	// The readings so far were of the other engine's steps.
	r.gap.timesAtStart = j.steps.at(record.Time)
	r.gap.stepped = time.Time{}
}

// moves counts the times that the request has joined another engine.
func (r *Request) moves() int { return len(r.numbers) - 1 }

// observeDeparture ends the waits in this engine's queue, though its recovery goes on.
func (j *Journal) observeDeparture(now time.Time) {
	for _, incident := range j.unreported {
		if incident.supervised() {
			incident.pause.endQueueing(now)
		}
	}
}

func movedEvent(m moment, joined *tracing.Joined) spans.Event {
	return spans.Event{Name: "moved", Time: m.at, Attributes: attributes{
		attribute.Int("troupe.move.from", joined.From), attribute.Int("troupe.move.to", m.engine),
		attribute.Int("troupe.move.output_tokens", joined.OutputTokens), attribute.Int64("troupe.request.number", int64(m.number)),
	}}
}

func routedEvent(m moment, routed *tracing.Routed) spans.Event {
	return spans.Event{Name: "routed", Time: m.at, Attributes: attributes{
		engineAttribute(m.engine), attribute.String("troupe.route.reason", string(routed.Reason)),
		attribute.Int("troupe.route.prefix_tokens", routed.PrefixTokens), attribute.Int("troupe.route.load", routed.Load),
	}}
}
