// Package supervisor starts the engine and restarts the smallest part of it
// that can contain a failure.
//
// A failure only marks what must be replaced. One list of steps, the same for
// the first start and every restart, then does whatever is still to do, so a
// failure during a recovery needs no case of its own.
package supervisor

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

const (
	begin    tracing.Event = "begin"
	serve    tracing.Event = "serve"
	incident tracing.Event = "incident"
	giveUp   tracing.Event = "give-up"
	retry    tracing.Event = "retry"
	shutdown tracing.Event = "shutdown"
	reaped   tracing.Event = "all-reaped"
)

var live = machine.From{tracing.Starting, tracing.Serving, tracing.Recovering}

// Table has the supervisor's transitions.
var Table = machine.NewTable(tracing.Supervisor, []machine.Rule{
	{From: machine.From{tracing.New}, Event: begin, To: tracing.Starting},
	{From: machine.From{tracing.Starting, tracing.Recovering}, Event: serve, To: tracing.Serving},
	{From: machine.From{tracing.Serving, tracing.Recovering}, Event: incident, To: tracing.Recovering},
	{From: machine.From{tracing.Starting, tracing.Recovering}, Event: giveUp, To: tracing.Failed},
	{From: machine.From{tracing.Failed}, Event: retry, To: tracing.Starting},
	{From: append(machine.From{tracing.Failed}, live...), Event: shutdown, To: tracing.Stopping},
	{From: machine.From{tracing.Stopping}, Event: reaped, To: tracing.Stopped},
})

// Config is what the supervisor needs to know.
type Config struct {
	// Setup is what the children are told.
	Setup messages.Setup
	// PageBytes is the size of one page on one rank.
	PageBytes int64
	// MaxRestarts is how many restarts in a row may fail.
	MaxRestarts int
	// LongRecovery is how long requests wait for a recovery if there are other engines. It
	// is also the wait before the first retry.
	LongRecovery time.Duration
}

// phase is how far a child, the cache or the scheduler is along.
type phase uint8

const (
	// absent has not been started, or is gone.
	absent phase = iota
	// starting is not ready yet.
	starting
	// up is ready.
	up
	// ending has been told to stop, or has failed, and is not yet gone.
	ending
)

// child is a worker or a keeper.
type child struct {
	// address is the actor's.
	address mail.Address
	// phase is how far its process is along.
	phase phase
	// quiet is the last epoch of which the child is known to have no work.
	quiet uint64
	// condemned is set for a keeper that is to be replaced once the workers are gone.
	condemned bool
	// ready is what a keeper reported once it had started.
	ready messages.KeeperReady
	// progress is the last report of its start.
	progress messages.Progress
	// hostPages counts the host pages that a keeper has pinned.
	hostPages int
}

// Machine is the supervisor.
type Machine struct {
	machine.Life
	Config
	// out takes the records and effects of the present transition.
	out *machine.Out

	// keepers is indexed by rank.
	keepers []child
	// workers is indexed by rank.
	workers []child
	// cache is how far the present epoch's cache is along.
	cache phase
	// scheduler is how far its scheduler is along.
	scheduler phase
	// generation counts the starts of the workers.
	generation uint64
	// keepersStarted counts the starts of any keeper.
	keepersStarted uint64
	// pages is the size of each tier.
	pages [messages.Tiers]int
	// device names the hardware.
	device string
	// model is as in [mail.Begin].
	model messages.Hash
	// requests has those that have joined and not gone.
	requests map[uint64]bool
	// moved has those of them that came from another engine.
	moved map[uint64]bool

	// parked has the requests for which the cache started with holds, in rising order.
	parked []uint64
	// residentHostPages is the most that has ever been pinned on every rank.
	residentHostPages int
	// distrusts counts the notes of spoiled KV.
	distrusts uint64

	// firstKeepers has what each rank's first keeper reported, or nil before it has.
	firstKeepers []*messages.KeeperReady

	// replaceWorkers is set until all the present workers have been reaped.
	replaceWorkers bool
	// newEpoch is set until the next cache has been started.
	newEpoch bool
	// deviceFault is set from a fault that spoils the device's KV until the engine serves again.
	deviceFault bool
	// quiesced is the last epoch whose work the children were told to drop.
	quiesced uint64
	// backingOff is set while a restart waits for [mail.BackoffOver].
	backingOff bool

	// incidents counts them all, and so numbers the latest.
	incidents uint64
	// failures counts the restarts since the engine was last seen to work: since a
	// request got further, a full canary passed, or a restart ended with none due.
	failures int
	// fruitlessRestarts counts those that interrupted requests since one got further.
	fruitlessRestarts int
	// engineFaults counts the crashes of a scheduler or a cache since a request got further.
	engineFaults int
	// failedCacheStarts counts the caches in a row that crashed before they were ready.
	failedCacheStarts int
	// canaryDue is set from an accusation, or a failure in doubt, until a full canary passes.
	canaryDue bool
	// accused are the requests that wait for the next canary.
	accused []uint64
	// cause says why the engine gave up, until a retry has brought it back.
	cause string

	// firstIncident is the one that began the latest recovery.
	firstIncident uint64
	// longRecovery is as in [mail.Status].
	longRecovery bool
	// retries counts those since the engine gave up.
	retries int
}

// New returns a supervisor that has started nothing.
func New(config Config) *Machine {
	m := &Machine{
		Life: machine.Life{Table: Table, State: tracing.New}, Config: config,
		requests: map[uint64]bool{}, moved: map[uint64]bool{}, newEpoch: true,
		firstKeepers: make([]*messages.KeeperReady, config.Setup.Ranks()),
	}
	for rank := range config.Setup.Ranks() {
		m.keepers = append(m.keepers, child{address: mail.Keeper(rank)})
		m.workers = append(m.workers, child{address: mail.Worker(rank)})
	}
	return m
}

// Step handles one message, and then takes the restart as far as it can go. The
// state changes only if the transition succeeds, so a lost message can be handled
// again. The exceptions are the sets of requests, where twice is the same as once.
func (m *Machine) Step(message mail.Message, out *machine.Out) {
	next := *m
	next.keepers = slices.Clone(m.keepers)
	next.workers = slices.Clone(m.workers)
	next.step(message, out)
	out.Check()
	*m = next
}

func (m *Machine) step(message mail.Message, out *machine.Out) {
	m.out = out
	before := m.status()
	m.handle(message)
	if m.State != tracing.Serving && m.State != tracing.Stopped {
		m.proceed()
	}
	m.judgeRecovery()
	if status := m.status(); status != before {
		out.Do(status)
	}
}

func (m *Machine) status() mail.Status {
	return mail.Status{
		State: m.State, Epoch: m.Epoch, Generation: m.generation, Pages: m.pages, Device: m.device, Model: m.model,
		LongRecovery: m.longRecovery, Cause: m.cause,
	}
}

func (m *Machine) handle(message mail.Message) {
	switch msg := message.(type) {
	case mail.Born:
		if m.State == tracing.New {
			m.Move(m.out, begin, nil)
		}
	case mail.Join:
		if msg.Moved {
			m.moved[msg.Request] = true
		}
		m.join(msg.Request)
	case mail.Gone:
		delete(m.requests, msg.Request)
		delete(m.moved, msg.Request)
		m.unparkIfGone(msg.Request)
	case mail.Progressed:
		m.failures = 0
		m.fruitlessRestarts = 0
		m.engineFaults = 0
	case mail.Resumed:
		m.resumed(msg)
	case mail.Accused:
		m.accuse(msg.Request)
	case mail.CanaryPassed:
		m.canaryPassed()
	case mail.ChildSaid:
		m.heard(m.child(msg.Child), msg.Frame)
	case mail.ChildFailed:
		m.childFailed(msg)
	case mail.Reaped:
		c := m.child(msg.Child)
		*c = child{address: c.address}
	case mail.Stuck:
		m.giveUp(fmt.Sprintf("gave up because %s %d (pid %d) has not exited %s after SIGKILL; "+
			"its driver is stuck, so reset the GPU or restart the machine", msg.Child.Actor, msg.Child.ID, msg.PID, msg.Waited))
	case mail.Quiet:
		m.child(msg.Child).quiet = msg.Epoch
	case mail.Halted:
		m.halted(msg)
	case mail.CacheReady:
		m.cacheReady(msg)
	case mail.CacheHalted:
		m.cacheHalted(msg)
	case mail.ResetCache:
		m.resetCache(msg)
	case mail.BackoffOver:
		if msg.Incident == m.incidents {
			m.backingOff = false
		}
	case mail.Overdue:
		m.overdue(msg)
	case mail.GiveUp:
		m.condemn(msg.Cause)
	case mail.Retry:
		m.retry()
	case mail.Shutdown:
		if m.State != tracing.Stopping && m.State != tracing.Stopped {
			m.Move(m.out, shutdown, nil)
			m.dismantle()
			m.broadcast(func(uint64) mail.Message { return mail.Abort{Ending: Stopping} })
		}
	case mail.Crashed:
		m.crashed(msg)
	}
}

func (m *Machine) child(address mail.Address) *child {
	if address.Actor == tracing.Keeper {
		return &m.keepers[address.ID]
	}
	return &m.workers[address.ID]
}

func (m *Machine) alive() bool { return slices.Contains(live, m.State) }

func (m *Machine) serving() bool { return m.State == tracing.Serving }

func (m *Machine) join(request uint64) {
	m.requests[request] = true
	switch {
	case m.State == tracing.Stopping || m.State == tracing.Stopped:
		m.out.Send(mail.Request(request), mail.Abort{Ending: Stopping})
	case m.scheduler == up:
		m.out.Send(mail.Request(request), m.beginning())
	default:
		m.out.Send(mail.Request(request), mail.Wait{Reason: tracing.WaitRecovery})
	}
}

// beginning tells a request of the present scheduler.
func (m *Machine) beginning() mail.Begin { return mail.Begin{Epoch: m.Epoch, Model: m.model} }

// hashModel covers all that shapes the KV besides a request's own tokens. A later keeper
// must have the first one's fingerprint.
func (m *Machine) hashModel() messages.Hash {
	model := fmt.Appendf(nil, "%s %s %s %t", m.Setup.Compute, m.Setup.KV, m.Setup.Quantization, m.Setup.Deterministic)
	for _, keeper := range m.firstKeepers {
		model = append(model, keeper.Fingerprint[:]...)
	}
	return sha256.Sum256(model)
}

// broadcast writes to every request, oldest first.
func (m *Machine) broadcast(message func(request uint64) mail.Message) {
	for _, request := range slices.Sorted(maps.Keys(m.requests)) {
		m.out.Send(mail.Request(request), message(request))
	}
}

func (m *Machine) heard(c *child, frame messages.Frame) {
	switch frame := frame.(type) {
	case *messages.Progress:
		if m.State == tracing.Recovering && frame.DoneBytes > c.progress.DoneBytes && !m.inDoubt() {
			m.out.Do(mail.Reloading{})
		}
		c.progress = *frame
		m.reportLoading()
	case *messages.KeeperReady:
		if c.phase == starting {
			c.phase = up
			c.ready = *frame
			m.firstKeepers[c.address.ID] = cmp.Or(m.firstKeepers[c.address.ID], frame)
		}
	case *messages.WorkerReady:
		if c.phase == starting {
			c.phase = up
			m.device = frame.Device
		}
	case *messages.HostReady:
		c.hostPages = frame.Pages
		m.offerHostPages()
	}
}

func (m *Machine) reportLoading() {
	var loading mail.Loading
	for _, keeper := range m.keepers {
		loading.DoneBytes += keeper.progress.DoneBytes
		loading.TotalBytes += keeper.progress.TotalBytes
	}
	if m.State == tracing.Starting && m.scheduler == absent {
		m.out.Do(loading)
	}
}

// least returns the smallest of some count over the keepers.
func (m *Machine) least(count func(child) int) int {
	least := count(m.keepers[0])
	for _, keeper := range m.keepers {
		least = min(least, count(keeper))
	}
	return least
}

func (m *Machine) offerHostPages() {
	pages := m.least(func(c child) int { return c.hostPages })
	m.residentHostPages = max(m.residentHostPages, pages)
	if pages > 0 && m.scheduler == up {
		m.out.Send(mail.Scheduler(m.Epoch), mail.HostGrew{Pages: pages})
	}
}
