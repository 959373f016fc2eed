package journal

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

// A period ends when it reaches either limit.
const (
	periodLength    = 5 * time.Second
	periodTransfers = 64
)

// period is a few seconds of the work that belongs to no request: the stores,
// the evictions, and a count of every other actor's transitions.
type period struct {
	// start is zero until something happens, so an idle engine makes no traces.
	start time.Time
	// actors has each actor that made a transition.
	actors []actorPeriod
	// transfers has the copies that ended and belong to no live request.
	transfers []*transfer
}

// actorPeriod is one actor's part of a period. All transfers share one.
type actorPeriod struct {
	actorID
	// first is the time of its first transition.
	first time.Time
	// last is the time of its latest.
	last time.Time
	// blocks counts what a block group did.
	blocks blockCounts
	// transitions counts each kind that it made.
	transitions []transitionCount
}

type transitionCount struct {
	tracing.Transition
	// first is when the transition was first made.
	first time.Time
	// count is how often.
	count int
}

func (p *period) observe(record *tracing.Record) {
	blocks, _ := record.Detail.(*tracing.Blocks)
	heartbeat := record.From == record.To && blocks == nil
	if record.Event == "" || heartbeat && p.start.IsZero() {
		return
	}
	if p.start.IsZero() {
		p.start = record.Time
	}
	actor := p.actor(record)
	actor.last = record.Time
	if blocks != nil {
		actor.blocks.add(blocks)
	}
	actor.count(record)
}

// actor searches a list, as count does: both are short, and on the decode path
// that is quicker than hashing names.
func (p *period) actor(record *tracing.Record) *actorPeriod {
	id := actorID{record.Actor, record.ID}
	if id.actor == tracing.Transfer {
		id.id = 0
	}
	for i := range p.actors {
		if p.actors[i].actorID == id {
			return &p.actors[i]
		}
	}
	p.actors = append(p.actors, actorPeriod{actorID: id, first: record.Time})
	return &p.actors[len(p.actors)-1]
}

func (a *actorPeriod) count(record *tracing.Record) {
	made := tracing.Transition{From: record.From, Event: record.Event, To: record.To}
	for i := range a.transitions {
		if a.transitions[i].Transition == made {
			a.transitions[i].count++
			return
		}
	}
	a.transitions = append(a.transitions, transitionCount{made, record.Time, 1})
}

func (p *period) addTransfer(t *transfer) {
	if p.start.IsZero() {
		p.start = t.end
	}
	p.transfers = append(p.transfers, t)
}

func (j *Journal) endPeriod(now time.Time) {
	ended := j.period
	j.period = period{}
	if !ended.start.IsZero() {
		j.offerOwn(spans.Trace{Engine: true, Build: func() spans.Span { return ended.span(now) }})
	}
}

func (p *period) span(end time.Time) spans.Span {
	root := spans.Span{Name: "engine", Start: p.start, End: end}
	for i := range p.actors {
		root.Children = append(root.Children, p.actors[i].span())
	}
	for _, t := range p.transfers {
		root.Children = append(root.Children, t.span())
		if t.start().Before(root.Start) {
			root.Start = t.start()
		}
	}
	return root
}

func (a *actorPeriod) span() spans.Span {
	var described attributes
	switch a.actor {
	case tracing.BlockGroup:
		described.text("troupe.group", messages.Group(a.id).String())
	case tracing.Worker, tracing.Keeper:
		described = append(described, attribute.Int64("troupe.rank", int64(a.id)))
	}
	a.blocks.describe(&described)
	span := spans.Span{Name: string(a.actor) + " transitions", Start: a.first, End: a.last.Add(shortestStay), Attributes: described}
	for _, t := range a.transitions {
		span.Events = append(span.Events, spans.Event{Name: string(t.Event), Time: t.first, Attributes: attributes{
			attribute.String("troupe.from", string(t.From)), attribute.String("troupe.to", string(t.To)),
			attribute.Int("troupe.count", t.count),
		}})
	}
	return span
}
