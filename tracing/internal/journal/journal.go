// Package journal turns records into the histories of requests, incidents,
// transfers and child processes. The debug routes and the traces show the same
// histories, and the metrics take a request's times from here.
//
// Every history is bounded: steps are summed, and past a limit the middle of a
// long one is folded into a single span. A Journal does no I/O and has no lock.
// What it hands out is a copy, or no longer changes.
package journal

import (
	"cmp"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

// Config says what a Journal keeps and exports.
type Config struct {
	// Engine is the data-parallel rank of the engine that it follows.
	Engine int
	// HasOthers is set if the server has more engines than that one.
	HasOthers bool
	// Model is the name under which the model is served.
	Model string
	// StallTime is the shortest gap that is a stall. Zero means [DefaultStallTime].
	StallTime time.Duration
	// SlowTime, unless zero, is the wait for a token from which a request is exported whatever
	// the sampler says.
	SlowTime time.Duration
	// EveryTransition exports a span for each transition.
	EveryTransition bool
}

// Journal follows the records of one engine.
type Journal struct {
	// config never changes.
	config Config
	// export is nil when there is no collector.
	export Exporter
	// opening returns what is known of the incident whose record is being observed.
	opening func() Opening

	// live has the requests that have not ended, by number.
	live map[uint64]*Request
	// past has the latest ended requests, oldest first.
	past []*Request
	// troubled has those that failed, were restarted or were slow, so that traffic does not
	// push them out.
	troubled []*Request
	// inState counts the live requests in each state.
	inState map[tracing.State]int

	// incidents has the latest incidents, oldest first.
	incidents []*Incident
	// unreported has those that have not been logged yet.
	unreported []*Incident

	// adopting is the incident that led to the present epoch, or nil in the first.
	adopting *Incident

	// steps has what the workers have been doing, to explain stalls.
	steps steps
	// transfers has the copies in flight, by number.
	transfers map[uint64]*transfer
	// processes has the live workers and keepers. It is filled only for export.
	processes map[actorID]*process
	// period sums the recent work that belongs to no request.
	period period
	// transitions has the single transitions that wait to be exported.
	transitions []spans.Span
	// transitionCount counts them all.
	transitionCount int64
}

type actorID struct {
	// actor is the kind of actor.
	actor tracing.Actor
	// id is as in [tracing.Record].
	id uint64
}

// New returns a Journal that asks opening about each incident, and gives
// its traces to export, which may be nil.
func New(config Config, opening func() Opening, export Exporter) *Journal {
	config.StallTime = cmp.Or(config.StallTime, DefaultStallTime)
	config.Model = strings.ToValidUTF8(config.Model, "\uFFFD")
	return &Journal{
		config: config, export: export, opening: opening, inState: map[tracing.State]int{},
		live: map[uint64]*Request{}, transfers: map[uint64]*transfer{}, processes: map[actorID]*process{},
	}
}

// Observe takes one record. If that is a live request's own, it returns the
// request as the record leaves it.
func (j *Journal) Observe(record *tracing.Record) *Request {
	if j.config.EveryTransition && j.export != nil {
		j.observeTransition(record)
	}
	if record.Actor == tracing.Request {
		return j.observeRequest(record)
	}
	switch detail := record.Detail.(type) {
	case *tracing.Incident:
		j.openIncident(record, detail)
	case *tracing.Recovered:
		j.closeIncidents(record.Time, detail.GaveUp)
	case *tracing.Began:
		j.beginAdoption(detail)
		j.steps.abandon(record.Time)
	case *tracing.Planned:
		j.beginStep(detail.Step, record.Time)
	case *tracing.Stepped:
		j.endStep(detail, record.Time)
	case *tracing.Displaced:
		j.observeDisplaced(detail)
	case *tracing.Blocks:
		j.observeBlocks(detail)
		j.observeAdoption(detail)
	}
	j.observeTransfer(record)
	if j.export != nil {
		j.observeProcess(record)
		j.period.observe(record)
	}
	return nil
}

func (j *Journal) observeBlocks(detail *tracing.Blocks) {
	if detail.Owner.Actor != tracing.Request {
		return
	}
	if request := j.live[detail.Owner.ID]; request != nil {
		request.track.current().blocks.add(detail)
	}
}

// Forget drops the histories that are unfinished, after records were lost.
func (j *Journal) Forget(now time.Time) {
	for _, request := range j.live {
		request.closeIncidents(now)
		j.closeGap(request, now)
	}
	j.steps.abandon(now)
	clear(j.live)
	clear(j.inState)
	clear(j.transfers)
	clear(j.processes)
}

// Tick does the work that time brings. It returns the incidents that are over
// and have not been returned before.
func (j *Journal) Tick(now time.Time) []Incident {
	if now.Sub(j.period.start) >= periodLength {
		j.endPeriod(now)
	}
	if j.export != nil {
		j.exportParts(now)
		j.exportTransitions()
	}
	return j.reportIncidents(now, func(i *Incident) bool { return i.settled(now) })
}

// Close exports all that is unfinished, and returns the incidents that Tick has
// not.
func (j *Journal) Close(now time.Time) []Incident {
	for _, request := range j.live {
		j.retire(request, now)
	}
	for id := range j.processes {
		j.endProcess(id, now)
	}
	j.endPeriod(now)
	j.exportTransitions()
	return j.reportIncidents(now, func(*Incident) bool { return true })
}

// offerOwn exports a trace that belongs to no request, and names the engine on its root.
func (j *Journal) offerOwn(trace spans.Trace) {
	build := trace.Build
	engine := engineAttribute(j.config.Engine)
	trace.Build = func() spans.Span {
		root := build()
		root.Attributes = append(root.Attributes, engine)
		return root
	}
	j.export.Offer(trace)
}

func engineAttribute(engine int) attribute.KeyValue { return attribute.Int("troupe.engine", engine) }

// keepLatest appends item, and forgets the oldest once there are limit.
func keepLatest[T any](list []*T, item *T, limit int) []*T {
	if len(list) >= limit {
		list[0] = nil
		list = list[1:]
	}
	return append(list, item)
}
