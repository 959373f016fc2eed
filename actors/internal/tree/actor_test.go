package tree

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
)

// rig is a runtime and a front that write down what happens. Mail is handled at once.
type rig struct {
	Front
	tree      *Tree
	receivers map[mail.Address]func(mail.Message)
	// brokenSends is how many more sends panic.
	brokenSends int
	log         []string
}

func newRig() *rig {
	r := &rig{receivers: map[mail.Address]func(mail.Message){}}
	r.tree = New(Config{Runtime: r, Front: r})
	return r
}

func (r *rig) note(format string, values ...any) {
	r.log = append(r.log, fmt.Sprintf(format, values...))
}

func (r *rig) Open(address mail.Address, _ mail.Dispatch, receive func(mail.Message)) {
	r.receivers[address] = receive
}

func (r *rig) Send(_ mail.Address, message mail.Message) {
	if r.brokenSends > 0 {
		r.brokenSends--
		panic("in a send")
	}
	r.note("sent %T", message)
}

func (r *rig) Close(address mail.Address)         { delete(r.receivers, address) }
func (r *rig) After(_ time.Duration, work func()) { work() }
func (r *rig) Repeated(_ mail.Address, failure mail.Failure) {
	r.note("repeated after %s", failure.Cause)
}
func (r *rig) Abandon(_ mail.Address, failure mail.Failure) {
	r.note("abandoned for %s", failure.Cause)
}

// play gives messages to a new actor, and compares what happens with want.
func (r *rig) play(t *testing.T, step stepFunc, messages []mail.Message, want ...string) {
	t.Helper()
	address := mail.Request(1)
	r.tree.spawn(address, role{
		machine: step,
		do: func(effect mail.Message) {
			switch effect := effect.(type) {
			case mail.Write:
				panic("in an effect")
			case mail.Crashed:
				r.note("%s, losing %T", effect.Failure.Cause, effect.Lost)
			default:
				r.note("%T", effect)
			}
		},
		lost: func(effect mail.Message) { r.note("lost %T", effect) },
	})
	for _, message := range messages {
		r.receivers[address](message)
	}
	if !slices.Equal(r.log, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(r.log, "\n"), strings.Join(want, "\n"))
	}
}

// stepFunc is a machine.
type stepFunc func(mail.Message, *machine.Out)

func (f stepFunc) Step(message mail.Message, out *machine.Out) { f(message, out) }

// echo makes each message an effect, but panics on a Fault. After a Write it has a second effect.
func echo(message mail.Message, out *machine.Out) {
	out.Do(message)
	switch message.(type) {
	case mail.Write:
		out.Do(mail.Stop{})
	case mail.Fault:
		panic("in a transition")
	}
}

func TestMachineHearsOfEachPanicBeforeItsNextMail(t *testing.T) {
	newRig().play(t, echo, []mail.Message{mail.Fault{}, mail.Read{}, mail.Write{}, mail.Left{}},
		"panic: in a transition, losing mail.Fault", "mail.Read",
		"lost mail.Write", "mail.Stop", "panic: in an effect, losing <nil>", "mail.Left")
}

func TestMachineThatAlwaysCrashesIsAbandoned(t *testing.T) {
	crash := func(mail.Message, *machine.Out) { panic("in Step") }
	newRig().play(t, crash, []mail.Message{mail.Born{}, mail.Read{}}, "abandoned for panic: in Step")
}

func sendTwo(_ mail.Message, out *machine.Out) {
	out.Send(mail.Supervisor, mail.Join{})
	out.Send(mail.Supervisor, mail.Gone{})
}

func TestSendThatPanicsKeepsItsPlace(t *testing.T) {
	r := newRig()
	r.brokenSends = 1
	r.play(t, sendTwo, []mail.Message{mail.Born{}}, "sent mail.Join", "repeated after panic: in a send", "sent mail.Gone")
}

func TestSendThatPanicsTwiceAbandonsItsActor(t *testing.T) {
	r := newRig()
	r.brokenSends = 2
	r.play(t, sendTwo, []mail.Message{mail.Born{}, mail.Read{}}, "abandoned for panic: in a send", "sent mail.Gone")
}

func TestStoppingAnEpochStopsOnlyItsActors(t *testing.T) {
	r := newRig()
	kept := []mail.Address{mail.Supervisor, mail.Request(1), mail.Scheduler(2), mail.Transfer(2, 1)}
	for _, address := range append(kept, mail.Scheduler(1), mail.Transfer(1, 1)) {
		r.tree.spawn(address, role{})
	}
	r.tree.stopEpoch(1)
	// Its scheduler may be in the middle of its last transition.
	r.tree.spawn(mail.Transfer(1, 2), role{})
	for address := range r.receivers {
		if !slices.Contains(kept, address) {
			t.Errorf("%v outlived its epoch", address)
		}
	}
	if len(r.receivers) != len(kept) {
		t.Errorf("%d actors are left of %d", len(r.receivers), len(kept))
	}
}
