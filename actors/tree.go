package actors

import (
	"errors"
	"os"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"troupe/actors/internal/blockgroup"
	"troupe/actors/internal/cache"
	"troupe/actors/internal/child"
	"troupe/actors/internal/host"
	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/process"
	"troupe/actors/internal/request"
	"troupe/actors/internal/scheduler"
	"troupe/actors/internal/shared"
	"troupe/actors/internal/supervisor"
	"troupe/actors/internal/transfer"
	"troupe/messages"
	"troupe/tracing"
)

// The supervision tree. Requests and child processes stand apart from the
// engine, so no restart of it touches them:
//
//	supervisor ── scheduler ─┬─ block groups
//	                         └─ transfers
//	requests, workers, keepers

// Tables returns the transitions of every kind of actor.
func Tables() []tracing.Table {
	return []tracing.Table{
		request.Table.Table, scheduler.Table.Table, blockgroup.Transitions.Table, transfer.Table.Table,
		child.WorkerTable.Table, child.KeeperTable.Table, supervisor.Table.Table,
	}
}

func made(m machine.Machine) func(actor.Context) machine.Machine {
	return func(actor.Context) machine.Machine { return m }
}

func (e *Engine) observe(describe func(*messages.EngineState)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	describe(&e.state)
}

func (e *Engine) spawnSupervisor() {
	c := &e.config
	e.stage.Spawn(nil, mail.Supervisor, host.Role{
		Make: made(supervisor.New(supervisor.Config{Setup: c.Setup, PageBytes: c.Layout.PageBytes, MaxRestarts: c.MaxRestarts})),
		Do: func(ctx actor.Context, effect mail.Message) {
			switch effect := effect.(type) {
			case mail.StartScheduler:
				e.spawnScheduler(ctx, effect)
			case mail.StopScheduler:
				e.stage.Stop(mail.Scheduler(effect.Epoch))
			case mail.Status:
				e.publish(effect)
			case mail.Reloading:
				e.watchdog.worked(time.Now())
			case mail.Loading:
				if c.Progress != nil {
					c.Progress(effect.DoneBytes, effect.TotalBytes)
				}
			}
		},
	})
}

func (e *Engine) spawnScheduler(parent actor.Context, start mail.StartScheduler) {
	c := &e.config
	kv := cache.New(start.Epoch, cache.Config{
		Layout: c.Layout, Ranks: c.Setup.Ranks(), Pages: start.Pages, PrefixCaching: c.PrefixCaching,
		MaxStepTokens: c.Setup.MaxStepTokens, MaxStepRows: c.Setup.MaxStepRows, DraftTokens: c.Setup.DraftTokens,
	})
	m := scheduler.New(start.Epoch, scheduler.Config{StallTokens: c.StallTokens, DraftBudgetTokens: c.DraftBudgetTokens}, kv)
	e.stage.Spawn(parent, mail.Scheduler(start.Epoch), host.Role{
		Inline: true,
		Make:   made(m),
		Observe: func() {
			// A halted scheduler may linger beside the next epoch's.
			if m.State != tracing.Halted {
				e.observe(m.Describe)
			}
		},
		Do: func(ctx actor.Context, effect mail.Message) {
			switch effect := effect.(type) {
			case mail.StartTransfer:
				role := host.Role{Make: made(transfer.New(effect.Copy, c.Setup.Ranks()))}
				e.stage.Spawn(ctx, mail.Transfer(start.Epoch, effect.Copy.ID), role)
			case mail.Acknowledge:
				effect.Done()
			}
		},
	})
}

func (e *Engine) spawnRequest(s *stream, r messages.Request, prompt *shared.Prompt, poison messages.FaultTarget) {
	m := request.New(request.Config{
		Number: s.number, Request: r, Prompt: prompt, CreditTokens: creditTokens, PrefixCaching: e.config.PrefixCaching, Poison: poison,
	})
	var last watched
	e.stage.Spawn(nil, mail.Request(s.number), host.Role{
		Make: made(m),
		Observe: func() {
			e.watchdog.follow(&last, watched{wantsStep: m.WantsStep(), steps: m.Steps()}, time.Now())
			s.mu.Lock()
			defer s.mu.Unlock()
			s.state = m.State()
			s.suspect = m.Suspect()
		},
		Do: func(_ actor.Context, effect mail.Message) {
			switch effect := effect.(type) {
			case mail.Deliver:
				s.deliver(effect.Output)
				if effect.Output.Ending != nil {
					e.wake()
				}
			case mail.Retire:
				e.update(func() {
					delete(e.requests, s.number)
					e.queue.release(s.place, s.outputTokens)
				})
			}
		},
	})
}

func (e *Engine) spawnKeeper(rank int) {
	m := child.NewKeeper(rank, e.config.WorkerTimeout)
	hooks := process.Hooks{
		Keep:   func(files []*os.File) { e.exports.Set(rank, files) },
		Reaped: func() { e.exports.Set(rank, nil) },
		Warn:   func(warning string) { e.config.Logger.Warn(warning, "rank", rank) },
	}
	hostTier := func(uint64) (process.Loan, error) { return e.exports.ForKeeper(rank) }
	e.stage.Spawn(nil, mail.Keeper(rank), host.Role{
		Make:    made(m),
		Observe: func() { e.observe(func(s *messages.EngineState) { s.Keepers[rank] = m.Describe() }) },
		Do:      e.drive(mail.Keeper(rank), e.config.KeeperCommand, hostTier, hooks),
	})
}

func (e *Engine) spawnWorker(rank int) {
	m := child.NewWorker(rank, e.config.WorkerTimeout)
	e.stage.Spawn(nil, mail.Worker(rank), host.Role{
		Inline:  true,
		Make:    made(m),
		Observe: func() { e.observe(func(s *messages.EngineState) { s.Workers[rank] = m.Describe() }) },
		Do:      e.drive(mail.Worker(rank), e.config.WorkerCommand, e.exports.ForWorker, process.Hooks{Keep: process.Close, Reaped: func() {}}),
	})
}

// drive carries out a worker's or keeper's effects on its process.
func (e *Engine) drive(
	address mail.Address, command []string, files func(generation uint64) (process.Loan, error), hooks process.Hooks,
) func(actor.Context, mail.Message) {
	hooks.Report = func(message mail.Message) { e.stage.Send(address, message) }
	var p *process.Process
	return func(_ actor.Context, effect mail.Message) {
		switch effect := effect.(type) {
		case mail.Launch:
			// The machine waits for Exited, however the launch fails.
			p = nil
			err := errors.New("its launch panicked")
			defer func() {
				if err != nil {
					hooks.Report(mail.Exited{Status: err.Error()})
				}
			}()
			borrow := func() (process.Loan, error) { return files(effect.Generation) }
			p, err = e.launcher.Start(command, effect.First, borrow, hooks)
		case mail.Write:
			if p != nil {
				p.Write(e.withInjectedFault(effect.Frame))
			}
		case mail.Kill:
			if p != nil {
				p.Kill()
			}
		}
	}
}
