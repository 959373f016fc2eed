package journal

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

// process is the history of one worker or keeper process, from start to death.
type process struct {
	actorID
	// pid is the process's id, once it is known.
	pid int
	// generation is as in [tracing.Process].
	generation uint64
	// failure is the cause of a death that nobody asked for.
	failure string
	// track has its states.
	track track
}

func (j *Journal) observeProcess(record *tracing.Record) {
	if record.Actor != tracing.Worker && record.Actor != tracing.Keeper {
		return
	}
	id := actorID{record.Actor, record.ID}
	if record.To == tracing.Starting && j.processes[id] == nil {
		j.processes[id] = &process{actorID: id}
		j.processes[id].track.enter(tracing.Starting, record.Event, record.Time)
	}
	p := j.processes[id]
	if p == nil {
		return
	}
	p.apply(record.Detail)
	state := record.To
	if state == tracing.Busy {
		// Steps are summed on the stay in Ready.
		state = tracing.Ready
	}
	if state == p.track.current().state {
		return
	}
	j.addStage(p.stage(record.Time))
	if state == tracing.Dead {
		j.endProcess(id, record.Time)
	} else {
		p.track.enter(state, record.Event, record.Time)
	}
}

func (p *process) apply(detail tracing.Detail) {
	switch detail := detail.(type) {
	case *tracing.Dispatched:
		p.track.current().work.steps++
	case *tracing.Process:
		if detail.PID != 0 {
			p.pid = detail.PID
			p.generation = detail.Generation
		}
		if detail.Cause != "" {
			p.failure = errorText(detail.Cause)
			p.track.current().failure = p.failure
		}
	}
}

// stage returns the present stay, named so that it can stand in a restart.
func (p *process) stage(end time.Time) spans.Span {
	span := p.track.current().span(end)
	span.Name = string(p.actor) + " " + span.Name
	span.Attributes = append(span.Attributes, p.attributes()...)
	return span
}

func (p *process) attributes() attributes {
	return attributes{
		attribute.Int64("troupe.rank", int64(p.id)), attribute.Int("process.pid", p.pid),
		attribute.Int64("troupe.generation", int64(p.generation)),
	}
}

func (j *Journal) endProcess(id actorID, now time.Time) {
	p := j.processes[id]
	delete(j.processes, id)
	j.offerOwn(spans.Trace{Engine: true, Important: p.failure != "", Build: func() spans.Span {
		return spans.Span{
			Name: string(p.actor), Start: p.track[0].start, End: p.track.end(now),
			Error: p.failure, Attributes: p.attributes(), Children: p.track.spans(now),
		}
	}})
}
