package sim

import (
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
)

// page is one page of memory: which part of which kind of block, and its slots.
type page struct {
	part  int
	slots [messages.BlockTokens]tag
}

// partOf names the page at an index of a block of g. It is never 0.
func partOf(g messages.Group, index int) int { return 1 + index*messages.MaxGroups + int(g) }

// rank is one rank's memory and processes.
type rank struct {
	*engine
	number         int
	memory         [messages.Tiers][]page
	keeper, worker process
	slots          map[int]*slot
	// steps has the one that the worker is running, and any that waits behind it.
	steps []*messages.Step
	// masks has what the steps that await masks have got of them.
	masks  maskWait
	device device
	// readNaN has the pages in which the latest step has read a NaN.
	readNaN []*page
	// nanOfStep has those of each step whose report is on its way.
	nanOfStep map[uint64][]*page
	// faultedAtStart is set from a device fault in a worker's start until the next
	// worker's. No new cache waits for a start, so it may adopt what that has spoiled.
	faultedAtStart bool
}

func newRank(e *engine, number int) *rank {
	r := &rank{engine: e, number: number, nanOfStep: map[uint64][]*page{}}
	r.keeper = process{engine: e, serve: r.serveKeeper}
	r.worker = process{engine: e, serve: r.serveWorker}
	return r
}

// process is a child, one life after another.
type process struct {
	*engine
	// serve takes each frame but a Ping.
	serve func(messages.Frame)
	// tell sends news of the present life to its actor.
	tell func(mail.Message)
	// unread has the frames that were written to it, in order.
	unread []messages.Frame
	// life numbers the processes, so that none runs what was meant for the last.
	life          int
	alive, frozen bool
	dying         bool
	// lastWords is a fault that the process has had but not yet reported.
	lastWords *messages.Failure
}

func (p *process) launch(first messages.Frame, tell func(mail.Message)) {
	p.life++
	p.tell = tell
	p.unread = nil
	p.alive = true
	p.frozen = false
	p.dying = false
	tell(mail.Launched{PID: p.life})
	p.later(p.dice.upTo(20*time.Millisecond), func() { p.serve(first) })
}

// Write implements [tree.Process].
func (p *process) Write(frame messages.Frame) {
	p.unread = append(p.unread, frame)
	p.later(p.dice.delay(), p.readNext)
}

func (p *process) readNext() {
	frame := p.unread[0]
	p.unread = p.unread[1:]
	if ping, ok := frame.(*messages.Ping); ok {
		p.say(&messages.Pong{Number: ping.Number})
	} else {
		p.serve(frame)
	}
}

// later runs work unless the process has died or been stopped by then.
func (p *process) later(wait time.Duration, work func()) {
	life := p.life
	p.clock.after(wait, func() {
		if p.alive && p.life == life && !p.frozen {
			work()
		}
	})
}

func (p *process) say(frame messages.Frame) { p.tell(mail.Received{Frame: frame}) }

// Kill implements [tree.Process]. It takes a while, during which the process goes on writing.
func (p *process) Kill() {
	if !p.alive || p.dying {
		return
	}
	p.dying = true
	p.clock.after(p.dice.upTo(5*time.Millisecond), func() {
		if p.lastWords != nil {
			p.say(p.lastWords)
		}
		p.alive = false
		p.lastWords = nil
		p.tell(mail.Exited{Status: "signal: killed"})
	})
}

func (r *rank) serveKeeper(frame messages.Frame) {
	switch frame := frame.(type) {
	case *messages.StartKeeper:
		for _, other := range r.ranks {
			if other.worker.alive {
				r.fail("a keeper was replaced while a worker still mapped the old one's memory", nil)
			}
		}
		if !r.keeperStarts() {
			return
		}
		pages := r.setting.Pages
		r.memory[messages.Device] = make([]page, pages[messages.Device])
		if r.memory[messages.Host] == nil {
			// The front keeps the host tier for the next keeper.
			r.memory[messages.Host] = make([]page, pages[messages.Host])
		}
		r.keeper.say(&messages.KeeperReady{DevicePages: pages[messages.Device], HostPages: pages[messages.Host]})
		r.keeper.say(&messages.HostReady{Pages: pages[messages.Host] / 4})
		r.keeper.later(r.dice.upTo(100*time.Millisecond), func() { r.keeper.say(&messages.HostReady{Pages: pages[messages.Host]}) })
	case *messages.Copy:
		r.copy(frame)
	}
}

// copy spoils its destination as it begins, and reads its source only at its end,
// so that pages reused at any moment in between show.
func (r *rank) copy(frame *messages.Copy) {
	from, to := r.memory[1-frame.To], r.memory[frame.To]
	for _, destination := range frame.Destination {
		to[destination] = page{}
	}
	// Left to chance, hardly any load would span a restart and fail too.
	failsOneIn := 100
	if frame.To == messages.Device && r.mayStrike() && r.dice.oneIn(20) {
		failsOneIn = 2
		r.worker.Kill()
	}
	r.keeper.later(r.dice.upTo(oneOf(r.dice, time.Millisecond, time.Millisecond, 20*time.Millisecond, 80*time.Millisecond)), func() {
		done := &messages.CopyDone{ID: frame.ID, Epoch: frame.Epoch}
		if r.troubled() && r.dice.oneIn(failsOneIn) {
			r.report.Counts["faults: failed copy"]++
			done.Error = "injected fault"
		} else {
			for i, destination := range frame.Destination {
				to[destination] = from[frame.Source[i]]
			}
		}
		r.keeper.say(done)
	})
}
