// Package transfer follows one copy between the tiers on every rank.
//
// A copy cannot be recalled. So a transfer ends only when every keeper has
// reported, whatever happened meanwhile: a cancellation or a panic only marks
// the result unwanted, and a failed transfer is only a cache miss.
package transfer

import (
	"slices"
	"time"

	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

const (
	order  tracing.Event = "order"
	start  tracing.Event = "start"
	cancel tracing.Event = "cancel"
	crash  tracing.Event = "crash"
	copied tracing.Event = "copied"
	broken tracing.Event = "broken"
)

// Table has a transfer's transitions.
var Table = machine.NewTable(tracing.Transfer, []machine.Rule{
	{From: machine.From{tracing.New}, Event: order, To: tracing.Queued},
	{From: machine.From{tracing.Queued}, Event: start, To: tracing.Copying},
	{From: machine.From{tracing.Queued, tracing.Copying}, Event: cancel, To: tracing.Unwanted},
	{From: machine.From{tracing.Queued, tracing.Copying}, Event: crash, To: tracing.Unwanted},
	{From: machine.From{tracing.Copying}, Event: copied, To: tracing.Committed},
	{From: machine.From{tracing.Unwanted}, Event: copied, To: tracing.Failed},
	{From: machine.From{tracing.Copying, tracing.Unwanted}, Event: broken, To: tracing.Failed},
})

// Machine is one transfer.
type Machine struct {
	machine.Life
	// copy is the frame that every keeper gets.
	copy *messages.Copy
	// reported says, by rank, whether its keeper has finished.
	reported []bool
	// broken is set if any keeper reported an error.
	broken bool
	// elapsed is the longest time that a keeper took.
	elapsed time.Duration
	// crashAtBirth is an injected fault.
	crashAtBirth bool
}

// New returns the transfer of a copy that the checker has passed.
func New(ordered mail.StartTransfer, ranks int) *Machine {
	frame := ordered.Copy
	return &Machine{
		Life: machine.Life{Table: Table, ID: frame.ID, Epoch: frame.Epoch, State: tracing.New},
		copy: frame, reported: make([]bool, ranks), crashAtBirth: ordered.Crash,
	}
}

// Step handles one message. The state changes only if the transition succeeds.
func (m *Machine) Step(message mail.Message, out *machine.Out) {
	next := *m
	next.handle(message, out)
	out.Check()
	*m = next
}

func (m *Machine) handle(message mail.Message, out *machine.Out) {
	switch msg := message.(type) {
	case mail.Born:
		if m.crashAtBirth {
			panic("injected fault in a transfer")
		}
		m.begin(out)
	case mail.CopyStarted:
		if m.State == tracing.Queued {
			m.Move(out, start, nil)
		}
	case mail.Cancel:
		if m.wanted() {
			m.Move(out, cancel, nil)
		}
	case mail.CopyDone:
		m.report(msg, out)
	case mail.Crashed:
		m.crashed(msg, out)
	}
}

func (m *Machine) wanted() bool { return m.State == tracing.Queued || m.State == tracing.Copying }

func (m *Machine) begin(out *machine.Out) {
	m.Move(out, order, nil)
	for rank := range m.reported {
		out.Send(mail.Keeper(rank), mail.Forward{Frame: m.copy})
	}
}

// crashed marks the result unwanted, and makes up for a lost message without
// which the transfer would never end.
func (m *Machine) crashed(msg mail.Crashed, out *machine.Out) {
	if m.State == tracing.New {
		m.begin(out)
	}
	if m.wanted() {
		m.Move(out, crash, nil)
	}
	lost, _ := msg.FirstLost()
	if done, ok := lost.(mail.CopyDone); ok {
		m.report(done, out)
	}
}

func (m *Machine) report(msg mail.CopyDone, out *machine.Out) {
	m.reported[msg.Rank] = true
	m.broken = m.broken || msg.Report.Error != ""
	m.elapsed = max(m.elapsed, msg.Report.Elapsed)
	if slices.Contains(m.reported, false) {
		return
	}
	event := copied
	outcome := mail.Committed
	if m.broken {
		event = broken
		outcome = mail.Broken
	} else if m.State == tracing.Unwanted {
		outcome = mail.Abandoned
	}
	m.Move(out, event, nil)
	out.Send(mail.Scheduler(m.Epoch), mail.TransferEnded{Transfer: m.ID, Outcome: outcome, Elapsed: m.elapsed})
	out.Do(mail.Retire{})
}
