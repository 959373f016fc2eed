package blackbox

import (
	"sync"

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
		w.box.openIncident(w, record, detail)
	case *tracing.Recovered:
		w.box.closeIncidents(w.engine, record.Time, detail.GaveUp)
	case *tracing.Joined:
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
