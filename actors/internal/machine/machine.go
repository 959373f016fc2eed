// Package machine is the frame of every pure state machine: a message goes in,
// records and effects come out. A machine has no clock, I/O or goroutine, so
// the server's actors and the simulator drive the same code.
package machine

import (
	"fmt"
	"runtime/debug"
	"time"

	"troupe/actors/internal/mail"
	"troupe/tracing"
)

// Machine handles one message at a time. It panics only on a bug.
type Machine interface {
	Step(message mail.Message, out *Out)
}

// Recorder checks records and keeps no reference to the slice.
type Recorder interface {
	Commit(records []tracing.Record) *tracing.Violation
}

// Envelope is one effect. With a zero To it is for the machine's own actor to
// carry out; otherwise it is a message, sent once After has passed.
type Envelope struct {
	// To is the receiver.
	To mail.Address
	// Message is the mail or the effect.
	Message mail.Message
	// After is the delay.
	After time.Duration
}

// Out collects what one transition produces.
type Out struct {
	// Probe, if set, is called before each record, effect and check. The simulator
	// panics in it, to crash a machine halfway through a transition.
	Probe func()

	// recorder checks the records.
	recorder Recorder
	// records have not been checked yet.
	records []tracing.Record
	// effects are those of the present transition.
	effects []Envelope
	// recorded is set once the present transition has made a record.
	recorded bool
}

// NewOut returns an Out that gives its records to recorder.
func NewOut(recorder Recorder) *Out { return &Out{recorder: recorder} }

// Record adds a record.
func (o *Out) Record(record tracing.Record) {
	o.probe()
	o.records = append(o.records, record)
	o.recorded = true
}

// Recorded reports whether the present transition has made a record.
func (o *Out) Recorded() bool { return o.recorded }

func (o *Out) probe() {
	if o.Probe != nil {
		o.Probe()
	}
}

// Unchecked returns the last record if the checker has not seen it yet, or else
// nil. Its detail may still be added to.
func (o *Out) Unchecked() *tracing.Record {
	if len(o.records) == 0 {
		return nil
	}
	return &o.records[len(o.records)-1]
}

// Send adds a message.
func (o *Out) Send(to mail.Address, message mail.Message) { o.SendAfter(0, to, message) }

// SendAfter adds a message that waits before it is sent.
func (o *Out) SendAfter(wait time.Duration, to mail.Address, message mail.Message) {
	o.probe()
	o.effects = append(o.effects, Envelope{To: to, Message: message, After: wait})
}

// Do adds an effect for the machine's own actor.
func (o *Out) Do(effect mail.Message) { o.SendAfter(0, mail.Address{}, effect) }

// Check gives the records so far to the checker, and panics with a violation.
// Run does this last; a machine does it earlier if it is about to act on them.
func (o *Out) Check() {
	if len(o.records) == 0 {
		return
	}
	o.probe()
	violation := o.recorder.Commit(o.records)
	clear(o.records)
	o.records = o.records[:0]
	if violation != nil {
		panic(violation)
	}
}

// Run makes one transition and returns its effects, which are valid until the
// next call. A transition that panics or breaks an invariant has no effects.
func (o *Out) Run(m Machine, message mail.Message) (effects []Envelope, failure *mail.Failure) {
	clear(o.effects)
	o.effects = o.effects[:0]
	o.recorded = false
	failure = o.Guard(func() { m.Step(message, o) })
	if failure != nil {
		return nil, failure
	}
	return o.effects, nil
}

// Guard runs work, checks its records, and turns a panic into a Failure.
func (o *Out) Guard(work func()) (failure *mail.Failure) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
			return
		case *mail.Failure:
			failure = reason
		case *tracing.Violation:
			failure = &mail.Failure{Cause: reason.Error(), Violation: reason}
		default:
			failure = &mail.Failure{Cause: fmt.Sprint("panic: ", reason), Stack: string(debug.Stack())}
		}
		o.records = o.records[:0]
	}()
	work()
	o.Check()
	return nil
}
