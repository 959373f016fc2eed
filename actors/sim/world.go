package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"troupe/actors/internal/catalog"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/tape"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/check"
)

// world is one run. It stands in for package actors: it is the [tree.Front], the
// [tree.Launcher] and the [tree.Runtime] of the real actors.
type world struct {
	seed    uint64
	dice    dice
	setting setting
	clock   clock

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

	report *Report
	// failure is the first thing that went wrong, or nil.
	failure *Failure
	// segmentUnits is the size of the tape's segments, or 0 for a server's.
	segmentUnits int
	// recorded has the crashes of the scheduler and the cache.
	recorded []Crash

	audit audit

	workload
	faults
}

func newWorld(seed uint64, requests int) *world {
	w := &world{seed: seed, dice: dice{rand.New(rand.NewPCG(seed, 0))}, report: NewReport(), mailboxes: map[mail.Address]*mailbox{}}
	w.setting = drawSetting(w.dice)
	w.workload = workload{left: requests, calmAt: requests / 5, clients: map[uint64]*client{}}
	w.audit = newAudit()
	w.checker = check.New()
	w.occasions = map[occasion]int{}
	w.crashes = map[occasion]int{}
	w.recorder = tracing.NewRecorder(w, w.time, w)
	return w
}

func (w *world) time() time.Time { return time.Unix(0, int64(w.clock.now)).UTC() }

func (w *world) start() {
	s := &w.setting
	for number := range s.Ranks {
		w.ranks = append(w.ranks, newRank(w, number))
	}
	w.state.Keepers = make([]messages.ChildState, s.Ranks)
	w.state.Workers = make([]messages.ChildState, s.Ranks)
	blocks := catalog.New()
	w.recorder.Keep(blocks)
	taped := tape.New(blocks, cmp.Or(w.segmentUnits, tape.SegmentUnits), w.time)
	w.recorder.Add(taped)
	w.tree = tree.New(tree.Config{
		Setup: messages.Setup{
			DeviceIDs: make([]int, s.Ranks), MaxStepTokens: s.MaxStepTokens, MaxStepRows: s.MaxStepRows, DraftTokens: s.DraftTokens,
		},
		Overlap: s.Overlap, Layout: s.Layout, PrefixCaching: s.PrefixCaching, StallTokens: s.StallTokens, DraftBudgetTokens: s.DraftBudgetTokens,
		WorkerTimeout: workerTimeout, MaxRestarts: maxRestarts, CreditTokens: s.CreditTokens, ProgressTokens: s.ProgressTokens,
		Recorder: w.recorder, Catalog: blocks, Tape: taped, Runtime: w, Launcher: w, Front: w, Probe: w.newProbe,
	})
	w.tree.Start()
	w.troubleStart()
}

// Describe implements [tree.Front].
func (w *world) Describe(describe func(*messages.EngineState)) { describe(&w.state) }

// Publish implements [tree.Front].
func (w *world) Publish(status mail.Status) {
	before := w.status.State
	w.status = status
	w.statusChanged(before)
}

// Loading implements [tree.Front].
func (*world) Loading(mail.Loading) {}

// Reloading implements [tree.Front].
func (*world) Reloading() {}

// Repeated implements [tree.Front].
func (w *world) Repeated(_ mail.Address, failure mail.Failure) { w.requireInjected(&failure) }

// Abandon implements [tree.Front].
func (w *world) Abandon(address mail.Address, failure mail.Failure) {
	w.fail(fmt.Sprintf("the %s cannot handle its crash: %s\n%s", address.Actor, failure.Cause, failure.Stack), failure.Violation)
}

// Launch implements [tree.Launcher].
func (w *world) Launch(address mail.Address, launch mail.Launch, report func(mail.Message)) (tree.Process, error) {
	p := &w.ranks[address.ID].worker
	if address.Actor == tracing.Keeper {
		p = &w.ranks[address.ID].keeper
	}
	p.launch(launch.First, report)
	return p, nil
}
