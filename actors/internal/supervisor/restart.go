package supervisor

import (
	"slices"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// proceed runs the steps of a start or restart in order. Each returns true if it
// has nothing left to do, and otherwise waits for the message that ends it.
func (m *Machine) proceed() {
	halted := m.haltScheduler() && m.haltCache()
	workersGone := m.reapWorkers()
	if !halted || !workersGone || !m.reapKeepers() {
		return
	}
	if m.State == tracing.Stopping {
		m.Move(m.out, reaped, nil)
	}
	if !m.alive() || !m.quiesce() || m.backingOff {
		return
	}
	if m.startKeepers() && m.startCache() && m.startScheduler() && m.startWorkers() {
		m.serve()
	}
}

func every(children []child, p phase) bool {
	return !slices.ContainsFunc(children, func(c child) bool { return c.phase != p })
}

func (m *Machine) stop(c *child) {
	if c.phase == starting || c.phase == up {
		c.phase = ending
		m.out.Send(c.address, mail.Stop{})
	}
}

func (m *Machine) haltScheduler() bool {
	if m.newEpoch && m.scheduler == up {
		m.scheduler = ending
		m.out.Send(mail.Scheduler(m.Epoch), mail.Halt{})
	}
	return m.scheduler != ending
}

// reapWorkers ends all ranks if any must go: the others may be waiting for it.
func (m *Machine) reapWorkers() bool {
	if !m.replaceWorkers {
		return true
	}
	for i := range m.workers {
		m.stop(&m.workers[i])
	}
	if !every(m.workers, absent) {
		return false
	}
	if m.scheduler == up {
		m.out.Send(mail.Scheduler(m.Epoch), mail.WorkersLost{Incident: m.incidents, DeviceFault: m.deviceFault, Distrust: m.distrusts})
	}
	m.replaceWorkers = false
	return true
}

// reapKeepers comes after the workers, whose mappings keep its memory alive.
func (m *Machine) reapKeepers() bool {
	gone := true
	for i := range m.keepers {
		if keeper := &m.keepers[i]; keeper.condemned {
			m.stop(keeper)
			gone = false
		}
	}
	return gone
}

// quiesce waits until the old epoch's step and copies have ended, since the new
// epoch will hand out the pages that they write.
func (m *Machine) quiesce() bool {
	if !m.newEpoch {
		return true
	}
	quiet := true
	for _, c := range slices.Concat(m.workers, m.keepers) {
		if m.quiesced < m.Epoch {
			m.out.Send(c.address, mail.Quiesce{Epoch: m.Epoch})
		}
		quiet = quiet && (c.phase != up || c.quiet == m.Epoch)
	}
	m.quiesced = m.Epoch
	return quiet
}

func (m *Machine) startKeepers() bool {
	for rank := range m.keepers {
		if keeper := &m.keepers[rank]; keeper.phase == absent {
			m.keepersStarted++
			keeper.phase = starting
			keeper.quiet = m.Epoch
			first := &messages.StartKeeper{Setup: m.Setup, Rank: rank, Predecessor: m.firstKeepers[rank]}
			m.out.Send(keeper.address, mail.Start{Generation: m.keepersStarted, First: first})
		}
	}
	return every(m.keepers, up)
}

func (m *Machine) startScheduler() bool {
	if m.scheduler == up {
		return true
	}
	m.scheduler = up
	m.out.Do(mail.StartScheduler{Epoch: m.Epoch})
	m.offerHostPages()
	for _, request := range m.parked {
		m.unparkIfGone(request)
	}
	beginning := m.beginning()
	m.broadcast(func(uint64) mail.Message { return beginning })
	return true
}

func (m *Machine) startWorkers() bool {
	if every(m.workers, absent) {
		m.generation++
		m.pin(messages.Pin{Paused: true})
		keepers := make([]messages.KeeperReady, len(m.keepers))
		for rank, keeper := range m.keepers {
			keepers[rank] = keeper.ready
		}
		for rank := range m.workers {
			m.workers[rank].phase = starting
			m.out.Send(mail.Worker(rank), mail.Start{
				Generation: m.generation, First: &messages.StartWorker{Setup: m.Setup, Rank: rank, Keepers: keepers},
			})
		}
	}
	return every(m.workers, up)
}

func (m *Machine) pin(frame messages.Pin) {
	for _, keeper := range m.keepers {
		m.out.Send(keeper.address, mail.Forward{Frame: &frame})
	}
}

func (m *Machine) serve() {
	if m.canaryDue {
		m.out.Send(mail.Scheduler(m.Epoch), mail.RunCanary{})
	}
	m.out.Send(mail.Scheduler(m.Epoch), mail.WorkersReady{Generation: m.generation})
	m.deviceFault = false
	m.pin(messages.Pin{})
	if m.State == tracing.Starting {
		m.Move(m.out, serve, nil)
	} else {
		m.Move(m.out, serve, &tracing.Recovered{})
	}
}
