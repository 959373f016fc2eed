package journal

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

const (
	// DefaultStallTime is the shortest gap that is a stall, unless [Config.StallTime] is set.
	DefaultStallTime = 50 * time.Millisecond
	// stallSteps is how many usual decode steps a stall must also last. Without it, every token
	// of a slow model would be one.
	stallSteps = 3
	// maxStalls bounds [Request.stalls].
	maxStalls = 32
)

// Cause is what took most of a stall's time.
type Cause string

// The causes.
const (
	causePrompt     Cause = "prompt"
	causeImage      Cause = "image"
	causePreemption Cause = "preemption"
	causeMask       Cause = "late-mask"
	causeClient     Cause = "slow-client"
	causeRecovery   Cause = "recovery"
	// causeStep is steps with no long prompt: the workers were slow, or hang.
	causeStep Cause = "slow-step"
	// causeScheduling is the rest: the front was busy, or left the request out of usual steps.
	causeScheduling Cause = "scheduling"
)

// Causes lists every Cause.
var Causes = []Cause{causePrompt, causeImage, causePreemption, causeMask, causeClient, causeRecovery, causeStep, causeScheduling}

// Stall is a long gap in a request's output. It never changes.
type Stall struct {
	// Cause is what took most of it.
	Cause Cause
	// Length is how long it lasted.
	Length time.Duration

	// start is when it began.
	start time.Time
	// open is set if it has not ended.
	open bool
	// owner is the request that is responsible, or nil.
	owner *owner
	// restart is set if that is responsible.
	restart *restart
}

// owner names a request that may cause a stall, without keeping its history.
type owner struct {
	// number is the engine's number for the request.
	number uint64
	// id is that of its reply.
	id string
	// root names its root span.
	root spans.ID
	// promptTokens is the length of its prompt.
	promptTokens int
}

// ownerOf returns nil if the request is not live.
func (j *Journal) ownerOf(number uint64) *owner {
	if request := j.live[number]; request != nil {
		return request.self
	}
	return nil
}

// gap is what has happened to a request since its last token. Before the first, it runs from
// the admission or the last chunk.
type gap struct {
	// start is zero before the admission and after the ending.
	start time.Time
	// timesAtStart is the reading of the steps' times then.
	timesAtStart stepTimes
	// stepped is when a step of the request last ended, or zero. Until its tokens are
	// delivered, the request's own actor is at work, and finds its next mask.
	stepped time.Time
	// timesWhenStepped is the reading then.
	timesWhenStepped stepTimes
	// ownersWhenStepped is what [steps.owners] was then.
	ownersWhenStepped stepOwners
	// paused is when the request stopped for its client, or zero.
	paused time.Time
	// resumed is when it was seen to go on again, or zero.
	resumed time.Time
	// preempted is set once it has given up its blocks.
	preempted bool
	// preemptedFor is the request that needed them, or nil.
	preemptedFor *owner
	// incident is the first that interrupted it, or nil.
	incident *Incident
	// heldUp has those that found it running, and so wait to learn the length of this gap.
	heldUp []*Incident
}

// followGap takes a request's record, before the request enters the record's state.
func (j *Journal) followGap(r *Request, record *tracing.Record) {
	now := record.Time
	switch detail := record.Detail.(type) {
	case *tracing.Advanced:
		if detail.Delivered > 0 || r.OutputTokens == 0 {
			j.closeGap(r, now)
			r.gap = gap{start: now, timesAtStart: j.steps.at(now)}
		}
	case *tracing.Admitted:
		if r.OutputTokens == 0 && len(r.gap.heldUp) == 0 {
			r.gap = gap{start: now, timesAtStart: j.steps.at(now)}
		}
	case *tracing.Deferred:
		// The scheduler passes over a paused request in silence, so its client has read.
		if detail.Reason != tracing.WaitRecovery {
			r.gap.resume(now)
		}
	case *tracing.Ended:
		j.closeGap(r, now)
	}
	switch record.To {
	case r.State:
	case tracing.Paused:
		r.gap.paused = now
	case tracing.Preempted:
		r.gap.preempted = true
		r.gap.preemptedFor = r.displacedFor
	case tracing.Restoring, tracing.Prefilling, tracing.Decoding:
		r.gap.resume(now)
	}
}

func (g *gap) resume(now time.Time) {
	if !g.paused.IsZero() {
		g.resumed = cmp.Or(g.resumed, now)
	}
}

func (j *Journal) observeDisplaced(detail *tracing.Displaced) {
	victim := j.live[detail.Request]
	if victim == nil || detail.For == 0 {
		return
	}
	victim.displacedFor = j.ownerOf(detail.For)
	// The other may well end before anyone knows how long its victim will wait.
	j.keepIfSlowAreKept(victim.displacedFor)
}

// keepIfSlowAreKept spares a request from sampling, so that a slow one's link leads somewhere.
func (j *Journal) keepIfSlowAreKept(responsible *owner) {
	if responsible != nil && j.config.SlowTime > 0 && j.live[responsible.number] != nil {
		j.live[responsible.number].blamed = true
	}
}

// interruptGap notes an incident that has touched the request for the first time.
func (r *Request) interruptGap(incident *Incident, now time.Time) {
	r.gap.incident = cmp.Or(r.gap.incident, incident)
	running := r.State == tracing.Restoring || r.State == tracing.Prefilling || r.State == tracing.Decoding
	switch {
	case r.Ending != nil:
	case !r.gap.start.IsZero() && (running || len(r.gap.heldUp) > 0):
		r.gap.heldUp = append(r.gap.heldUp, incident)
		incident.pause.silent[r.Number] = r.gap.start
	case r.gap.paused.IsZero():
		incident.pause.queuedSince = cmp.Or(incident.pause.queuedSince, now)
	}
}

// closeGap ends the present gap, and keeps it if it was a stall.
func (j *Journal) closeGap(r *Request, now time.Time) {
	if r.OutputTokens > 0 {
		r.longestGap = max(r.longestGap, between(r.gap.start, now))
	}
	if stall := j.stallOf(r, now); stall != nil {
		r.NewStall = stall
		r.keepStall(stall)
		if j.isSlow(stall.Length) {
			j.keepIfSlowAreKept(stall.owner)
		}
	}
	for _, incident := range r.gap.heldUp {
		incident.pause.endSilence(r.Number, now)
	}
	r.gap = gap{}
}

// keepStall keeps the longest stalls, in the order in which they happened.
func (r *Request) keepStall(stall *Stall) {
	r.stallCount++
	r.stalls = append(r.stalls, stall)
	if len(r.stalls) > maxStalls {
		shortest := slices.MinFunc(r.stalls, func(a, b *Stall) int { return cmp.Compare(a.Length, b.Length) })
		r.stalls = slices.DeleteFunc(r.stalls, func(kept *Stall) bool { return kept == shortest })
	}
}

// stallOf returns the request's gap up to now, or nil if that is no stall. The wait for a
// first token is one only if a fault lengthened it, since the stays explain the rest.
func (j *Journal) stallOf(r *Request, now time.Time) *Stall {
	length := between(r.gap.start, now)
	if length < max(j.config.StallTime, stallSteps*j.steps.usualDecode) || r.OutputTokens == 0 && len(r.gap.heldUp) == 0 {
		return nil
	}
	stall := &Stall{start: r.gap.start, Length: length}
	stall.Cause, stall.owner = j.blame(r, now)
	if stall.Cause == causeRecovery {
		stall.restart = r.gap.incident.restart
	}
	return stall
}

// blame returns the cause of a request's gap, and the request that is responsible or nil.
func (j *Journal) blame(r *Request, now time.Time) (Cause, *owner) {
	g := &r.gap
	half := now.Sub(g.start) / 2
	switch {
	case g.incident != nil && cmp.Or(g.incident.end, now).Sub(g.incident.start) >= half:
		return causeRecovery, nil
	case between(g.paused, cmp.Or(g.resumed, now)) >= half:
		return causeClient, r.self
	case len(g.heldUp) > 0:
		// This includes the hang before the incident, and the recomputing after it.
		return causeRecovery, nil
	case g.preempted:
		return causePreemption, g.preemptedFor
	}
	return j.blameSteps(r, now)
}

// blameSteps divides the gap of a request that was decoding throughout, and names its
// largest part.
func (j *Journal) blameSteps(r *Request, now time.Time) (Cause, *owner) {
	type part struct {
		cause  Cause
		owner  *owner
		length time.Duration
	}
	g := &r.gap
	times := j.steps.at(now)
	owners := j.steps.owners
	var maskTime time.Duration
	if !g.stepped.IsZero() {
		times = g.timesWhenStepped
		owners = g.ownersWhenStepped
		if r.Arrival.Constrained {
			maskTime = now.Sub(g.stepped)
		}
	}
	// The first reading is too high if a step had ended whose report was still unread.
	spent := func(kind stepKind) time.Duration { return max(0, times[kind]-g.timesAtStart[kind]) }
	parts := []part{
		{causeMask, r.self, maskTime},
		{causePrompt, owners[promptStep], spent(promptStep)},
		{causeImage, owners[imageStep], spent(imageStep)},
		{causeStep, nil, spent(decodeStep)},
	}
	rest := part{cause: causeScheduling, length: now.Sub(g.start)}
	for _, p := range parts {
		rest.length -= p.length
	}
	largest := slices.MaxFunc(append(parts, rest), func(a, b part) int { return cmp.Compare(a.length, b.length) })
	return largest.cause, largest.owner
}

func (s *Stall) span() spans.Span {
	span := spans.Span{Name: "stall", Start: s.start, End: s.start.Add(s.Length), Open: s.open}
	a := attributes{attribute.String("troupe.stall.cause", string(s.Cause))}
	if s.open {
		a = append(a, attribute.Bool("troupe.stall.open", true))
	}
	if s.owner != nil {
		span.Links = []spans.ID{s.owner.root}
		a.text("troupe.stall.request.id", s.owner.id)
		a.count("troupe.stall.request.number", int(s.owner.number))
		a.count("troupe.stall.request.prompt_tokens", s.owner.promptTokens)
	}
	if s.restart != nil {
		span.Links = []spans.ID{s.restart.id}
		s.restart.describe(&a)
	}
	span.Attributes = a
	return span
}
