package pushdown

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"troupe/http/internal/budget"
	"troupe/http/internal/text/grammar/effort"
	"troupe/messages"
)

const (
	// maxLiveBytes bounds the parser's state for one choice.
	maxLiveBytes = 16 << 20
	// uncountedBytes is how far that state may grow before it is first measured.
	uncountedBytes = 8 << 10
	// largeLiveBytes is the size from which the cache must not keep it after its request.
	largeLiveBytes = 256 << 10
)

// allowances are the working memory for a mask or a token. The last needs no limit,
// since the limits on a mask and on a byte keep the work within it.
var allowances = []effort.Allowance{
	effort.Reserving(0),
	effort.Reserving(budget.SmallWorkBytes),
	{ReservedBytes: maxMaskBytes + maxByteSteps*stepBytes, LimitBytes: math.MaxInt},
}

var (
	errTooAmbiguous = fmt.Errorf("the output has so many readings that one byte takes more than %d steps; "+
		"make the grammar less ambiguous", maxByteSteps)
	errTooDeep = fmt.Errorf("the parser's state passed the limit of %d MiB; "+
		"make the grammar less ambiguous or less deeply nested, or lower max_tokens", maxLiveBytes>>20)
)

// session is one request's use of a machine. All its choices share it.
type session struct {
	*Machine
	// ctx has the request's account in the budget, and ends with the request.
	ctx context.Context
	// busy has an entry while a choice waits for a turn or has one. So a request
	// uses one core at most, and its choices compute each mask once.
	busy chan struct{}
	// hold counts the live state of all choices.
	hold *budget.Hold
	// isLarge says that some choice has passed largeLiveBytes.
	isLarge atomic.Bool
}

// output is one choice after some tokens. It implements [messages.Constraint].
type output struct {
	*session
	position
	// measuredBytes is the live state's size when it was last measured.
	measuredBytes int
	// grownBytes is the most that it can have grown since.
	grownBytes int
	// heldBytes is the choice's part of the session's hold, which is the most that
	// it has measured. It is nil before the first token.
	heldBytes *atomic.Int64
}

// Start returns the constraint before any output, for all the choices of a request.
// Their work and memory count against the budget in ctx, until ctx ends. It has no turn.
func (m *Machine) Start(ctx context.Context) messages.Constraint {
	s := &session{Machine: m, ctx: ctx, busy: make(chan struct{}, 1), hold: budget.NewHold(ctx)}
	context.AfterFunc(ctx, s.end)
	return &output{session: s, position: position{at: m.start}}
}

// end drops the cache after a large state. A cached state keeps its whole stack
// alive, but the cache counts only the frames that it has seen made.
func (s *session) end() {
	if s.isLarge.Load() {
		s.forget()
	}
}

// run runs work at once if it is short, and otherwise in a turn. A stream that has
// begun cannot be sent away with a 429, so it waits for as long as that takes.
func (s *session) run(work func(parser)) error {
	metered := func(meter *effort.Meter) { work(parser{s.Machine, meter}) }
	if effort.Try(metered) {
		return nil
	}
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
	for {
		if err := effort.Run(s.ctx, allowances, metered); !errors.Is(err, budget.ErrBusy) {
			return err
		}
	}
}

// Mask implements [messages.Constraint]. The caller must not change the result.
func (o *output) Mask() (mask messages.Mask) {
	err := o.run(func(p parser) {
		here := o.position
		here.at = p.current(here.at)
		mask = p.withoutRepeats(here, p.mask(here.at))
	})
	if err != nil {
		// The client has left, and the request is about to be aborted.
		return o.shortMask(o.at)
	}
	return mask
}

// Next implements [messages.Constraint].
func (o *output) Next(token int32) (messages.Constraint, bool) {
	var next output
	var refusal error
	err := o.run(func(p parser) {
		next = *o
		refusal = next.advance(p, token)
	})
	switch {
	case err != nil && o.ctx.Err() != nil:
		return ended{Reason: messages.ReasonAbort, Cause: "the client has left"}, false
	case err != nil:
		return failed(err), false
	case errors.Is(refusal, errForbidden):
		return nil, false
	case refusal != nil:
		return failed(refusal), false
	}
	if err := next.holdMeasured(); err != nil {
		return failed(err), false
	}
	return &next, true
}

// errForbidden reports a token that the mask does not allow.
var errForbidden = errors.New("the token may not come next")

// advance moves past a token.
func (o *output) advance(p parser, token int32) error {
	o.at = p.current(o.at)
	if p.stopsAt(o.at, token) {
		o.position = position{at: p.transitionFor([]item{{node: complete, origin: outermost}}).to}
		return nil
	}
	if _, isMarker := p.alphabet.markerClass[token]; !isMarker && !p.vocabulary.isText(token) {
		return errForbidden
	}
	for c := range p.vocabulary.symbolsOf(token) {
		var err error
		if o.position, err = p.step(o.position, c); err != nil {
			return err
		}
		o.grownBytes += p.frameBytes(o.at.calls) + spellingBytes*len(o.sets)
	}
	if !p.canGoOn(o.position) {
		return errForbidden
	}
	// Measuring takes time in proportion to the size, so the gaps grow with it.
	o.grownBytes += itemBytes * len(o.at.items)
	if o.grownBytes > max(o.measuredBytes/4, uncountedBytes) {
		o.measuredBytes = p.liveBytes(o.at) + o.setBytes()
		o.grownBytes = 0
	}
	if o.measuredBytes > maxLiveBytes {
		return errTooDeep
	}
	return nil
}

// holdMeasured raises the choice's part of the hold to its measured size.
func (o *output) holdMeasured() error {
	if o.heldBytes == nil {
		o.heldBytes = new(atomic.Int64)
	}
	moreBytes := o.measuredBytes - int(o.heldBytes.Load())
	if moreBytes <= 0 {
		return nil
	}
	if o.measuredBytes > largeLiveBytes {
		o.isLarge.Store(true)
	}
	if err := o.hold.Grow(moreBytes); err != nil {
		return fmt.Errorf("the parser's state does not fit: %w", err)
	}
	o.heldBytes.Add(int64(moreBytes))
	return nil
}

// ended implements [messages.EndedConstraint].
type ended messages.Ending

func failed(cause error) ended {
	return ended{Reason: messages.ReasonError, Cause: "the output format cannot be followed further: " + cause.Error()}
}

func (e ended) Ending() messages.Ending                { return messages.Ending(e) }
func (e ended) Next(int32) (messages.Constraint, bool) { return e, false }
func (ended) Mask() messages.Mask                      { panic("the mask of a constraint that has ended") }
