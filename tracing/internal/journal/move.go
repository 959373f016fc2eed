package journal

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing"
	"troupe/tracing/internal/spans"
	"troupe/tracing/report"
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

// observeDeparture puts a move down to the engine's latest incident, since a request mostly
// leaves before it hears of that. It also ends the waits in this engine's queue, though the
// recovery goes on.
func (j *Journal) observeDeparture(r *Request, record *tracing.Record) {
	for _, incident := range slices.Backward(j.unreported) {
		if incident.keepsEngineOut() {
			r.interrupt(record, incident)
			break
		}
	}
	for _, incident := range j.unreported {
		if incident.supervised() {
			incident.pause.endQueueing(record.Time)
		}
	}
}

// keepsEngineOut reports whether the engine is still recovering from the incident, or gave up at it.
func (i *Incident) keepsEngineOut() bool {
	return i.scope != tracing.ScopeRequest && i.outcome != report.Recovered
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
