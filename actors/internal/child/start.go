package child

import (
	"cmp"
	"fmt"
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
)

// A starting child may be inside one long driver call, so each stage gets
// [startTimeouts] worker timeouts, and at least [leastStartTimeout].
const (
	startTimeouts     = 4
	leastStartTimeout = 20 * time.Second
)

func (l *life) start(msg mail.Start) {
	l.generation = msg.Generation
	l.silence = 0
	l.sinceKill = 0
	l.pinged = false
	l.progress = messages.Progress{}
	if first, ok := msg.First.(*messages.StartWorker); ok {
		l.ranks = first.Setup.Ranks()
	}
	l.Move(l.out, launch, l.process(""))
	l.out.Do(mail.Launch{Generation: msg.Generation, First: msg.First})
	l.nextTick()
}

// progressed extends the deadline of a start or a step that has got further. A hung
// start goes on sending heartbeats, since they come from another thread.
func (l *life) progressed(progress *messages.Progress) {
	if !l.running() || *progress == l.progress {
		return
	}
	l.progress = *progress
	l.silence = 0
	l.out.Send(mail.Supervisor, mail.ChildSaid{Child: l.address, Frame: progress})
}

// expectProgress fails a child that has been stuck in one stage for too long.
func (l *life) expectProgress() {
	if l.silence <= max(startTimeouts*l.timeout, leastStartTimeout) {
		return
	}
	advice := "if it is only slow, raise --worker-timeout"
	if l.ranks > 1 {
		advice = "if the ranks cannot reach each other, as is common on PCIe cards, try NCCL_P2P_DISABLE=1; " + advice
	}
	stage := cmp.Or(l.progress.Stage, "starting up")
	l.failBecause("made no progress for %s", fmt.Sprintf("%s while %s; %s", l.silence, stage, advice))
}
