package actors

import (
	"sync"
	"time"
)

// stallTimeouts is for how many worker timeouts an engine may have work and do
// none before it is unhealthy. That is longer than it takes to notice a hung step
// of 8,192 tokens and then a hung start.
const stallTimeouts = 15

// watchdog notices an engine that has work and does none. It stands outside the
// actors, so that it also sees one of them hang. It is safe for concurrent use.
type watchdog struct {
	// limit is how long the engine may do nothing.
	limit time.Duration

	// mu guards the fields below.
	mu sync.Mutex
	// waiting counts the requests that want a step.
	waiting int
	// since is when work was last done, or when the first of those began to wait.
	since time.Time
}

// wait counts a request that has begun to want a step.
func (w *watchdog) wait(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == 0 {
		w.since = now
	}
	w.waiting++
}

// leave counts a request that has ended, or that waits for its client instead.
func (w *watchdog) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting--
}

// worked notes that a step has ended, or that more weights have been loaded.
func (w *watchdog) worked(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = now
}

func (w *watchdog) stalled(now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiting > 0 && now.Sub(w.since) > w.limit
}

// watched is what the watchdog last saw of one request.
type watched struct {
	// wantsStep is set while the request waits for the engine.
	wantsStep bool
	// steps counts the steps that have computed some of it.
	steps int
}

// follow takes a request's condition after one of its transitions.
func (w *watchdog) follow(before *watched, after watched, now time.Time) {
	if after.steps > before.steps {
		w.worked(now)
	}
	switch {
	case after.wantsStep && !before.wantsStep:
		w.wait(now)
	case before.wantsStep && !after.wantsStep:
		w.leave()
	}
	*before = after
}
