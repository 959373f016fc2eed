package tree

import (
	"troupe/actors/internal/cache"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/request"
	"troupe/actors/internal/scheduler"
	"troupe/actors/internal/shared"
	"troupe/actors/internal/supervisor"
	"troupe/actors/internal/tape"
	"troupe/actors/internal/transfer"
	"troupe/messages"
	"troupe/tracing"
)

func (t *Tree) supervisor() role {
	// kv is the latest cache, which the next scheduler borrows.
	var kv *cache.Machine
	return role{
		machine: supervisor.New(supervisor.Config{
			Setup: t.Setup, PageBytes: t.Layout.PageBytes, MaxRestarts: t.MaxRestarts, LongRecovery: t.LongRecovery,
		}),
		do: func(effect mail.Message) {
			switch effect := effect.(type) {
			case mail.StartCache:
				kv = t.newCache(effect)
				t.spawn(mail.Cache(effect.Epoch), role{machine: kv})
			case mail.StartScheduler:
				t.spawn(mail.Scheduler(effect.Epoch), t.scheduler(effect, kv.Cache))
			case mail.StopScheduler:
				t.stop(mail.Scheduler(effect.Epoch))
			case mail.StopCache:
				t.stopEpoch(effect.Epoch)
			case mail.Acknowledge:
				effect.Done()
			case mail.Status:
				t.Front.Publish(effect)
			case mail.Loading:
				t.Front.Loading(effect)
			case mail.Reloading:
				t.Front.Reloading()
			}
		},
	}
}

func (t *Tree) newCache(start mail.StartCache) *cache.Machine {
	config := cache.Config{
		Layout: t.Layout, Ranks: t.Setup.Ranks(), Pages: start.Pages, PrefixCaching: t.PrefixCaching,
		MaxStepTokens: t.Setup.MaxStepTokens, MaxStepRows: t.Setup.MaxStepRows, DraftTokens: t.Setup.DraftTokens,
		ProgressTokens: t.ProgressTokens, Overlap: t.Overlap, ResidentHostPages: start.ResidentHostPages,
	}
	return cache.New(start.Epoch, config, tape.Start{Tape: t.Tape, Epoch: start.Epoch, Cache: config, Scheduler: t.schedulerConfig()})
}

func (t *Tree) schedulerConfig() scheduler.Config {
	return scheduler.Config{StallTokens: t.StallTokens, DraftBudgetTokens: t.DraftBudgetTokens, LongStepTokens: t.LongStepTokens}
}

func (t *Tree) scheduler(start mail.StartScheduler, kv *cache.Cache) role {
	m := scheduler.New(start.Epoch, t.schedulerConfig(), kv)
	describe := m.Describe
	return role{
		machine:  m,
		dispatch: mail.Inline,
		observe: func() {
			// A halted scheduler may linger beside the next epoch's.
			if m.State != tracing.Halted {
				t.Front.Describe(describe)
			}
		},
		do: func(effect mail.Message) {
			switch effect := effect.(type) {
			case mail.StartTransfer:
				t.spawn(mail.Transfer(start.Epoch, effect.Copy.ID), role{machine: transfer.New(effect, t.Setup.Ranks())})
			case mail.Acknowledge:
				effect.Done()
			}
		},
	}
}

// Choice is one request, as its actor is given it.
type Choice struct {
	// Number is the engine's number for the request.
	Number uint64
	// Request is what the client asked for.
	Request messages.Request
	// Prompt is shared with the other choices of the request's prompt.
	Prompt *shared.Prompt
	// ReplyPromptTokens counts the tokens in all the prompts of its reply, which arrive together.
	ReplyPromptTokens int
	// Poison is the fault that this request causes (fault injection).
	Poison messages.FaultTarget
	// Origin says how it came to this engine.
	request.Origin
}

// lostEnding stands in for an ending that was lost, perhaps with the last tokens.
var lostEnding = messages.Ending{Reason: messages.ReasonError, Cause: "the request failed while its last output was handed over"}

// quickPromptTokens is how many take well under a millisecond to hash.
const quickPromptTokens = 8192

// dispatchOf keeps a request that may be slow from delaying any other.
func dispatchOf(choice *Choice) mail.Dispatch {
	if choice.Request.Constraint != nil || choice.ReplyPromptTokens > quickPromptTokens {
		return mail.Alone
	}
	return mail.Shared
}

// Submit starts the actor of a request.
func (t *Tree) Submit(choice Choice, client Client) {
	m := request.New(request.Config{
		Number: choice.Number, Request: choice.Request, Prompt: choice.Prompt, Poison: choice.Poison,
		CreditTokens: t.CreditTokens, PrefixCaching: t.PrefixCaching, Origin: choice.Origin,
	})
	t.spawn(mail.Request(choice.Number), role{
		machine:  m,
		dispatch: dispatchOf(&choice),
		observe:  func() { client.Observe(m) },
		do: func(effect mail.Message) {
			switch effect := effect.(type) {
			case mail.Deliver:
				client.Deliver(effect.Output)
			case mail.Depart:
				client.Depart(m.Handover())
			case mail.Retire:
				client.Retire()
			}
		},
		lost: func(effect mail.Message) {
			// The machine ends only once, so it will not make another ending.
			if deliver, ok := effect.(mail.Deliver); ok && deliver.Output.Ending != nil {
				client.Deliver(messages.Output{Ending: new(lostEnding)})
			}
		},
	})
}
