// Package child has the machines that watch a worker or a keeper process: its
// start, its deadline and its death. Both kinds share one life cycle, and differ in
// the work that they pass on.
//
// A child that fails or falls silent is killed, and only once it is reaped is
// the supervisor told that its memory may be used again.
package child

import (
	"fmt"
	"time"

	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

const (
	launch tracing.Event = "launch"
	ready  tracing.Event = "ready"
	work   tracing.Event = "work"
	done   tracing.Event = "done"
	fault  tracing.Event = "fault"
	stop   tracing.Event = "stop"
	exit   tracing.Event = "exit"
)

func table(actor tracing.Actor) *machine.Table {
	running := machine.From{tracing.Starting, tracing.Ready, tracing.Busy}
	return machine.NewTable(actor, []machine.Rule{
		{From: machine.From{tracing.Dead}, Event: launch, To: tracing.Starting},
		{From: machine.From{tracing.Starting}, Event: ready, To: tracing.Ready},
		{From: machine.From{tracing.Ready}, Event: work, To: tracing.Busy},
		{From: machine.From{tracing.Busy}, Event: done, To: tracing.Ready},
		{From: running, Event: fault, To: tracing.Suspect},
		{From: running, Event: stop, To: tracing.Suspect},
		{From: machine.From{tracing.Suspect}, Event: exit, To: tracing.Dead},
	})
}

const (
	// ticksPerTimeout is how often a child is looked at. Silence is counted in
	// ticks, so a front that was itself stopped blames nobody.
	ticksPerTimeout = 8
	longestTick     = time.Second
	// reapTimeout allows for a keeper that has hundreds of GiB to unpin.
	reapTimeout = 4 * time.Minute
)

// life is the life cycle that workers and keepers share.
type life struct {
	machine.Life
	// out collects the records and effects of the transition that is running.
	out *machine.Out
	// address is this actor's.
	address mail.Address
	// timeout is --worker-timeout.
	timeout time.Duration

	// pid is the process's id, or 0 while there is none.
	pid int
	// generation tells this process's timers and steps from those of an earlier one.
	generation uint64
	// silence is how long the process has said nothing, or while it starts, nothing new.
	silence time.Duration
	// progress is the last report of its start.
	progress messages.Progress
	// ranks is how many workers start together.
	ranks int
	// sinceKill is how long ago the process was killed.
	sinceKill time.Duration
	// pings counts the pings that were sent.
	pings uint64
	// pinged is set while one has no answer.
	pinged bool
	// quiesced is the last epoch whose work is dropped.
	quiesced uint64
	// quiescing is set until the work of that epoch that was already passed on has ended.
	quiescing bool
}

// role is what differs between a worker and a keeper.
type role interface {
	forward(frame messages.Frame)
	receive(frame messages.Frame)
	// watch runs on each tick of a child that has started.
	watch(elapsed time.Duration)
}

func newLife(table *machine.Table, address mail.Address, timeout time.Duration) life {
	return life{Life: machine.Life{Table: table, ID: address.ID, State: tracing.Dead}, address: address, timeout: timeout}
}

// Describe returns the child as /debug/state shows it.
func (l *life) Describe() messages.ChildState {
	state := messages.ChildState{Rank: int(l.ID), PID: l.pid, State: string(l.State)}
	// The tick that comes just after an answer counts a whole interval.
	if l.running() && l.silence > l.interval() {
		state.SilentSeconds = (l.silence - l.interval()).Seconds()
	}
	return state
}

func (l *life) running() bool { return l.State != tracing.Dead && l.State != tracing.Suspect }

func (l *life) process(cause string) *tracing.Process {
	return &tracing.Process{PID: l.pid, Generation: l.generation, Cause: cause}
}

func (l *life) step(r role, message mail.Message, out *machine.Out) {
	l.out = out
	l.handle(r, message)
	if l.quiescing && l.State != tracing.Busy && l.State != tracing.Suspect {
		l.quiescing = false
		out.Send(mail.Supervisor, mail.Quiet{Child: l.address, Epoch: l.quiesced})
	}
	out.Check()
}

func (l *life) handle(r role, message mail.Message) {
	out := l.out
	switch msg := message.(type) {
	case mail.Start:
		l.start(msg)
	case mail.Launched:
		l.pid = msg.PID
	case mail.Forward:
		r.forward(msg.Frame)
	case mail.Received:
		l.received(r, msg.Frame)
	case mail.Tick:
		if msg.Generation == l.generation && l.State != tracing.Dead {
			l.tick(r)
		}
	case mail.Quiesce:
		l.quiesced = msg.Epoch
		l.quiescing = true
	case mail.Stop:
		if l.running() {
			l.Move(out, stop, l.process(""))
			out.Do(mail.Kill{})
		}
	case mail.Exited:
		l.exited(msg)
	case mail.Crashed:
		l.crashed(r, msg)
	}
}

func (l *life) received(r role, frame messages.Frame) {
	if progress, ok := frame.(*messages.Progress); ok {
		l.progressed(progress)
		return
	}
	l.silence = 0
	if failure, ok := frame.(*messages.Failure); ok {
		l.reported(failure)
		return
	}
	if !l.running() {
		return
	}
	switch frame.(type) {
	case *messages.Pong:
		l.pinged = false
	case *messages.KeeperReady, *messages.WorkerReady:
		l.Move(l.out, ready, l.process(""))
		l.out.Send(mail.Supervisor, mail.ChildSaid{Child: l.address, Frame: frame})
	case *messages.HostReady:
		l.out.Send(mail.Supervisor, mail.ChildSaid{Child: l.address, Frame: frame})
	}
	r.receive(frame)
}

// reported passes a Failure on even from a child that is being killed, since
// the damage is real all the same.
func (l *life) reported(failure *messages.Failure) {
	failed := mail.ChildFailed{Child: l.address, Failure: mail.Failure{Cause: failure.Cause}, Damage: failure.Damage}
	failed.Permanent = failure.Permanent
	failed.Alive = l.address.Actor == tracing.Keeper && failure.Damage == messages.DamageDevice
	if l.running() && !failed.Alive {
		l.fail(failed)
		return
	}
	l.out.Send(mail.Supervisor, failed)
}

func (l *life) fail(failed mail.ChildFailed) {
	l.Move(l.out, fault, l.process(failed.Failure.Cause))
	l.out.Do(mail.Kill{})
	l.out.Send(mail.Supervisor, failed)
}

func (l *life) failBecause(format string, detail string) {
	cause := fmt.Sprintf("%s %d (pid %d) "+format, l.address.Actor, l.ID, l.pid, detail)
	l.fail(mail.ChildFailed{Child: l.address, Failure: mail.Failure{Cause: cause}})
}

func (l *life) exited(msg mail.Exited) {
	if l.running() {
		cause := fmt.Sprintf("%s %d (pid %d) ended: %s", l.address.Actor, l.ID, l.pid, msg.Status)
		l.fail(mail.ChildFailed{Child: l.address, Failure: mail.Failure{Cause: cause, Output: msg.Output}})
	}
	l.Move(l.out, exit, l.process(""))
	l.pid = 0
	l.out.Send(mail.Supervisor, mail.Reaped{Child: l.address})
}

// crashed gives up on the process, since what it was told is no longer known.
// Then it handles the lost message again, if anyone waits for what that brings.
func (l *life) crashed(r role, msg mail.Crashed) {
	failed := mail.ChildFailed{Child: l.address, Failure: msg.Failure}
	switch {
	case l.running():
		l.fail(failed)
	case l.State == tracing.Suspect:
		// The first Kill may be the effect that was lost.
		l.out.Do(mail.Kill{})
	}
	lost, _ := msg.FirstLost()
	switch lost := lost.(type) {
	case mail.Start:
		l.out.Send(mail.Supervisor, failed)
		l.out.Send(mail.Supervisor, mail.Reaped{Child: l.address})
	case mail.Tick, mail.Exited, mail.Quiesce:
		l.handle(r, lost)
	case mail.Received:
		if failure, ok := lost.Frame.(*messages.Failure); ok {
			l.reported(failure)
		}
	}
}

func (l *life) interval() time.Duration { return min(l.timeout/ticksPerTimeout, longestTick) }

func (l *life) nextTick() {
	l.out.SendAfter(l.interval(), l.address, mail.Tick{Generation: l.generation})
}

func (l *life) tick(r role) {
	l.silence += l.interval()
	switch l.State {
	case tracing.Starting:
		l.expectProgress()
	case tracing.Suspect:
		l.sinceKill += l.interval()
		if l.sinceKill >= reapTimeout {
			l.out.Send(mail.Supervisor, mail.Stuck{Child: l.address, PID: l.pid, Waited: reapTimeout})
			return
		}
	default:
		r.watch(l.interval())
	}
	l.nextTick()
}

// expect fails a child that has been silent for longer than allowed.
func (l *life) expect(allowed time.Duration) {
	if l.silence > allowed {
		l.failBecause("was silent for %s; if it is only slow, raise --worker-timeout", l.silence.String())
	}
}

// heartbeat keeps one Ping outstanding.
func (l *life) heartbeat() {
	l.expect(l.timeout)
	if l.running() && !l.pinged {
		l.pings++
		l.pinged = true
		l.out.Do(mail.Write{Frame: &messages.Ping{Number: l.pings}})
	}
}
