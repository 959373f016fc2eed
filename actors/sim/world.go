package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/child"
	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/scheduler"
	"troupe/actors/internal/supervisor"
	"troupe/actors/internal/transfer"
	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/check"
)

// world is one run. It stands in for package actors and its host.
type world struct {
	seed     uint64
	dice     dice
	setting  setting
	clock    clock
	recorder *tracing.Recorder
	report   *Report
	failure  *Failure

	actors map[mail.Address]*actor
	// transfers are the live scheduler's children.
	transfers []mail.Address
	scheduler *scheduler.Machine
	status    mail.Status
	ranks     []*rank

	workload
	faults
}

// actor is a machine with a mailbox, which it reads after random delays.
type actor struct {
	world   *world
	address mail.Address
	machine machine.Machine
	out     *machine.Out
	do      func(effect mail.Message)
	mailbox []mail.Message
	// handling is the message of its latest transition.
	handling mail.Message
}

func newWorld(seed uint64, requests int) *world {
	w := &world{seed: seed, dice: dice{rand.New(rand.NewPCG(seed, 0))}, report: NewReport(), actors: map[mail.Address]*actor{}}
	w.setting = drawSetting(w.dice)
	w.workload = workload{left: requests, calmAt: requests / 5, clients: map[uint64]*client{}}
	w.recorder = tracing.NewRecorder(check.New(), func() time.Time { return time.Unix(0, int64(w.clock.now)).UTC() }, w)
	return w
}

func (w *world) start() {
	for number := range w.setting.Ranks {
		r := newRank(w, number)
		w.ranks = append(w.ranks, r)
		w.spawn(mail.Keeper(number), child.NewKeeper(number, workerTimeout), r.keeper.do)
		w.spawn(mail.Worker(number), child.NewWorker(number, workerTimeout), r.worker.do)
	}
	setup := messages.Setup{DeviceIDs: make([]int, w.setting.Ranks)}
	w.spawn(mail.Supervisor, supervisor.New(supervisor.Config{Setup: setup, MaxRestarts: maxRestarts}), w.forSupervisor)
	w.troubleStart()
}

func (w *world) spawn(address mail.Address, m machine.Machine, do func(mail.Message)) {
	w.actors[address] = &actor{world: w, address: address, machine: m, out: machine.NewOut(w.recorder), do: do}
	w.send(address, mail.Born{})
}

func (w *world) send(to mail.Address, message mail.Message) {
	a := w.actors[to]
	if a == nil {
		return
	}
	w.countMail(message)
	if a.mailbox = append(a.mailbox, message); len(a.mailbox) == 1 {
		w.wake(a)
	}
}

func (w *world) wake(a *actor) {
	w.clock.after(w.dice.delay(), func() {
		if w.actors[a.address] != a {
			return
		}
		w.deliver(a, a.mailbox[0])
		if a.mailbox = a.mailbox[1:]; len(a.mailbox) > 0 {
			w.wake(a)
		}
	})
}

func (w *world) deliver(a *actor, message mail.Message) {
	if failure := a.out.Deliver(a, message, a); failure != nil {
		w.fail(fmt.Sprintf("the %s cannot handle its crash: %s\n%s", a.address.Actor, failure.Cause, failure.Stack), failure.Violation)
	}
}

// Observe implements [machine.Actor].
func (*actor) Observe() {}

// CarryOut implements [machine.Actor].
func (a *actor) CarryOut(e machine.Envelope) {
	w := a.world
	switch {
	case e.After > 0:
		w.clock.after(e.After, func() { w.send(e.To, e.Message) })
	case e.To != mail.Address{}:
		w.send(e.To, e.Message)
	default:
		switch e.Message.(type) {
		case mail.Retire:
			delete(w.actors, a.address)
		case mail.Launch:
			a.mayCrashInLaunch()
		default:
			a.mayCrash(inEffect)
		}
		a.do(e.Message)
	}
}

func (w *world) forSupervisor(effect mail.Message) {
	switch effect := effect.(type) {
	case mail.StartScheduler:
		w.scheduler = scheduler.New(effect.Epoch, w.setting.Scheduler, cache.New(effect.Epoch, w.setting.Config))
		w.spawn(mail.Scheduler(effect.Epoch), w.scheduler, w.forScheduler)
	case mail.StopScheduler:
		delete(w.actors, mail.Scheduler(effect.Epoch))
		w.stopTransfers()
	case mail.Status:
		before := w.status.State
		w.status = effect
		w.statusChanged(before)
	}
}

func (w *world) forScheduler(effect mail.Message) {
	if start, ok := effect.(mail.StartTransfer); ok {
		address := mail.Transfer(start.Copy.Epoch, start.Copy.ID)
		w.transfers = append(w.transfers, address)
		w.spawn(address, transfer.New(start.Copy, w.setting.Ranks), func(mail.Message) {})
	}
}

func (w *world) stopTransfers() {
	for _, address := range w.transfers {
		delete(w.actors, address)
	}
	w.transfers = nil
}
