package journal

import (
	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

// transitionsPerTrace bounds a trace of single transitions.
const transitionsPerTrace = 256

// observeTransition makes a span of one transition, under [Config.EveryTransition]. It does so
// at once, since the record's detail may hold a whole frame.
func (j *Journal) observeTransition(record *tracing.Record) {
	if record.Event == "" {
		return
	}
	j.transitionCount++
	span := spans.Span{
		Name: string(record.Actor) + " " + string(record.Event), Start: record.Time, End: record.Time.Add(shortestStay),
		Attributes: attributes{
			attribute.Int64("troupe.sequence", j.transitionCount), attribute.Int64("troupe.epoch", int64(record.Epoch)),
			attribute.String("troupe.actor", string(record.Actor)), attribute.Int64("troupe.actor.id", int64(record.ID)),
			attribute.String("troupe.from", string(record.From)), attribute.String("troupe.to", string(record.To)),
			attribute.String("troupe.record", errorText(record.String())),
		},
	}
	if request := j.live[record.ID]; request != nil && record.Actor == tracing.Request {
		span.Links = []spans.ID{request.self.root}
	}
	j.transitions = append(j.transitions, span)
	if len(j.transitions) == transitionsPerTrace {
		j.exportTransitions()
	}
}

func (j *Journal) exportTransitions() {
	children := j.transitions
	j.transitions = nil
	if len(children) == 0 {
		return
	}
	j.offerOwn(spans.Trace{Engine: true, Bulk: true, Build: func() spans.Span {
		return spans.Span{Name: "transitions", Start: children[0].Start, End: children[len(children)-1].End, Children: children}
	}})
}
