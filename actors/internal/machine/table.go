package machine

import (
	"fmt"

	"troupe/tracing"
)

// From lists the states that a Rule applies in.
type From []tracing.State

// Rule moves any of its From states to To.
type Rule struct {
	// From has the states in which the rule applies.
	From From
	// Event is what happens.
	Event tracing.Event
	// To is the state after.
	To tracing.State
}

// on is an event in a state.
type on struct {
	// state is the one before the event.
	state tracing.State
	// event is what happens.
	event tracing.Event
}

// Table is one kind of actor's transitions.
type Table struct {
	tracing.Table
	// next has the state that follows each event.
	next map[on]tracing.State
	// rows has every transition.
	rows map[tracing.Transition]bool
}

// NewTable expands rules into rows.
func NewTable(actor tracing.Actor, rules []Rule) *Table {
	t := &Table{next: map[on]tracing.State{}, rows: map[tracing.Transition]bool{}}
	t.Actor = actor
	for _, rule := range rules {
		for _, from := range rule.From {
			row := tracing.Transition{From: from, Event: rule.Event, To: rule.To}
			t.Rows = append(t.Rows, row)
			t.rows[row] = true
			t.next[on{from, rule.Event}] = rule.To
		}
	}
	return t
}

// Require panics unless row is in the table.
func (t *Table) Require(row tracing.Transition) {
	if !t.rows[row] {
		panic(fmt.Sprintf("%s: no transition from %s to %s on %s", t.Actor, row.From, row.To, row.Event))
	}
}

// Life is an actor's identity and state. Machines embed it.
type Life struct {
	// Table has the transitions that the actor may make.
	Table *Table
	// ID is as in [tracing.Record].
	ID uint64
	// Epoch goes into each record.
	Epoch uint64
	// State is the present one.
	State tracing.State
}

// Move makes and records the transition for event. A missing row is our bug.
func (l *Life) Move(out *Out, event tracing.Event, detail tracing.Detail) {
	next, ok := l.Table.next[on{l.State, event}]
	if !ok {
		panic(fmt.Sprintf("%s: no transition for %s in %s", l.Table.Actor, event, l.State))
	}
	out.Record(tracing.Record{
		Epoch: l.Epoch, Actor: l.Table.Actor, ID: l.ID, From: l.State, Event: event, To: next, Detail: detail,
	})
	l.State = next
}

// Note records a detail with no change of state.
func (l *Life) Note(out *Out, detail tracing.Detail) {
	out.Record(tracing.Record{Epoch: l.Epoch, Actor: l.Table.Actor, ID: l.ID, From: l.State, To: l.State, Detail: detail})
}
