package child

import (
	"time"

	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// KeeperTable has a keeper's transitions.
var KeeperTable = table(tracing.Keeper)

// copyTimeouts is how long a keeper that answers pings may finish no copy.
const copyTimeouts = 4

// Keeper watches one rank's keeper process. It is Busy while it has any copy.
type Keeper struct {
	life
	// copies counts the copies that the process has not finished.
	copies int
	// stalled is how long it has had some, and has finished none and pinned nothing.
	stalled time.Duration
}

// NewKeeper returns a keeper with no process yet.
func NewKeeper(rank int, timeout time.Duration) *Keeper {
	return &Keeper{life: newLife(KeeperTable, mail.Keeper(rank), timeout)}
}

// Step handles one message. The state changes only if the transition succeeds.
func (k *Keeper) Step(message mail.Message, out *machine.Out) {
	next := *k
	next.step(&next, message, out)
	*k = next
}

func (k *Keeper) forward(frame messages.Frame) {
	if !k.running() {
		return
	}
	if order, ok := frame.(*messages.Copy); ok {
		if order.Epoch <= k.quiesced || k.State == tracing.Starting {
			return
		}
		k.Epoch = order.Epoch
		if k.State == tracing.Ready {
			k.copies = 0
			k.stalled = 0
			k.Move(k.out, work, nil)
		}
		k.copies++
		k.out.Send(mail.Transfer(order.Epoch, order.ID), mail.CopyStarted{})
	}
	k.out.Do(mail.Write{Frame: frame})
}

func (k *Keeper) receive(frame messages.Frame) {
	switch frame := frame.(type) {
	case *messages.Pong:
		if frame.GPU != nil {
			k.Note(k.out, &tracing.Measured{GPU: *frame.GPU})
		}
	case *messages.HostReady:
		// A copy may have to pin much of the tier before it can finish.
		k.stalled = 0
	case *messages.CopyDone:
		k.copies--
		k.stalled = 0
		if k.copies == 0 {
			k.Move(k.out, done, &tracing.Returned{ID: frame.ID})
		} else {
			k.Note(k.out, &tracing.Returned{ID: frame.ID})
		}
		k.out.Send(mail.Transfer(frame.Epoch, frame.ID), mail.CopyDone{Rank: int(k.ID), Report: frame})
	}
}

func (k *Keeper) watch(elapsed time.Duration) {
	k.heartbeat()
	if k.State != tracing.Busy {
		return
	}
	k.stalled += elapsed
	if k.stalled > copyTimeouts*k.timeout {
		k.failBecause("finished no copy in %s; if it is only slow, raise --worker-timeout", k.stalled.String())
	}
}
