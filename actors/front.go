package actors

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"troupe/actors/internal/catalog"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/process"
	"troupe/actors/internal/request"
	"troupe/actors/internal/tape"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
)

// progressTokens bounds what a running request computes again if the device's KV is
// lost: about 0.4 s of the 31B's prefill on an H200, for a store of 20 ms.
const progressTokens = 4096

// newTree ties the engine's actors to real mailboxes, processes and streams.
func (e *Engine) newTree() *tree.Tree {
	c := &e.config
	blocks := catalog.New()
	c.Recorder.Keep(blocks)
	taped := tape.New(blocks, tape.SegmentUnits, time.Now)
	c.Recorder.Add(taped)
	return tree.New(tree.Config{
		Setup: c.Setup, Layout: c.Layout, PrefixCaching: c.PrefixCaching,
		StallTokens: c.StallTokens, DraftBudgetTokens: c.DraftBudgetTokens, Overlap: c.Setup.AsyncScheduling,
		WorkerTimeout: c.WorkerTimeout, MaxRestarts: c.MaxRestarts, CreditTokens: creditTokens, ProgressTokens: progressTokens,
		Recorder: c.Recorder, Catalog: blocks, Tape: taped, Runtime: e.mailboxes, Launcher: front{e}, Front: front{e},
	})
}

// front is the engine as its actors see it: a [tree.Front] and a [tree.Launcher].
type front struct{ engine *Engine }

func (f front) Describe(describe func(*messages.EngineState)) {
	f.engine.mu.Lock()
	defer f.engine.mu.Unlock()
	describe(&f.engine.state)
}

func (f front) Publish(status mail.Status) { f.engine.publish(status) }

func (f front) Loading(progress mail.Loading) {
	if report := f.engine.config.Progress; report != nil {
		report(progress.DoneBytes, progress.TotalBytes)
	}
}

func (f front) Reloading() { f.engine.watchdog.worked(time.Now()) }

func (f front) Repeated(address mail.Address, failure mail.Failure) {
	f.engine.config.Logger.Error("An actor had to repeat an effect, which is a bug in troupe",
		"actor", address.Actor, "cause", failure.Cause, "stack", failure.Stack)
}

func (f front) Abandon(address mail.Address, failure mail.Failure) {
	go f.engine.abandon(address, failure)
}

func (f front) Launch(address mail.Address, launch mail.Launch, report func(mail.Message)) (tree.Process, error) {
	e := f.engine
	if address.Actor == tracing.Keeper {
		return e.launchKeeper(int(address.ID), launch, report)
	}
	borrow := func() (process.Loan, error) { return e.exports.ForWorker(launch.Generation) }
	hooks := process.Hooks{Report: report, Keep: process.Close, Reaped: func() {}, Logger: e.childLogger(tracing.Worker, int(address.ID))}
	p, err := e.launcher.Start(e.config.WorkerCommand, launch.First, borrow, hooks)
	return workerProcess{Process: p, engine: e}, err
}

func (e *Engine) launchKeeper(rank int, launch mail.Launch, report func(mail.Message)) (*process.Process, error) {
	borrow := func() (process.Loan, error) { return e.exports.ForKeeper(rank) }
	return e.launcher.Start(e.config.KeeperCommand, launch.First, borrow, process.Hooks{
		Report: report,
		Keep:   func(files []*os.File) { e.exports.Set(rank, files) },
		Reaped: func() { e.exports.Set(rank, nil) },
		Logger: e.childLogger(tracing.Keeper, rank),
	})
}

func (e *Engine) childLogger(kind tracing.Actor, rank int) *slog.Logger {
	return e.config.Logger.With("child", fmt.Sprint(kind), "rank", rank)
}

// workerProcess is a process whose steps may be given an injected fault.
type workerProcess struct {
	*process.Process
	engine *Engine
}

func (p workerProcess) Write(frame messages.Frame) {
	p.Process.Write(p.engine.withInjectedFault(frame))
}

// client is a stream as its request's actor sees it: a [tree.Client].
type client struct {
	// stream takes the request's output.
	stream *stream
	// last is what the watchdog last heard of the request.
	last watched
}

func (c *client) Observe(m *request.Machine) {
	s := c.stream
	s.engine.watchdog.follow(&c.last, watched{wantsStep: m.WantsStep(), steps: m.Steps()}, time.Now())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = m.State()
	s.suspect = m.Suspect()
}

func (c *client) Deliver(output messages.Output) {
	c.stream.deliver(output)
	if output.Ending != nil {
		c.stream.engine.wake()
	}
}

func (c *client) Retire() {
	s := c.stream
	e := s.engine
	e.update(func() {
		if e.requests[s.number] != nil {
			delete(e.requests, s.number)
			e.queue.release(s.place, s.outputTokens)
		}
	})
}
