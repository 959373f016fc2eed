// Package request holds what cannot be replaced of one choice: its prompt, its output and its
// stop rules. Everything else in the engine can be rebuilt from these.
//
// That state outlives the request's actor, and changes only once a transition has
// returned and the checker has passed it. After a panic or non-finite logits the
// request starts over with no cache reads; the second time it fails alone.
// If the fault might be the device's, a canary must pass first: see blame.go.
package request

import (
	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/shared"
	"troupe/messages"
	"troupe/tracing"
)

const (
	arrive    tracing.Event = "arrive"
	join      tracing.Event = "join"
	admit     tracing.Event = "admit"
	load      tracing.Event = "load"
	restored  tracing.Event = "restored"
	miss      tracing.Event = "load-failed"
	chunk     tracing.Event = "chunk"
	token     tracing.Event = "token"
	pause     tracing.Event = "pause"
	credit    tracing.Event = "credit"
	preempt   tracing.Event = "preempt"
	interrupt tracing.Event = "interrupt"
	retry     tracing.Event = "retry"
	end       tracing.Event = "end"
	finish    tracing.Event = "finish"
	fail      tracing.Event = "fail"
	move      tracing.Event = "move"
	moved     tracing.Event = "moved"
)

var (
	queued = machine.From{tracing.Waiting, tracing.Preempted, tracing.Recovering}
	live   = machine.From{
		tracing.Waiting, tracing.Restoring, tracing.Prefilling, tracing.Decoding,
		tracing.Paused, tracing.Preempted, tracing.Recovering,
	}
)

// Table has a request's transitions. Recovering lasts from a restart to the next
// mail from the scheduler, whether or not the request kept its blocks.
var Table = machine.NewTable(tracing.Request, []machine.Rule{
	{From: machine.From{tracing.New}, Event: arrive, To: tracing.Waiting},
	{From: machine.From{tracing.New}, Event: join, To: tracing.Recovering},
	{From: queued, Event: admit, To: tracing.Prefilling},
	{From: queued, Event: load, To: tracing.Restoring},
	{From: machine.From{tracing.Restoring, tracing.Recovering}, Event: restored, To: tracing.Prefilling},
	{From: machine.From{tracing.Restoring, tracing.Recovering}, Event: miss, To: tracing.Waiting},
	{From: machine.From{tracing.Prefilling, tracing.Recovering}, Event: chunk, To: tracing.Prefilling},
	{From: machine.From{tracing.Prefilling, tracing.Decoding, tracing.Recovering}, Event: token, To: tracing.Decoding},
	{From: machine.From{tracing.Decoding}, Event: pause, To: tracing.Paused},
	{From: machine.From{tracing.Paused}, Event: credit, To: tracing.Decoding},
	{
		From:  machine.From{tracing.Restoring, tracing.Prefilling, tracing.Decoding, tracing.Paused, tracing.Recovering},
		Event: preempt, To: tracing.Preempted,
	},
	{From: live, Event: interrupt, To: tracing.Recovering},
	{From: live, Event: retry, To: tracing.Recovering},
	{From: live, Event: end, To: tracing.Draining},
	{From: machine.From{tracing.Draining}, Event: finish, To: tracing.Finished},
	{From: machine.From{tracing.Draining}, Event: fail, To: tracing.Failed},
	{From: live, Event: move, To: tracing.Moving},
	{From: machine.From{tracing.Moving}, Event: moved, To: tracing.Moved},
})

// Config is what a request is given when it is made.
type Config struct {
	// Number is the engine's number for the request.
	Number uint64
	// Request is what the client asked for.
	Request messages.Request
	// Prompt is shared with the other choices of the request's prompt. It may be
	// nil if the request is a whole reply.
	Prompt *shared.Prompt
	// CreditTokens is how far the output may run ahead of the client.
	CreditTokens int
	// PrefixCaching lets the request reuse cached blocks.
	PrefixCaching bool
	// Poison is the fault that this request causes (fault injection).
	Poison messages.FaultTarget
	// Origin says how it came to this engine.
	Origin
}

// Origin says how a request came to its engine.
type Origin struct {
	// Routed says why that engine was chosen. It is nil if there was no choice.
	Routed *tracing.Routed
	// Joined is set if the request comes from an engine, and not from its client.
	Joined *tracing.Joined
	// Handover is then what it brings.
	Handover *Handover
}

// Machine is one request.
type Machine struct {
	// state is as the last successful transition left it.
	state requestState
}

// requestState is copied for each transition. Its slices only grow, so the copy may
// share them.
type requestState struct {
	machine.Life
	*Config
	// out collects the records and effects of the transition that is running.
	out *machine.Out

	progress

	// drafts are the last step's guesses at the next tokens.
	drafts []int32
	// usableDrafts counts the first of them that could become output.
	usableDrafts int

	// submitted is set while the scheduler of the request's epoch knows it.
	submitted bool
	// leaving is set from a [mail.Leave] until its answer.
	leaving bool
	// ending is nil until the request has ended. It is empty once the request has left for
	// another engine.
	ending *messages.Ending

	// progressReported is set if the supervisor has been told of an advance since the
	// last restart.
	progressReported bool
	// ranHere is set from its first admission on this engine.
	ranHere bool

	// model is from the last Begin.
	model messages.Hash

	// mayReadCache is set if the scheduler may give it a prefix from the cache.
	mayReadCache bool
	// foundPrefix is set if its last admission read from the cache.
	foundPrefix bool
	// culprit is set if it ends for what it does to the engine or the model.
	culprit bool
}

// progress is the part of a request's state that names no engine, and so moves with it.
type progress struct {
	// output has every token produced so far.
	output []int32
	// stop matches the stop strings after [progress.output]. It may be nil.
	stop messages.StopRule
	// constraint is the grammar's state after [progress.output]. It may be nil.
	constraint messages.Constraint
	// read counts the tokens that have reached the client.
	read int
	// awaitsCredit is set while the client is too far behind, whatever else is happening to
	// the request.
	awaitsCredit bool

	// cachedTokens is how much of the prompt the client is told came from the cache.
	cachedTokens int
	// admitted is set from the first admission on.
	admitted bool
	// steps counts the steps that have computed some of the request.
	steps int
	// furthest is the most positions ever computed. Passing it is advancing.
	furthest int
	// fruitlessMoves counts the engines on which it has run since it last got further, and
	// that it then had to leave.
	fruitlessMoves int

	suspicion
}

// New returns a request that has not yet arrived.
func New(config Config) *Machine {
	if config.Prompt == nil {
		config.Prompt = &shared.Prompt{Number: config.Number, Reply: config.Number}
	}
	m := &Machine{requestState{
		Life:     machine.Life{Table: Table, ID: config.Number, State: tracing.New},
		Config:   &config,
		progress: progress{stop: config.Request.Stop, constraint: config.Request.Constraint},
	}}
	if config.Handover != nil {
		m.state.progress = config.Handover.progress
	}
	return m
}

// State returns the request's state.
func (m *Machine) State() tracing.State { return m.state.State }

// WantsStep reports whether the request waits for the engine, and not for its
// client or its end.
func (m *Machine) WantsStep() bool { return m.state.ending == nil && !m.state.awaitsCredit }

// Suspect reports whether one more fault could end the request as the culprit.
func (m *Machine) Suspect() bool { return m.state.alone() || m.state.retried }

// Steps returns how many steps have computed some of the request.
func (m *Machine) Steps() int { return m.state.steps }

// Step handles one message.
func (m *Machine) Step(message mail.Message, out *machine.Out) {
	if m.state.retired() {
		return
	}
	next := m.state
	next.out = out
	next.handle(message)
	out.Check()
	m.state = next
}

// retired reports whether the request has made its last transition.
func (t *requestState) retired() bool {
	return t.State == tracing.Finished || t.State == tracing.Failed || t.State == tracing.Moved
}

func (t *requestState) handle(message mail.Message) {
	switch msg := message.(type) {
	case mail.Born:
		t.arrive()
	case mail.Begin:
		t.model = msg.Model
		t.begin(msg.Epoch)
	case mail.Wait:
		if t.ending == nil && (msg.Epoch == 0 || t.isCurrent(msg.Epoch)) {
			t.Note(t.out, &tracing.Deferred{Reason: msg.Reason})
		}
	case mail.Interrupted:
		t.interrupted(msg)
	case mail.Convicted:
		t.convicted()
	case mail.Acquitted:
		t.suspicion = suspicion{}
	case mail.Left:
		t.left(msg.Epoch)
	case mail.Read:
		t.credit(msg.Tokens)
	case mail.Abort:
		t.end(msg.Ending)
	case mail.Move:
		t.move(msg)
	case mail.Fault:
		t.suffer(msg)
	case mail.Crashed:
		t.crashed(msg)
	default:
		t.handleScheduler(message)
	}
}

// isCurrent reports whether mail from an epoch's scheduler still matters.
func (t *requestState) isCurrent(epoch uint64) bool {
	return t.submitted && !t.leaving && epoch == t.Epoch
}

// handleScheduler takes what the scheduler did with the request.
func (t *requestState) handleScheduler(message mail.Message) {
	switch msg := message.(type) {
	case mail.Admitted:
		if t.isCurrent(msg.Epoch) {
			t.admit(msg.Hit)
		}
	case mail.Restored:
		if t.isCurrent(msg.Epoch) && msg.OK {
			t.Move(t.out, restored, nil)
		} else if t.isCurrent(msg.Epoch) {
			t.Move(t.out, miss, nil)
		}
	case mail.Preempted:
		if t.isCurrent(msg.Epoch) {
			t.Move(t.out, preempt, nil)
		}
	case mail.Stepped:
		if t.isCurrent(msg.Epoch) {
			t.stepped(msg)
		}
	}
}

func (t *requestState) arrive() {
	r := &t.Request
	if t.Joined != nil {
		t.Move(t.out, join, t.Joined)
	} else {
		t.Move(t.out, arrive, &tracing.Arrived{
			RequestID: r.ID, Choice: r.Sampling.Choice, Choices: r.Choices, At: r.Arrived, Trace: r.Trace,
			PromptTokens: len(r.Prompt), MaxTokens: r.MaxTokens, Images: len(r.Images),
			Temperature: r.Sampling.Temperature, TopP: r.Sampling.TopP, Route: r.Route, Constrained: r.Constraint != nil,
		})
	}
	t.Note(t.out, &tracing.Prompted{Tokens: r.Prompt, Images: r.Images, Salt: r.CacheSalt, Output: t.output})
	if t.Routed != nil {
		t.Note(t.out, t.Routed)
	}
	t.out.Send(mail.Supervisor, mail.Join{Request: t.ID, Moved: t.Joined != nil})
}

func (t *requestState) admit(hit tracing.Admitted) {
	hit.First = !t.admitted
	t.admitted = true
	t.ranHere = true
	t.foundPrefix = hit.DeviceTokens+hit.HostTokens > 0
	if len(t.output) == 0 && (hit.First || hit.DeviceTokens+hit.HostTokens < t.cachedTokens) {
		t.cachedTokens = hit.DeviceTokens + hit.HostTokens
	}
	if hit.Transfer != 0 {
		t.Move(t.out, load, &hit)
	} else {
		t.Move(t.out, admit, &hit)
	}
}

// end gives the request its one ending, and gives its blocks back.
func (t *requestState) end(ending messages.Ending) { t.endWith(messages.Output{}, ending) }

func (t *requestState) endWith(last messages.Output, ending messages.Ending) {
	if t.ending != nil {
		return
	}
	t.ending = &ending
	last.Ending = &ending
	last.CachedTokens = t.cachedTokens
	t.leave()
	// If the checker refuses the last tokens, it must not have seen an ending.
	t.deliver(last)
	t.Move(t.out, end, &tracing.Ended{Reason: ending.Reason, Cause: ending.Cause, OutputTokens: len(t.output), Culprit: t.culprit})
	t.retireIfDone()
}

func (t *requestState) leave() {
	if t.submitted && !t.leaving {
		t.leaving = true
		t.out.Send(mail.Scheduler(t.Epoch), mail.Leave{Request: t.ID})
	}
}

func (t *requestState) left(epoch uint64) {
	if !t.leaving || epoch != t.Epoch {
		return
	}
	t.submitted = false
	t.leaving = false
	t.begin(epoch)
}

// retireIfDone ends the actor of a request that has ended and holds nothing.
func (t *requestState) retireIfDone() {
	if t.ending == nil || t.submitted {
		return
	}
	switch {
	case t.State == tracing.Moving:
		t.Move(t.out, moved, nil)
	case t.ending.Reason == messages.ReasonError:
		t.Move(t.out, fail, nil)
	default:
		t.Move(t.out, finish, nil)
	}
	t.out.Send(mail.Supervisor, mail.Gone{Request: t.ID})
	t.out.Do(mail.Retire{})
}
