package sim

import (
	"cmp"
	"fmt"
	"time"

	"troupe/actors/internal/catalog"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/tape"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/check"
)

// engine is one of a run's. It is the [tree.Front], the [tree.Launcher] and the
// [tree.Runtime] of its real actors.
type engine struct {
	*world
	// index is its data-parallel rank.
	index int
	// expendable is set for all engines but one. These may give up, and must come back.
	expendable bool

	checker  *check.Checker
	recorder *tracing.Recorder
	tree     *tree.Tree
	// mailboxes has each live actor's.
	mailboxes map[mail.Address]*mailbox
	// status is the supervisor's last report.
	status mail.Status
	// state is what the other actors last showed.
	state messages.EngineState
	ranks []*rank

	// servedAt is when a request last got a token or an ending from it.
	servedAt time.Duration
	// sentBeforeLoss is how many requests came before its latest step that was lost.
	sentBeforeLoss uint64

	audit audit
	engineFaults
}

func newEngine(w *world, index int, expendable bool) *engine {
	e := &engine{world: w, index: index, expendable: expendable, mailboxes: map[mail.Address]*mailbox{}, checker: check.New(), audit: newAudit()}
	e.recorder = tracing.NewRecorder(e, e.time, e)
	s := &e.setting
	for number := range s.Ranks {
		e.ranks = append(e.ranks, newRank(e, number))
	}
	e.state.Keepers = make([]messages.ChildState, s.Ranks)
	e.state.Workers = make([]messages.ChildState, s.Ranks)
	blocks := catalog.New()
	e.recorder.Keep(blocks)
	taped := tape.New(blocks, cmp.Or(e.segmentUnits, tape.SegmentUnits), e.time)
	e.recorder.Add(taped)
	restarts := maxRestarts
	if expendable {
		restarts = s.FragileRestarts
	}
	e.tree = tree.New(tree.Config{
		Setup: messages.Setup{
			DeviceIDs: make([]int, s.Ranks), AllDeviceIDs: make([]int, s.Ranks*s.Engines),
			MaxStepTokens: s.MaxStepTokens, MaxStepRows: s.MaxStepRows, DraftTokens: s.DraftTokens,
		},
		Overlap: s.Overlap, LongStepTokens: s.LongStepTokens,
		Layout: s.Layout, PrefixCaching: s.PrefixCaching, StallTokens: s.StallTokens, DraftBudgetTokens: s.DraftBudgetTokens,
		WorkerTimeout: workerTimeout, MaxRestarts: restarts, LongRecovery: s.LongRecovery,
		CreditTokens: s.CreditTokens, ProgressTokens: s.ProgressTokens,
		Recorder: e.recorder, Catalog: blocks, Tape: taped, Runtime: e, Launcher: e, Front: e, Probe: e.newProbe,
	})
	return e
}

func (e *engine) mayGiveUp() bool { return e.doomed || e.expendable }

// Describe implements [tree.Front].
func (e *engine) Describe(describe func(*messages.EngineState)) { describe(&e.state) }

// Publish implements [tree.Front].
func (e *engine) Publish(status mail.Status) {
	before := e.status
	e.status = status
	e.fleet.Publish(e.index, status)
	e.statusChanged(before)
}

// Loading implements [tree.Front].
func (*engine) Loading(mail.Loading) {}

// Reloading implements [tree.Front].
func (*engine) Reloading() {}

// Repeated implements [tree.Front].
func (e *engine) Repeated(_ mail.Address, failure mail.Failure) { e.requireInjected(&failure) }

// Abandon implements [tree.Front].
func (e *engine) Abandon(address mail.Address, failure mail.Failure) {
	e.fail(fmt.Sprintf("the %s cannot handle its crash: %s\n%s", address.Actor, failure.Cause, failure.Stack), failure.Violation)
}

// Launch implements [tree.Launcher].
func (e *engine) Launch(address mail.Address, launch mail.Launch, report func(mail.Message)) (tree.Process, error) {
	p := &e.ranks[address.ID].worker
	if address.Actor == tracing.Keeper {
		p = &e.ranks[address.ID].keeper
	}
	p.launch(launch.First, report)
	return p, nil
}
