package actors

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"troupe/actors/internal/catalog"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/mailbox"
	"troupe/actors/internal/process"
	"troupe/actors/internal/tape"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
)

// progressTokens bounds what a running request computes again if the device's KV is
// lost: about 0.4 s of the 31B's prefill on an H200, for a store of 20 ms.
const progressTokens = 4096

// longStepTokens is the size of a step that takes the 31B 0.2 s on an H200. The host's
// time between two such steps is under 1% of that.
const longStepTokens = 2048

// longRecovery is how long requests wait for an engine while another could take them. A
// worker starts in less, and a move computes each request again.
const longRecovery = 5 * time.Second

// member is one of the engines. It is the [tree.Front] and the [tree.Launcher] of its actors.
type member struct {
	// front has all the engines.
	front *Engine
	// number is its data-parallel rank.
	number int
	// recorder takes and checks its transitions.
	recorder *tracing.Recorder
	// logger names the engine, if there are several.
	logger *slog.Logger
	// mailboxes delivers its actors' mail.
	mailboxes *mailbox.System
	// tree makes those actors and carries out their effects.
	tree *tree.Tree
	// launcher starts its children.
	launcher *process.Launcher
	// exports has the descriptors that new children get.
	exports *process.Exports
	// watchdog notices a stall.
	watchdog watchdog
	// deviceBroken makes every step fault (fault injection).
	deviceBroken atomic.Bool

	// mu guards state. The scheduler takes it between any two steps, so nothing slow may
	// run under it.
	mu sync.Mutex
	// state is what the scheduler and the children's actors last reported.
	state messages.EngineState
}

func newMember(front *Engine, number int) *member {
	c := &front.config
	ranks := c.Setup.Ranks()
	m := &member{
		front: front, number: number, recorder: c.Recorders[number], logger: c.Logger, mailboxes: mailbox.NewSystem(),
		launcher: process.NewLauncher(c.Held, ranks), exports: process.NewExports(ranks),
		watchdog: watchdog{limit: stallTimeouts * c.WorkerTimeout},
	}
	if c.Setup.EngineCount() > 1 {
		m.logger = c.Logger.With("engine", number)
	}
	m.state.Workers = make([]messages.ChildState, ranks)
	m.state.Keepers = make([]messages.ChildState, ranks)
	m.tree = m.newTree()
	return m
}

// newTree ties the engine's actors to real mailboxes and processes.
func (m *member) newTree() *tree.Tree {
	c := &m.front.config
	blocks := catalog.New()
	m.recorder.Keep(blocks)
	// The engines share the memory that the front has for tapes.
	taped := tape.New(blocks, tape.SegmentUnits/c.Setup.EngineCount(), time.Now)
	m.recorder.Add(taped)
	return tree.New(tree.Config{
		Setup: c.Setup.ForEngine(m.number), Layout: c.Layout, PrefixCaching: c.PrefixCaching,
		StallTokens: c.StallTokens, DraftBudgetTokens: c.DraftBudgetTokens,
		Overlap: c.Setup.AsyncScheduling, LongStepTokens: longStepTokens,
		WorkerTimeout: c.WorkerTimeout, MaxRestarts: c.MaxRestarts, CreditTokens: creditTokens, ProgressTokens: progressTokens,
		Recorder: m.recorder, Catalog: blocks, Tape: taped, Runtime: m.mailboxes, Launcher: m, Front: m,
		LongRecovery: min(c.WorkerTimeout/4, longRecovery),
	})
}

func (m *member) close() {
	m.mailboxes.Shutdown()
	m.exports.Close()
	m.launcher.Close()
}

func (m *member) Describe(describe func(*messages.EngineState)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	describe(&m.state)
}

func (m *member) Publish(status mail.Status) {
	m.front.fleet.Publish(m.number, status)
	m.front.followFleet()
}

func (m *member) Loading(progress mail.Loading) { m.front.loading.report(m.number, progress) }

func (m *member) Reloading() { m.watchdog.worked(time.Now()) }

func (m *member) Repeated(address mail.Address, failure mail.Failure) {
	m.logger.Error("An actor had to repeat an effect, which is a bug in troupe",
		"actor", address.Actor, "cause", failure.Cause, "stack", failure.Stack)
}

func (m *member) Abandon(address mail.Address, failure mail.Failure) { go m.abandon(address, failure) }

func (m *member) Launch(address mail.Address, launch mail.Launch, report func(mail.Message)) (tree.Process, error) {
	if address.Actor == tracing.Keeper {
		return m.launchKeeper(int(address.ID), launch, report)
	}
	borrow := func() (process.Loan, error) { return m.exports.ForWorker(launch.Generation) }
	hooks := process.Hooks{Report: report, Keep: process.Close, Reaped: func() {}, Logger: m.childLogger(tracing.Worker, int(address.ID))}
	command := process.Command{Arguments: m.front.config.WorkerCommand, Defaults: m.front.config.WorkerDefaults}
	p, err := m.launcher.Start(command, launch.First, borrow, hooks)
	return workerProcess{Process: p, engine: m}, err
}

func (m *member) launchKeeper(rank int, launch mail.Launch, report func(mail.Message)) (*process.Process, error) {
	borrow := func() (process.Loan, error) { return m.exports.ForKeeper(rank) }
	command := process.Command{Arguments: m.front.config.KeeperCommand}
	return m.launcher.Start(command, launch.First, borrow, process.Hooks{
		Report: report,
		Keep:   func(files []*os.File) { m.exports.Set(rank, files) },
		Reaped: func() { m.exports.Set(rank, nil) },
		Logger: m.childLogger(tracing.Keeper, rank),
	})
}

func (m *member) childLogger(kind tracing.Actor, rank int) *slog.Logger {
	return m.logger.With("child", fmt.Sprint(kind), "rank", rank)
}

// workerProcess is a process whose steps may be given an injected fault.
type workerProcess struct {
	*process.Process
	engine *member
}

func (p workerProcess) Write(frame messages.Frame) {
	p.Process.Write(p.engine.withInjectedFault(frame))
}
