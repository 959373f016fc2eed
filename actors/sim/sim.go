// Package sim runs the engine's real machines and its real checker against
// simulated time, clients, workers and keepers.
//
// One seed draws the configuration, the workload, every delay and every fault,
// and replays exactly. Each KV slot carries a tag for what was written there, which
// exposes wrong reads and wrongly kept blocks that the checker would pass. A run
// checks safety throughout, and that everything finishes once its faults stop.
package sim

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"troupe/actors/internal/mail"
	"troupe/tracing"
)

// Report sums up one or more runs.
type Report struct {
	// Counts says how often each notable thing happened.
	Counts map[string]int
	// Transitions has the rows of the transition tables that were recorded.
	Transitions map[tracing.Actor]map[tracing.Transition]int
	// Crashes counts the panics of each kind of actor on each kind of message that it
	// has handled. The count is 0 if it never crashed on one.
	Crashes map[string]int
	// Digest covers all of every record, in order: equal digests are equal runs.
	Digest uint64
}

// The keys of Report.Counts that are not faults.
const (
	Requests           = "requests"
	Steps              = "steps"
	DeviceHits         = "device hits"
	HostHits           = "host hits"
	SplitHits          = "split-tier hits"
	Preemptions        = "preemptions"
	CancelledTransfers = "cancelled transfers"
	AcceptedDrafts     = "accepted drafts"
	SingledOut         = "requests singled out"
	// RequestsAmidCrashes were sent while faults were on, panics in the actors included.
	RequestsAmidCrashes = "requests sent amid crashes"
	// CanariesLost counts the full canaries that did not pass.
	CanariesLost = "canaries lost"
	// FirstMessageCrashes counts the panics on an actor's Born or Start.
	FirstMessageCrashes = "crashes on a first message"
	// GaveUp counts the times that an engine did.
	GaveUp = "engines that gave up"
	// Moves counts the requests that went on elsewhere with some output.
	Moves = "streams moved to another engine"
	// CameBack counts the engines that had given up, and then took work again.
	CameBack = "engines that came back"
	// PriorityPreemptions and TurnPreemptions made room for a waiting request: one
	// of higher priority, or one whose reply had fewer choices running.
	PriorityPreemptions = "preemptions for priority"
	TurnPreemptions     = "preemptions for another reply"
	// ShortPrompts finished in a step that cut an older prompt short.
	ShortPrompts = "short prompts beside a long one"
	// AdoptedBlocks were kept through a restart, and had their tags compared.
	AdoptedBlocks = "adopted blocks"
	// InlineRuns handled a message in the middle of its sender's effects.
	InlineRuns = "actors run by their sender"
	// ChainedDrafts are rows with drafts that were sent while a row with drafts was in flight.
	ChainedDrafts = "drafts chained to drafts"
	// SharedStarts took their prompt from the slot of another choice.
	SharedStarts = "starts from another choice"
)

// NewReport returns an empty report.
func NewReport() *Report {
	return &Report{Counts: map[string]int{}, Crashes: map[string]int{}, Transitions: map[tracing.Actor]map[tracing.Transition]int{}}
}

func (r *Report) count(actor tracing.Actor, row tracing.Transition, times int) {
	if r.Transitions[actor] == nil {
		r.Transitions[actor] = map[tracing.Transition]int{}
	}
	r.Transitions[actor][row] += times
}

// Add folds other into r.
func (r *Report) Add(other *Report) {
	for name, count := range other.Counts {
		r.Counts[name] += count
	}
	for name, count := range other.Crashes {
		r.Crashes[name] += count
	}
	for actor, rows := range other.Transitions {
		for row, times := range rows {
			r.count(actor, row, times)
		}
	}
	r.Digest += other.Digest
}

func (r *Report) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.Counts)) {
		fmt.Fprintf(&text, "%12d  %s\n", r.Counts[name], name)
	}
	spared := r.spared()
	fmt.Fprintf(&text, "actors crashed on %d of the %d kinds of message that they handled\n", len(r.Crashes)-len(spared), len(r.Crashes))
	if len(spared) > 0 {
		fmt.Fprintf(&text, "no crash of: %s\n", strings.Join(spared, ", "))
	}
	fmt.Fprintf(&text, "digest %016x\n", r.Digest)
	return text.String()
}

// spared returns the keys of [Report.Crashes] that never had one.
func (r *Report) spared() []string {
	names := slices.Sorted(maps.Keys(r.Crashes))
	return slices.DeleteFunc(names, func(name string) bool { return r.Crashes[name] > 0 })
}

// Failure is what a run found.
type Failure struct {
	Seed    uint64
	Problem string
	// Invariant is the number that the checker named, or 0.
	Invariant int
	// Setting is the drawn configuration, and History the transitions that led up.
	Setting string
	History []string
}

func (f *Failure) Error() string {
	return fmt.Sprintf("seed %d failed: %s\nsetting: %s\nhistory:\n  %s", f.Seed, f.Problem, f.Setting, strings.Join(f.History, "\n  "))
}

// patience is how much simulated time may pass with no token and no ending. It
// allows for maxRestarts starts that hang.
const patience = 15 * time.Minute

// Run simulates one seed with a number of requests. Its error is a *Failure.
func Run(seed uint64, requests int) (*Report, error) {
	w := newWorld(seed, requests)
	w.run()
	for handled, crashes := range w.crashes {
		w.report.Crashes[handled.String()] = crashes
	}
	if w.failure != nil {
		return w.report, w.failure
	}
	return w.report, nil
}

func (w *world) run() {
	// A frame that no worker could run may panic the simulated one.
	defer func() {
		if reason := recover(); reason != nil {
			w.fail(fmt.Sprintf("panic: %v\n%s", reason, debug.Stack()), nil)
		}
	}()
	w.start()
	for w.failure == nil && !w.over() {
		if !w.clock.advance() || w.clock.now-w.progressAt > patience {
			w.fail(fmt.Sprintf("hang: %d requests make no progress and the engines are %+v", len(w.clients), w.fleet.Statuses()), nil)
		}
		if w.latest.recorder.Dropped() > 0 {
			// The recorder hides these, and one would leave the catalog or the audit blind.
			w.fail("panic: the catalog or the simulator missed a record", nil)
		}
	}
}

func (w *world) over() bool {
	return len(w.clients) == 0 && !slices.ContainsFunc(w.engines, func(e *engine) bool { return e.status.State != tracing.Stopped })
}

// historyLines is how much of the past a failure shows.
const historyLines = 30

func (w *world) fail(problem string, violation *tracing.Violation) {
	if w.failure != nil {
		return
	}
	w.failure = &Failure{Seed: w.seed, Problem: problem, Setting: fmt.Sprintf("%+v", w.setting)}
	history := w.latest.recorder.Recent(historyLines)
	if violation != nil {
		w.failure.Invariant = violation.Invariant
		if len(violation.History) > 0 {
			history = violation.History[max(0, len(violation.History)-historyLines):]
		}
	}
	for _, record := range history {
		w.failure.History = append(w.failure.History, record.String())
	}
}

// Observe counts what happened.
func (e *engine) Observe(record *tracing.Record) {
	r := e.report
	e.latest = e
	(*digest)(&r.Digest).addRecord(record)
	if record.Event != "" {
		r.count(record.Actor, tracing.Transition{From: record.From, Event: record.Event, To: record.To}, 1)
	}
	e.watchFairness(record)
	e.auditRecord(record)
	switch detail := record.Detail.(type) {
	case *tracing.Admitted:
		e.countHit(detail)
	case *tracing.Joined:
		if detail.OutputTokens > 0 {
			r.Counts[Moves]++
		}
	case *tracing.Routed:
		r.Counts["routed by "+string(detail.Reason)]++
	case *tracing.Advanced:
		r.Counts[AcceptedDrafts] += detail.Accepted
	case *tracing.Planned:
		r.Counts[Steps]++
		e.canaryInFlight = detail.Step.CanaryTokens > 0
	case *tracing.Stepped:
		if detail.Lost && e.canaryInFlight {
			r.Counts[CanariesLost]++
		}
		e.canaryInFlight = false
	case *tracing.Ended:
		e.checkVerdict(record.ID, detail)
	case *tracing.Incident:
		r.Counts["restarts of "+string(detail.Scope)+" scope"]++
		e.blame(record, detail)
		e.countRestart()
	}
	if record.Actor == tracing.Request && record.To == tracing.Preempted && record.Event != "" {
		r.Counts[Preemptions]++
	}
}

// countRestart fails a run that restarts without end, long before its patience ends.
func (e *engine) countRestart() {
	const mostRestarts = 40 * maxRestarts
	if e.expendable || e.status.Cause != "" {
		// It may be retried for ever.
		return
	}
	e.fruitlessRestarts++
	if e.fruitlessRestarts > mostRestarts {
		e.fail(fmt.Sprintf("hang: %d restarts brought no token and no ending", mostRestarts), nil)
	}
}

func (e *engine) countHit(hit *tracing.Admitted) {
	onDevice := false
	for _, tiers := range hit.Blocks {
		onDevice = onDevice || tiers[0] > 0
	}
	switch {
	case onDevice && hit.Transfer != 0:
		e.report.Counts[SplitHits]++
	case onDevice:
		e.report.Counts[DeviceHits]++
	case hit.Transfer != 0:
		e.report.Counts[HostHits]++
	}
}

func (e *engine) countMail(message mail.Message) {
	if _, ok := message.(mail.Cancel); ok {
		e.report.Counts[CancelledTransfers]++
	}
}

// mix is one step of a running hash.
func mix(state, value uint64) uint64 {
	state = (state ^ value) * 0x9e3779b97f4a7c15
	return state ^ state>>29
}
