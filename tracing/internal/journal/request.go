package journal

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/spans"
	"troupe/tracing/report"
)

const (
	// pastRequests bounds [Journal.past].
	pastRequests = 1024
	// troubledRequests bounds [Journal.troubled].
	troubledRequests = 256
	// maxMoments bounds a request's admissions, reasons to wait and restarts.
	maxMoments = 64
	// maxChunks bounds the prefill chunks that get a span. The stays count them all.
	maxChunks = 64
	// maxLoads bounds the loads that get a span under their request.
	maxLoads = 16
	// maxIDBytes bounds the part of a request's id that is kept. A reply's whole id fits: a
	// prefix, and 256 bytes of the client's.
	maxIDBytes = 288

	// preparing is the time before the engine saw the request: its template,
	// tokens and images.
	preparing tracing.State = "preparing"
	// waitTurn is the reason of a waiting request that nothing has passed over.
	waitTurn tracing.WaitReason = "turn"
)

// Request is the history of one request.
type Request struct {
	// Number is the one that its first engine gave it.
	Number uint64
	// Arrival describes it.
	Arrival tracing.Arrived
	// Previous is the state before the latest record.
	Previous tracing.State
	// State is the one after it.
	State tracing.State
	// Hit is the first admission.
	Hit tracing.Admitted
	// Ending is nil until there is one.
	Ending *tracing.Ended
	// OutputTokens counts the tokens that were delivered.
	OutputTokens int
	// TokenGap is the time that the latest ones took, or 0 if they were the first.
	TokenGap time.Duration
	// NewStall is the stall that the latest record ended, or nil.
	NewStall *Stall

	// engine is the data-parallel rank of the one that has it, or had it last.
	engine int
	// numbers has the one that it got in each engine, from the first to the present.
	numbers []uint64
	// self names the request to others.
	self *owner
	// model is the name under which the model is served.
	model string
	// queued is when the engine first saw the request.
	queued time.Time
	// scheduled is when it first ran.
	scheduled time.Time
	// firstToken is when its first token was delivered.
	firstToken time.Time
	// lastToken is when its latest one was.
	lastToken time.Time
	// ended is when it got its ending.
	ended time.Time
	// retired is when the request reached a final state.
	retired time.Time
	// preemptions counts the times that it gave up its blocks.
	preemptions int
	// restarts counts the incidents that interrupted it.
	restarts int
	// track has its states.
	track track
	// moments has its admissions, reasons to wait and restarts.
	moments []moment
	// chunks has the first steps that computed its prompt.
	chunks []chunk
	// loads has its first copies from the host tier.
	loads []transfer
	// incidents has its own incidents that are still open.
	incidents []*Incident

	// gap is the present wait for a token.
	gap gap
	// longestGap is the longest after a token that has ended.
	longestGap time.Duration
	// stalls has the longest of its stalls.
	stalls []*Stall
	// stallCount counts them all.
	stallCount int
	// displacedFor is the request for which the scheduler last took its blocks, or nil.
	displacedFor *owner
	// blamed is set if a slow request's stall links to it, or may come to.
	blamed bool
	// exported is what has left for the collector already.
	exported exported
}

// moment is an admission, a reason to wait, a restart, or the choice of an engine.
type moment struct {
	// engine is the one that was chosen, in a moment that has one.
	engine int
	// number is the request's in that engine.
	number uint64
	// at is when it happened.
	at time.Time
	// detail is that of its record.
	detail tracing.Detail
	// restart is set if the moment is one.
	restart *restart
}

// chunk is a step that computed part of the prompt.
type chunk struct {
	// end is when the step's result arrived.
	end time.Time
	*tracing.Advanced
}

// Latency is how long each phase of a request took, as vLLM defines them. A
// phase that the request never finished is 0.
type Latency struct {
	// Total runs from the arrival to the ending.
	Total time.Duration
	// FirstToken runs from the arrival to the first token.
	FirstToken time.Duration
	// Queue runs from joining the queue to first running.
	Queue time.Duration
	// Prefill runs from first running to the first token.
	Prefill time.Duration
	// Decode runs from the first token to the last.
	Decode time.Duration
	// Inference runs from first running to the last token.
	Inference time.Duration
}

// Latency returns the request's times so far.
func (r *Request) Latency() Latency {
	return Latency{
		Total:      between(r.Arrival.At, r.ended),
		FirstToken: between(r.Arrival.At, r.firstToken),
		Queue:      between(r.queued, cmp.Or(r.scheduled, r.ended)),
		Prefill:    between(r.scheduled, r.firstToken),
		Decode:     between(r.firstToken, r.lastToken),
		Inference:  between(r.scheduled, r.lastToken),
	}
}

func between(start, end time.Time) time.Duration {
	if start.IsZero() || end.IsZero() {
		return 0
	}
	return end.Sub(start)
}

// CachedTokens is how much of the prompt came from either tier.
func (r *Request) CachedTokens() int { return r.Hit.DeviceTokens + r.Hit.HostTokens }

// silence returns for how long a live request has waited for a token.
func (r *Request) silence(now time.Time) time.Duration {
	if r.Ending != nil {
		return 0
	}
	return now.Sub(cmp.Or(r.lastToken, r.Arrival.At))
}

func (r *Request) outcome() report.RequestOutcome {
	switch {
	case r.Ending == nil:
		return ""
	case r.failed():
		return report.RequestFailed
	case r.Ending.Reason == messages.ReasonAbort:
		return report.RequestAborted
	}
	return report.RequestFinished
}

func (r *Request) failed() bool { return r.Ending != nil && r.Ending.Reason == messages.ReasonError }

func (r *Request) troubled() bool { return r.failed() || r.restarts > 0 || r.moves() > 0 }

func (j *Journal) observeRequest(record *tracing.Record) *Request {
	request := j.live[record.ID]
	if arrived, ok := record.Detail.(*tracing.Arrived); ok && request == nil {
		request = newRequest(record, arrived)
		request.model = j.config.Model
		request.engine = j.config.Engine
		j.live[record.ID] = request
	}
	// The actor that a request has left behind is no part of its history.
	if request == nil || request.State == tracing.Moving && !joins(record) {
		return nil
	}
	request.NewStall = nil
	j.followGap(request, record)
	// A detail belongs to the stay that its transition ends.
	j.applyDetail(request, record)
	request.Previous = request.State
	switch record.To {
	case request.State:
	case tracing.Finished, tracing.Failed:
		j.inState[request.State]--
		request.State = record.To
		j.retire(request, record.Time)
	default:
		j.enter(request, record)
	}
	return request
}

func joins(record *tracing.Record) bool {
	_, ok := record.Detail.(*tracing.Joined)
	return ok
}

func newRequest(record *tracing.Record, arrived *tracing.Arrived) *Request {
	request := &Request{Number: record.ID, numbers: []uint64{record.ID}, Arrival: *arrived, State: tracing.New, queued: record.Time}
	request.Arrival.RequestID = keptID(arrived.RequestID)
	request.self = &owner{
		number: record.ID, id: request.Arrival.RequestID, promptTokens: arrived.PromptTokens,
		root: spans.ID{Trace: arrived.Trace.TraceID}.Complete(),
	}
	if arrived.At.IsZero() || arrived.At.After(record.Time) {
		request.Arrival.At = record.Time
	}
	request.track = make(track, 0, 4)
	request.track.enter(preparing, "", request.Arrival.At)
	return request
}

// keptID returns the part of a client's id that is kept. Protobuf refuses a whole batch
// for one string that is not UTF-8.
func keptID(id string) string {
	return strings.Clone(strings.ToValidUTF8(id[:min(len(id), maxIDBytes)], "\uFFFD"))
}

func (j *Journal) enter(r *Request, record *tracing.Record) {
	j.inState[r.State]--
	r.State = record.To
	r.track.enter(record.To, record.Event, record.Time)
	r.track.current().engine = &j.config.Engine
	switch record.To {
	case tracing.Waiting:
		r.track.current().reason = waitTurn
		r.track.current().queue = j.queueDepth()
	case tracing.Preempted:
		r.preemptions++
		r.track.current().queue = j.queueDepth()
	case tracing.Prefilling, tracing.Decoding:
		r.scheduled = cmp.Or(r.scheduled, record.Time)
	}
	j.inState[r.State]++
}

// queueDepth counts as the metrics do.
func (j *Journal) queueDepth() *queueDepth {
	count := j.inState
	return &queueDepth{
		waiting: count[tracing.Waiting] + count[tracing.Preempted] + count[tracing.Restoring] + count[tracing.Recovering],
		running: count[tracing.Prefilling] + count[tracing.Decoding] + count[tracing.Paused],
	}
}

func (j *Journal) applyDetail(r *Request, record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Advanced:
		r.advance(record.Time, detail)
		r.closeIncidents(record.Time)
	case *tracing.Deferred:
		r.track.current().reason = detail.Reason
		r.note(moment{at: record.Time, detail: detail})
		if open := slices.IndexFunc(j.unreported, (*Incident).supervised); open >= 0 && detail.Reason == tracing.WaitRecovery {
			r.interrupt(record, j.unreported[open])
		}
	case *tracing.Admitted:
		// A load that fails makes the next admission's smaller hit the true one.
		if detail.First || r.OutputTokens == 0 && detail.DeviceTokens+detail.HostTokens < r.CachedTokens() {
			r.Hit = *detail
		}
		r.note(moment{at: record.Time, detail: detail})
	case *tracing.Routed, *tracing.Joined:
		r.note(moment{at: record.Time, detail: detail, engine: r.engine, number: record.ID})
	case *tracing.Departed:
		j.observeDeparture(r, record)
	case *tracing.Touched:
		r.interrupt(record, j.findIncident(detail.Incident))
	case *tracing.Incident:
		incident := j.openIncident(record, detail)
		r.incidents = append(r.incidents, incident)
		r.track.current().failure = incident.cause
		r.interrupt(record, incident)
	case *tracing.Ended:
		r.Ending = detail
		r.ended = record.Time
		if r.failed() {
			r.track.current().failure = errorText(detail.Cause)
		}
		r.closeIncidents(record.Time)
	}
}

func errorText(cause string) string { return cmp.Or(strings.ToValidUTF8(cause, "\uFFFD"), "error") }

func (r *Request) advance(now time.Time, step *tracing.Advanced) {
	r.track.current().work.add(work{
		steps: 1, prefillTokens: step.PrefillTokens, outputTokens: step.Delivered,
		drafts: step.Drafts, accepted: step.Accepted, stepTime: step.StepTime,
	})
	if step.PrefillTokens > 0 && len(r.chunks) < maxChunks {
		r.chunks = append(r.chunks, chunk{now, step})
	}
	if step.Delivered > 0 {
		r.OutputTokens += step.Delivered
		r.TokenGap = between(r.lastToken, now)
		r.lastToken = now
		if r.firstToken.IsZero() {
			r.firstToken = now
		}
	}
}

// note keeps a moment. Restarts and moves have room of their own, so that a long wait
// cannot cost a request its links.
func (r *Request) note(m moment) {
	_, moved := m.detail.(*tracing.Joined)
	if len(r.moments) < maxMoments/2 || (m.restart != nil || moved) && len(r.moments) < maxMoments {
		r.moments = append(r.moments, m)
	}
}

// interrupt notes a restart. The incident is nil if it has been forgotten.
func (r *Request) interrupt(record *tracing.Record, incident *Incident) {
	if incident != nil && !incident.touch(r) {
		return
	}
	r.restarts++
	if incident != nil {
		r.interruptGap(incident, record.Time)
		r.note(moment{at: record.Time, detail: record.Detail, restart: incident.restart})
	}
}

func (r *Request) closeIncidents(now time.Time) {
	for _, incident := range r.incidents {
		incident.close(now, r.failed())
	}
	r.incidents = nil
}

// retire ends a history, which then never changes.
func (j *Journal) retire(r *Request, now time.Time) {
	delete(j.live, r.self.number)
	r.retired = now
	r.closeIncidents(now)
	j.closeGap(r, now)
	if r.troubled() || j.wasSlow(r, now) {
		j.troubled = keepLatest(j.troubled, r, troubledRequests)
	} else {
		j.past = keepLatest(j.past, r, pastRequests)
	}
	if j.export != nil {
		trace := j.trace(r, now)
		trace.Build = func() spans.Span { return r.Span(now) }
		j.export.Offer(trace)
	}
}

// snapshot returns a copy that later records leave alone. Moments, chunks and
// loads are only appended to, so it can share them.
func (r *Request) snapshot() *Request {
	copied := *r
	copied.track = slices.Clone(r.track)
	copied.stalls = slices.Clone(r.stalls)
	return &copied
}
