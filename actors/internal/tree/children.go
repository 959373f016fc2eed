package tree

import (
	"troupe/actors/internal/child"
	"troupe/actors/internal/mail"
	"troupe/messages"
)

func (t *Tree) keeper(rank int) role {
	m := child.NewKeeper(rank, t.WorkerTimeout)
	describe := func(state *messages.EngineState) { state.Keepers[rank] = m.Describe() }
	d := &driver{tree: t, address: mail.Keeper(rank)}
	return role{machine: m, observe: func() { t.Front.Describe(describe) }, do: d.do, lost: d.lost}
}

func (t *Tree) worker(rank int) role {
	m := child.NewWorker(rank, t.WorkerTimeout)
	describe := func(state *messages.EngineState) { state.Workers[rank] = m.Describe() }
	d := &driver{tree: t, address: mail.Worker(rank)}
	return role{machine: m, dispatch: mail.Inline, observe: func() { t.Front.Describe(describe) }, do: d.do, lost: d.lost}
}

// driver carries out a worker's or keeper's effects on its process.
type driver struct {
	// tree is the one that made the actor.
	tree *Tree
	// address is the actor's.
	address mail.Address
	// process is the latest one. It is nil if the latest launch failed.
	process Process
}

func (d *driver) report(message mail.Message) { d.tree.Runtime.Send(d.address, message) }

func (d *driver) do(effect mail.Message) {
	switch effect := effect.(type) {
	case mail.Launch:
		process, err := d.tree.Launcher.Launch(d.address, effect, d.report)
		if err != nil {
			d.launchFailed(err.Error())
			return
		}
		d.process = process
	case mail.Write:
		if d.process != nil {
			d.process.Write(effect.Frame)
		}
	case mail.Kill:
		if d.process != nil {
			d.process.Kill()
		}
	}
}

func (d *driver) lost(effect mail.Message) {
	if _, launch := effect.(mail.Launch); launch {
		d.launchFailed("its launch panicked")
	}
}

// launchFailed reports an exit, since the machine waits for one however a launch fails.
func (d *driver) launchFailed(cause string) {
	d.process = nil
	d.report(mail.Exited{Status: cause})
}
