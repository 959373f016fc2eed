package sim

import (
	"fmt"
	"slices"
	"time"

	"troupe/actors/internal/fleet"
	"troupe/actors/internal/request"
	"troupe/actors/internal/shared"
	"troupe/actors/internal/tree"
	"troupe/messages"
)

// client reads one request's stream, and compares it with the reference.
type client struct {
	*world
	// engine has the request at present, under number.
	engine  *engine
	number  uint64
	ticket  *fleet.Ticket
	request *messages.Request
	poison  messages.FaultTarget
	// prompt is shared with the other choices of the request's prompt.
	prompt *shared.Prompt
	// choicesLeft counts the choices of its reply that have not retired.
	choicesLeft *int
	// readDelay is how slowly it reads.
	readDelay time.Duration

	expected, received []int32
	reason             messages.Reason
	read               int
	cancelled, ended   bool
	// blamed counts the incidents that may have been put down to the request.
	blamed int
}

// submit sends a reply: each of its prompts, with as many choices as the first asks for.
func (w *world) submit(prompts ...*messages.Request) {
	choices := max(1, prompts[0].Choices)
	reply, choicesLeft := uint64(len(w.sent)+1), new(len(prompts)*choices)
	for _, r := range prompts {
		prompt := &shared.Prompt{Number: uint64(len(w.sent) + 1), Reply: reply}
		siblings := &fleet.Siblings{}
		for i := range choices {
			choice := *r
			choice.Engine = prompts[0].Engine
			// The simulated model knows a choice only by its seed.
			choice.Sampling.Seed += uint64(i)
			w.submitChoice(&choice, prompt, siblings, choicesLeft)
		}
	}
}

func (w *world) submitChoice(r *messages.Request, prompt *shared.Prompt, siblings *fleet.Siblings, choicesLeft *int) {
	d := w.dice
	c := &client{world: w, request: r, poison: w.drawPoison(), readDelay: time.Millisecond}
	c.prompt = prompt
	c.choicesLeft = choicesLeft
	if d.oneIn(10) {
		c.readDelay = 100 * time.Millisecond
	}
	c.expected, c.reason = reference(r)
	w.report.Counts[Requests]++
	if w.setting.CrashOneIn > 0 && w.chaos && w.troubled() {
		w.report.Counts[RequestsAmidCrashes]++
	}
	c.ticket = w.fleet.NewTicket(tree.Choice{Number: w.fleet.TakeNumbers(1), Request: *r, Prompt: prompt, Poison: c.poison}, siblings, c)
	c.ticket.Start()
	if d.oneIn(6) && w.filledPools == 0 {
		w.clock.after(d.upTo(oneOf(d, time.Millisecond, 20*time.Millisecond, 200*time.Millisecond)), func() {
			c.cancelled = true
			c.ticket.Abort(messages.Ending{Reason: messages.ReasonAbort})
		})
	}
}

// Placed implements [fleet.Client]. Each number is placed before the next is taken.
func (c *client) Placed(engine int, number uint64) {
	delete(c.clients, c.number)
	c.engine = c.engines[engine]
	c.number = number
	c.clients[number] = c
	c.sent = append(c.sent, c.request)
}

// Observe implements [fleet.Client].
func (*client) Observe(*request.Machine) {}

// Deliver implements [fleet.Client].
func (c *client) Deliver(output messages.Output) {
	c.progressed()
	if problem := c.take(output); problem != "" {
		c.fail(fmt.Sprintf("wrong output: request %d %s", c.number, problem), nil)
	}
}

// Retire implements [fleet.Client].
func (c *client) Retire() {
	c.progressed()
	if !c.ended {
		c.fail(fmt.Sprintf("wrong output: request %d went with no ending", c.number), nil)
	}
	delete(c.clients, c.number)
	*c.choicesLeft--
	if *c.choicesLeft == 0 {
		c.nextTurn(c)
	}
}

func (c *client) progressed() {
	c.progressAt = c.clock.now
	c.engine.servedAt = c.clock.now
	c.fruitlessRestarts = 0
}

// take returns what is wrong with some output, or "".
func (c *client) take(output messages.Output) string {
	first := len(c.received) == 0 && len(output.Tokens) > 0
	c.received = append(c.received, output.Tokens...)
	switch {
	case c.ended:
		return "got output after its ending"
	case !slices.Equal(c.received, c.expected[:min(len(c.expected), len(c.received))]):
		return fmt.Sprintf("got %v, not the start of %v", c.received, c.expected)
	case first && c.request.Sampling.PromptLogprobs.Wanted && !slices.EqualFunc(output.PromptScores, c.request.Prompt[1:], scores):
		return "got scores that are not its prompt's"
	case output.Ending != nil:
		c.ended = true
		return c.judge(output.Ending)
	}
	tokens := len(c.received)
	c.clock.after(c.dice.upTo(c.readDelay), func() {
		c.read = max(c.read, tokens)
		c.ticket.Read(c.read)
	})
	return ""
}

func scores(score messages.Score, token int32) bool { return score.Token == token }

func (c *client) judge(ending *messages.Ending) string {
	switch {
	case ending.Reason == c.reason && len(c.received) == len(c.expected) && c.poison == "":
	case ending.Reason == messages.ReasonAbort && (c.cancelled || c.stopping):
	case ending.Reason == messages.ReasonError && c.doomed:
	case ending.Reason == messages.ReasonError && c.blamed > 0 && *ending != fleet.GaveUp(c.fleet.Statuses()[c.engine.index].Cause):
		c.report.Counts[SingledOut]++
	default:
		return fmt.Sprintf("ended with %+v after %d of %d tokens (poison %q)", *ending, len(c.received), len(c.expected), c.poison)
	}
	return ""
}
