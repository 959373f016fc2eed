package cache

import (
	"troupe/actors/internal/catalog"
	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/tracing"
)

const (
	begin tracing.Event = "begin"
	ready tracing.Event = "ready"
	halt  tracing.Event = "halt"
)

// Table has the cache's transitions.
var Table = machine.NewTable(tracing.Cache, []machine.Rule{
	{From: machine.From{tracing.New}, Event: begin, To: tracing.Adopting},
	{From: machine.From{tracing.Adopting}, Event: ready, To: tracing.Serving},
	{From: machine.From{tracing.New, tracing.Adopting, tracing.Serving}, Event: halt, To: tracing.Halted},
})

// Machine is the life of one epoch's cache and its groups. It builds the [Cache],
// which the supervisor then lends to a scheduler. From then on it touches only its
// own state and the groups', so the two need no lock.
type Machine struct {
	machine.Life
	// Cache may be used once the supervisor has had [mail.CacheReady].
	Cache *Cache
	// catalog has the blocks to adopt.
	catalog Catalog
}

// Catalog is where a cache finds the blocks that the last one left.
type Catalog interface {
	Snapshot() *catalog.Snapshot
}

// New returns the cache of an epoch, which has not yet looked at the catalog.
func New(epoch uint64, config Config, blocks Catalog) *Machine {
	life := machine.Life{Table: Table, Epoch: epoch, State: tracing.New}
	return &Machine{Life: life, Cache: newCache(epoch, config), catalog: blocks}
}

// Step handles one message.
func (m *Machine) Step(message mail.Message, out *machine.Out) {
	switch msg := message.(type) {
	case mail.Born:
		m.start(out)
	case mail.Halt:
		m.halt(out, nil)
	case mail.Crashed:
		m.halt(out, &msg.Failure)
	}
}

func (m *Machine) start(out *machine.Out) {
	snapshot := m.catalog.Snapshot()
	c := m.Cache
	began := &tracing.Began{
		Layout: c.Layout, Ranks: c.Ranks, Pages: c.Pages, Adopts: snapshot.KeepsAny(), Overlap: c.Overlap,
		MaxStepTokens: c.MaxStepTokens, MaxStepRows: c.MaxStepRows, DraftTokens: c.DraftTokens,
	}
	if !began.Adopts {
		// Began says so in one record, where a list of all that is lost may be long.
		began.LostBlocks = snapshot.DropLost()
	}
	m.Move(out, begin, began)
	out.Check()
	c.Use(out)
	c.adopt(snapshot)
	out.Check()
	m.Move(out, ready, nil)
	out.Send(mail.Supervisor, mail.CacheReady{Epoch: m.Epoch, Parked: c.parkedRequests()})
}

// halt answers each time that it is asked, since a crash may have taken an answer with it.
func (m *Machine) halt(out *machine.Out, failure *mail.Failure) {
	if m.State != tracing.Halted {
		for _, group := range m.Cache.groups {
			group.Halt(out)
		}
		m.Move(out, halt, nil)
	}
	out.Send(mail.Supervisor, mail.CacheHalted{Epoch: m.Epoch, Failure: failure})
}
