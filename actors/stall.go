package actors

import (
	"context"
	"fmt"
	"time"
)

// stallStage is how far one of several engines has got in a stall.
type stallStage uint8

const (
	// noRemedyYet is an engine that works, or that stalls with no other to take its requests.
	noRemedyYet stallStage = iota
	// leaving has given up, so its requests should have left by the next check.
	leaving
	// stuck still has them. Their actors hang, and only a restart of the server ends that.
	stuck
)

// watchForStalls checks each engine once in every worker timeout.
func (e *Engine) watchForStalls(ctx context.Context) {
	ticker := time.NewTicker(e.config.WorkerTimeout)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, m := range e.members {
			e.checkStall(m)
		}
	}
}

// checkStall has a stalled engine give up if another can take its requests. The server
// would otherwise stay healthy, and they would wait for ever.
func (e *Engine) checkStall(m *member) {
	if e.advanceStall(m) {
		m.giveUp(fmt.Sprintf("gave up because it had work and did none for %s", m.watchdog.limit))
	}
}

// advanceStall takes an engine to its next stage, and reports whether it must give up now.
func (e *Engine) advanceStall(m *member) (givesUp bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	stage := &e.stallStages[m.number]
	switch {
	case !m.watchdog.stalled(time.Now()):
		*stage = noRemedyYet
	case *stage == stuck:
	case *stage == leaving:
		*stage = stuck
		m.logger.Error("Requests cannot leave an engine that gave up, which is a bug in troupe; /health fails until the server is restarted")
	case e.statuses[m.number].Cause != "":
		*stage = leaving
	case e.stalls(m) && e.anyWorks(takesWork):
		*stage = leaving
		return true
	}
	return false
}
