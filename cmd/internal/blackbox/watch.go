package blackbox

import (
	"sync"
	"time"

	"troupe/actors"
	"troupe/tracing"
)

// Engines is what a box needs of a server's engines.
type Engines interface {
	TakeRecordingOf(engine int, cause string) actors.Recording
}

// Monitor is what a box needs of the server's.
type Monitor interface {
	// Recorders returns that of each engine.
	Recorders() []*tracing.Recorder
	// LastIncident returns the id of an engine's latest, as the log and the debug routes have it.
	LastIncident(engine int) uint64
}

// watcher follows one engine. It has its own lock, so that engines share none for a token.
type watcher struct {
	// box keeps the incidents.
	box *Box
	// engine is the data-parallel rank.
	engine int
	// recorder has the engine's last transitions.
	recorder *tracing.Recorder

	// lastCause is that of the engine's latest restart. Like the next field, only
	// [watcher.Observe] uses it, which the recorder runs one at a time.
	lastCause string
	// gaveUpFor is the cause for which the engine is out, or empty once it has had a request again.
	gaveUpFor string

	// mu guards [watcher.live]. No other lock is taken under it.
	mu sync.Mutex
	// live follows the requests, for the stories and the notes.
	live liveRequests
}

// Watch follows the engines that have just been started with some flags.
func (b *Box) Watch(engines Engines, monitor Monitor, flags map[string]string) {
	var watchers []*watcher
	for engine, recorder := range monitor.Recorders() {
		live := liveRequests{byNumber: map[uint64]*note{}, rewrite: true}
		watchers = append(watchers, &watcher{box: b, engine: engine, recorder: recorder, live: live})
	}
	b.mu.Lock()
	b.engines = engines
	b.monitor = monitor
	b.watchers = watchers
	b.server.Flags = flags
	b.mu.Unlock()
	b.wakeNotes()
	for _, w := range watchers {
		w.recorder.Add(w)
	}
}

// watching returns nothing until [Box.Watch].
func (b *Box) watching() []*watcher {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.watchers
}

// Observe implements [tracing.Observer].
func (w *watcher) Observe(record *tracing.Record) {
	if record.Actor != tracing.Request && record.Actor != tracing.Supervisor || record.OnlyForChecker() {
		return
	}
	switch detail := record.Detail.(type) {
	case *tracing.Incident:
		w.openIncident(record, detail)
	case *tracing.Recovered:
		w.closeIncidents(record.Time, detail.GaveUp)
	case *tracing.Arrived:
		w.gaveUpFor = ""
	case *tracing.Joined:
		w.gaveUpFor = ""
		w.takeOver(record, detail)
	}
	if record.Actor != tracing.Request {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.live.observe(w.engine, record) {
		w.box.wakeNotes()
	}
}

// openIncident leaves out a retry that fails as the last did. Those go on for as long as a card
// is broken, and their files would push out the ones that tell how it began.
func (w *watcher) openIncident(record *tracing.Record, detail *tracing.Incident) {
	if detail.Scope != tracing.ScopeRequest {
		w.lastCause = detail.Cause
	}
	if w.gaveUpFor == "" || w.gaveUpFor != detail.Cause {
		w.box.openIncident(w, record, detail)
	}
}

func (w *watcher) closeIncidents(now time.Time, gaveUp bool) {
	w.gaveUpFor = ""
	if gaveUp {
		w.gaveUpFor = w.lastCause
	}
	w.box.closeIncidents(w.engine, now, gaveUp)
}

// takeOver moves a request's note here from the watcher of the engine that it left.
func (w *watcher) takeOver(record *tracing.Record, joined *tracing.Joined) {
	left := w.box.watching()[joined.From]
	var moved *note
	left.withLive(func(live *liveRequests) { moved = live.remove(joined.Was) })
	if moved == nil {
		return
	}
	moved.Number = record.ID
	moved.Engine = w.engine
	moved.State = record.To
	w.withLive(func(live *liveRequests) { live.add(moved) })
	w.box.wakeNotes()
}

func (w *watcher) withLive(use func(*liveRequests)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use(&w.live)
}
