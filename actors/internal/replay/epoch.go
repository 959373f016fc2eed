package replay

import (
	"fmt"
	"slices"
	"time"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/scheduler"
	"troupe/actors/internal/tape"
	"troupe/messages"
	"troupe/tracing"
)

// epoch is the machines of one epoch, and what they are waiting for.
type epoch struct {
	// number is the one that it had in the recording.
	number uint64
	// cache is lent to the scheduler, as in a server.
	cache *cache.Machine
	// scheduler is nil until its cue.
	scheduler *scheduler.Machine
	// grace is the scheduler's last reminder to itself, until it is delivered.
	grace *mail.GraceOver

	// requests has those that are enqueued, by number.
	requests map[uint64]*request
	// steps has the steps that each rank has yet to report, oldest first.
	steps [][]*step
	// copies has the transfers whose end the cache has yet to hear of, oldest first.
	copies []*copying
	// orders has the transfers of the recording that are under way and match none of those.
	orders []order
}

// play acts on one cue.
func (p *player) play(cue tape.Cue) {
	if cue.Detail == nil {
		cue.Detail = &tape.Detail{}
	}
	p.now = max(p.now, time.Duration(cue.Micros)*time.Microsecond)
	switch {
	case cue.Kind == tape.StartCache:
		p.startCache(cue)
	case cue.Kind == tape.Distrusted:
		note := &tracing.Distrusted{Distrust: tracing.Distrust{Scope: cue.Scope}, Number: cue.Number}
		p.record(tracing.Record{Actor: tracing.Supervisor, From: tracing.Serving, To: tracing.Serving, Detail: note})
	case p.crashed():
	case cue.Kind == tape.Ordered:
		p.expectTransfer(order{number: cue.Number, request: cue.Request})
	case cue.Kind == tape.CopyDone || cue.Kind == tape.Cancel || cue.Kind == tape.TransferCrashed:
		p.playTransfer(cue)
	default:
		p.endUnrecordedCopies()
		p.playScheduler(cue)
	}
}

func (p *player) playScheduler(cue tape.Cue) {
	switch cue.Kind {
	case tape.StartScheduler:
		p.scheduler = scheduler.New(p.number, p.Scheduler, p.cache.Cache)
		p.tell(mail.Born{})
	case tape.Enqueue:
		p.enqueue(cue)
	case tape.Continue:
		p.catchUpTo(cue)
		p.proceed(cue.Request, cue.Next)
	case tape.Pause:
		p.catchUpTo(cue)
		p.pause(cue.Request)
	case tape.Leave:
		p.catchUpTo(cue)
		p.leave(cue.Request)
	case tape.Unpark:
		p.tell(mail.Unpark{Request: cue.Request})
	case tape.GraceOver:
		p.endGrace()
	case tape.StepDone:
		p.playReport(cue)
	case tape.WorkersLost:
		p.loseWorkers(cue)
	case tape.WorkersReady:
		p.recordWorkers(tracing.Ready, cue.Number)
		p.tell(mail.WorkersReady{Generation: cue.Number})
	case tape.RunCanary:
		p.tell(mail.RunCanary{})
	case tape.TransferEnded:
		p.playTransfer(cue)
	case tape.HostGrew:
		p.tell(mail.HostGrew{Pages: cue.Pages})
	case tape.ForgetAll:
		p.tell(mail.ForgetAll{Distrust: cue.Number})
	case tape.Fault:
		p.tell(mail.Fault{Target: cue.Target})
	default:
		panic(fmt.Sprintf("no cue is called %q", cue.Kind))
	}
}

func (p *player) startCache(cue tape.Cue) {
	config := p.Cache
	config.ResidentHostPages = cue.Pages
	// If the last epoch ended in a fault, that was an earlier incident.
	p.result.Fault = nil
	p.epoch = epoch{
		number: cue.Number, cache: cache.New(cue.Number, config, p.catalog),
		requests: map[uint64]*request{}, steps: make([][]*step, p.Cache.Ranks),
	}
	p.step(p.cache, mail.Born{})
}

// step makes one transition of the cache or the scheduler, and returns its effects.
func (p *player) step(m machine.Machine, message mail.Message) []machine.Envelope {
	if p.crashed() {
		return nil
	}
	effects, failure := p.out.Run(m, message)
	if failure != nil {
		p.fault(failure.Cause, failure.Stack, failure.Violation)
	}
	return slices.Clone(effects)
}

// tell gives the scheduler a message, and its effects to the stand-ins.
func (p *player) tell(message mail.Message) {
	var planned *step
	for _, effect := range p.step(p.scheduler, message) {
		switch msg := effect.Message.(type) {
		case mail.GraceOver:
			p.grace = &msg
		case mail.Forward:
			switch frame := msg.Frame.(type) {
			case *messages.Masks:
				p.steps[effect.To.ID][0].takeMasks(frame)
			case *messages.Step:
				if planned == nil || planned.frame != frame {
					planned = p.newStep(frame)
				}
				p.dispatch(int(effect.To.ID), planned)
			}
		case mail.StartTransfer:
			p.startTransfer(msg)
		case mail.Cancel:
			// The transfer hears of it at its cue.
			p.copyNumbered(effect.To.ID).cancelled = true
		default:
			if effect.To.Actor == tracing.Request {
				p.requestHears(effect.To.ID, msg)
			}
		}
	}
}

func (p *player) endGrace() {
	if over := p.grace; over != nil {
		p.grace = nil
		p.tell(*over)
	}
}

// runOnSteps is how far a replay goes past the last cue. Machines that have fallen
// behind the recording get to its fault then, and mended ones show that they go on.
const runOnSteps = 256

// runOn lets every stand-in answer at once.
func (p *player) runOn() {
	for range runOnSteps {
		if p.crashed() || p.scheduler == nil {
			return
		}
		p.answerAll()
		for _, c := range slices.Clone(p.copies) {
			p.endCopy(c)
		}
		p.extraStep()
	}
}
