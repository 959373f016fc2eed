package sim

import (
	"slices"
	"time"

	"troupe/actors/internal/fleet"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// workload is the users of one run.
type workload struct {
	// left requests are still to be sent. Faults stop when calmAt are left.
	left, calmAt int
	sent         []*messages.Request
	clients      map[uint64]*client
	// recent prompts are continued, repeated and branched from.
	recent     []*messages.Request
	progressAt time.Duration
	// fruitlessRestarts counts the incidents since then.
	fruitlessRestarts int
	// users still have requests to send.
	users int
	// filledPools counts the last requests, each of which needs every page of one engine.
	filledPools int
	// served is set once every engine's first start has ended.
	served bool
}

const (
	recentPrompts = 24
	longestPrompt = 320
)

func (e *engine) statusChanged(before mail.Status) {
	switch {
	case e.status.State == tracing.Failed && before.State != tracing.Failed:
		if !e.mayGiveUp() {
			e.fail("the engine "+e.status.Cause, nil)
		}
		e.report.Counts[GaveUp]++
	case before.Cause != "" && e.status.Cause == "":
		e.report.Counts[CameBack]++
	}
	starting := func(s fleet.Status) bool { return !s.Served && s.Cause == "" }
	switch {
	case e.stopping:
	case e.fleet.Failure() != "":
		e.stop()
	case !e.served && !slices.ContainsFunc(e.fleet.Statuses(), starting):
		e.beginWork()
	}
}

func (w *world) beginWork() {
	w.served = true
	w.users = w.setting.Clients
	for range w.users {
		w.nextTurn(nil)
	}
	w.scheduleFault()
}

func (w *world) stop() {
	w.stopping = true
	for _, e := range w.engines {
		e.Send(mail.Supervisor, mail.Shutdown{})
	}
}

// nextTurn sends a user's next request, or ends the run after the last user's.
func (w *world) nextTurn(last *client) {
	if w.left == 0 || w.stopping {
		if w.users--; w.users == 0 {
			w.clock.after(time.Second, w.conclude)
		}
		return
	}
	prompts, choices := w.drawReplySize()
	w.left -= prompts * choices
	if w.left < w.setting.Clients && w.setting.Finale != finish && !w.doomed {
		w.beginFinale()
	}
	w.clock.after(w.dice.upTo(4*time.Millisecond), func() { w.submit(w.drawReply(last, prompts, choices)...) })
}

// drawReplySize is mostly one choice of one prompt.
func (w *world) drawReplySize() (prompts, choices int) {
	prompts, choices = oneOf(w.dice, 1, 1, 3), oneOf(w.dice, 1, 2, 5)
	if !w.dice.oneIn(12) || prompts*choices > w.left {
		return 1, 1
	}
	return prompts, choices
}

// drawReply returns a request for each prompt. They share the first one's options.
func (w *world) drawReply(last *client, prompts, choices int) []*messages.Request {
	requests := make([]*messages.Request, prompts)
	for i := range requests {
		r := w.drawRequest(last)
		requests[i] = r
		r.Choices = choices
		r.Priority = requests[0].Priority
		r.Sampling.StopTokens = requests[0].Sampling.StopTokens
	}
	if w.dice.oneIn(8) {
		requests[0].Engine = new(w.dice.IntN(len(w.engines)))
	}
	if choices > 1 && w.dice.oneIn(4) {
		requests[0].Sampling.PromptLogprobs.Wanted = true
	}
	return requests
}

// conclude checks that each engine is back, holds nothing, and can still give one
// request the whole pool.
func (w *world) conclude() {
	switch {
	case w.stopping:
	case w.doomed:
		// Only a request shows some defects, and the last may have been cancelled.
		w.users = 1
		w.submit(&messages.Request{Prompt: w.words(1), MaxTokens: 1})
	case slices.ContainsFunc(w.engines, (*engine).unsettled):
		w.clock.after(time.Second, w.conclude)
	case slices.ContainsFunc(w.engines, func(e *engine) bool { return e.state.Holds > 0 }):
		w.fail("an idle engine has holds", nil)
	case w.filledPools < len(w.engines):
		pin := w.filledPools
		w.filledPools++
		w.users = 1
		w.submit(&messages.Request{Prompt: w.words(w.setting.capacity(nil)), MaxTokens: 1, Engine: &pin})
	default:
		w.stop()
	}
}

// unsettled reports whether the engine is out or recovering, or has a copy or a request's actor left.
func (e *engine) unsettled() bool {
	for address := range e.mailboxes {
		if address.Actor == tracing.Request {
			return true
		}
	}
	return !e.fleet.Statuses()[e.index].TakesWork || e.status.State != tracing.Serving || e.state.Transfers > 0
}

func (w *world) words(count int) []int32 {
	words := make([]int32, count)
	for i := range words {
		words[i] = w.dice.Int32N(imageToken)
	}
	return words
}

// drawRequest continues the user's conversation, branches from a recent prompt
// at any point, or starts afresh.
func (w *world) drawRequest(last *client) *messages.Request {
	d := w.dice
	r := &messages.Request{MaxTokens: 1 + d.IntN(oneOf(d, 4, 16, 48)), Priority: oneOf(d, 0, 0, 0, -1, 1)}
	r.Sampling.Seed, r.Sampling.PromptLogprobs.Wanted = d.Uint64(), d.oneIn(30)
	if d.oneIn(2) {
		r.Sampling.StopTokens, r.Stop = []int32{stopToken}, stopRule{}
	}
	if d.oneIn(8) {
		r.Constraint = parity(0)
	}
	switch kind := d.IntN(8); {
	case kind < 3 && last != nil:
		w.inherit(r, last.request, len(last.request.Prompt)-oneOf(d, 0, 0, 4))
		r.Prompt = append(r.Prompt, last.received...)
	case kind < 7 && len(w.recent) > 0:
		other := oneOf(d, w.recent...)
		w.inherit(r, other, oneOf(d, len(other.Prompt), d.IntN(len(other.Prompt)), 48))
	}
	if d.oneIn(6) {
		image := messages.Image{Start: len(r.Prompt), Tokens: 2 + d.IntN(largestImage-1)}
		r.Images, r.Prompt = append(r.Images, image), append(r.Prompt, slices.Repeat([]int32{imageToken}, image.Tokens)...)
	}
	r.Prompt = append(r.Prompt, w.words(d.IntN(oneOf(d, 1, 16, 100)))...)
	capacity := w.setting.capacity(r.Images)
	if len(r.Prompt) == 0 || len(r.Prompt) > min(capacity, longestPrompt) {
		return w.drawRequest(nil)
	}
	r.MaxTokens = min(r.MaxTokens, capacity+1-len(r.Prompt))
	if len(w.recent) < recentPrompts {
		w.recent = append(w.recent, r)
	} else {
		w.recent[d.IntN(recentPrompts)] = r
	}
	return r
}

// inherit starts r with some of another's tokens. Now and then the same tokens
// come with another picture or salt, and must not match.
func (w *world) inherit(r, other *messages.Request, tokens int) {
	tokens = max(0, min(tokens, len(other.Prompt)))
	for _, image := range other.Images {
		if image.End() > tokens {
			tokens = min(tokens, image.Start)
			break
		}
		if w.dice.oneIn(6) {
			image.Hash[0]++
		}
		r.Images = append(r.Images, image)
	}
	r.Prompt, r.CacheSalt = slices.Clone(other.Prompt[:tokens]), other.CacheSalt
	if w.dice.oneIn(20) {
		r.CacheSalt = oneOf(w.dice, "", "a", "bb")
	}
}
