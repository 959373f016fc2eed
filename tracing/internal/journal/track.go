package journal

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

const (
	// maxStays bounds a track. Its first and last stays are kept.
	maxStays = 64
	// unfoldedStays is how many of the first are kept.
	unfoldedStays = maxStays / 2
	// folded names the stay that stands for those between.
	folded tracing.State = "folded"
	// shortestStay is Jaeger's resolution. States that one transition passes
	// through would otherwise be shown in any order.
	shortestStay = time.Microsecond
)

// track is an actor's stays in its states, back to back.
type track []stay

// stay lasts until the next one starts.
type stay struct {
	// state is the one that the actor is in.
	state tracing.State
	// event is what began it.
	event tracing.Event
	// start is when it entered it.
	start time.Time
	// engine is the one in which a request stayed. It is nil in any other stay.
	engine *int
	// failure is the cause of an error in it, or empty.
	failure string
	// reason is what a waiting request waited for last.
	reason tracing.WaitReason
	// queue is set if the stay is in the queue.
	queue *queueDepth
	// work sums its steps.
	work work
	// blocks counts what happened to its blocks.
	blocks blockCounts
	// stays is how many a folded stay stands for.
	stays int
}

// queueDepth counts the other requests at the moment that one joins the queue.
type queueDepth struct {
	// waiting counts those in the queue.
	waiting int
	// running counts those that have a place in the batch.
	running int
}

func (t track) current() *stay { return &t[len(t)-1] }

// enter begins a stay, unless the actor is in that state already.
func (t *track) enter(state tracing.State, event tracing.Event, at time.Time) {
	if len(*t) > 0 {
		if t.current().state == state {
			return
		}
		at = t.end(at)
	}
	if len(*t) == maxStays {
		t.fold(unfoldedStays)
	}
	*t = append(*t, stay{state: state, event: event, start: at})
}

// end returns when the present stay ends, if it is left at the given time.
func (t track) end(at time.Time) time.Time {
	return later(at, t.current().start.Add(shortestStay))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// fold merges the stay after middle into it.
func (t *track) fold(middle int) {
	into := &(*t)[middle]
	next := &(*t)[middle+1]
	into.state = folded
	into.stays = max(into.stays, 1) + 1
	into.work.add(next.work)
	into.blocks.merge(&next.blocks)
	if next.failure != "" {
		into.failure = next.failure
	}
	*t = slices.Delete(*t, middle+1, middle+2)
}

// spans returns a span for each stay. The last one ends at end.
func (t track) spans(end time.Time) []spans.Span {
	all := make([]spans.Span, len(t))
	end = t.end(end)
	for i := len(t) - 1; i >= 0; i-- {
		all[i] = t[i].span(end)
		end = t[i].start
	}
	return all
}

func (s *stay) span(end time.Time) spans.Span {
	span := spans.Span{Name: string(s.state), Start: s.start, End: end, Error: s.failure}
	var a attributes
	a.text("troupe.event", string(s.event))
	if s.engine != nil {
		a = append(a, engineAttribute(*s.engine))
	}
	a.text("troupe.wait.reason", string(s.reason))
	if s.queue != nil {
		a = append(a, attribute.Int("troupe.queue.waiting", s.queue.waiting), attribute.Int("troupe.queue.running", s.queue.running))
	}
	a.count("troupe.stays", s.stays)
	s.work.describe(&a)
	s.blocks.describe(&a)
	span.Attributes = a
	return span
}

// work sums the steps of a stay.
type work struct {
	// steps counts the steps.
	steps int
	// prefillTokens counts the prompt's positions that they computed.
	prefillTokens int
	// outputTokens counts the tokens that they delivered.
	outputTokens int
	// drafts counts the drafts that they verified.
	drafts int
	// accepted counts those that were kept.
	accepted int
	// stepTime is what the steps took in the workers.
	stepTime time.Duration
}

func (w *work) add(more work) {
	w.steps += more.steps
	w.prefillTokens += more.prefillTokens
	w.outputTokens += more.outputTokens
	w.drafts += more.drafts
	w.accepted += more.accepted
	w.stepTime += more.stepTime
}

func (w *work) describe(a *attributes) {
	a.count("troupe.steps", w.steps)
	a.number("troupe.step_seconds", w.stepTime.Seconds())
	a.count("troupe.prefill_tokens", w.prefillTokens)
	a.count("troupe.output_tokens", w.outputTokens)
	if w.drafts > 0 {
		*a = append(*a, attribute.Int("troupe.drafts.proposed", w.drafts), attribute.Int("troupe.drafts.accepted", w.accepted),
			attribute.Float64("troupe.drafts.acceptance", float64(w.accepted)/float64(w.drafts)))
	}
}

var blockActions = [...]tracing.BlockAction{
	tracing.Allocate, tracing.Fill, tracing.Hold, tracing.Release, tracing.Commit,
	tracing.Publish, tracing.Withdraw, tracing.Evict, tracing.Discard, tracing.Adopt, tracing.Lose,
}

// blockCounts counts blocks by action, then by tier and group together.
type blockCounts [len(blockActions)][messages.Tiers * messages.MaxGroups]int32

func (c *blockCounts) add(detail *tracing.Blocks) {
	if action := slices.Index(blockActions[:], detail.Action); action >= 0 {
		c[action][int(detail.Tier)*messages.MaxGroups+int(detail.Group)] += int32(len(detail.Blocks))
	}
}

func (c *blockCounts) merge(more *blockCounts) {
	for action := range c {
		for place := range c[action] {
			c[action][place] += more[action][place]
		}
	}
}

func (c *blockCounts) describe(a *attributes) {
	for action := range c {
		for place, blocks := range c[action] {
			if blocks > 0 {
				tier := messages.Tier(place / messages.MaxGroups)
				group := messages.Group(place % messages.MaxGroups)
				a.count("troupe.blocks."+string(blockActions[action])+"."+group.String()+"."+tier.String(), int(blocks))
			}
		}
	}
}

// attributes collects a span's attributes. Its methods leave out zero values.
type attributes []attribute.KeyValue

func (a *attributes) text(key, value string) {
	if value != "" {
		*a = append(*a, attribute.String(key, value))
	}
}

func (a *attributes) count(key string, value int) {
	if value != 0 {
		*a = append(*a, attribute.Int(key, value))
	}
}

func (a *attributes) number(key string, value float64) {
	if value != 0 {
		*a = append(*a, attribute.Float64(key, value))
	}
}
