// Package contain keeps a bug in the metrics, the traces or the KV events from
// ending the process, and every stream with it.
package contain

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
)

// Guard runs the work of one part. It is safe for concurrent use.
type Guard struct {
	// part names what is lost after a panic, such as "KV events".
	part string
	// logger takes the first panic.
	logger *slog.Logger
	// panics counts the panics. Only the first is logged, since a bug tends to repeat.
	panics atomic.Int64
}

// New returns a Guard for the named part.
func New(part string, logger *slog.Logger) *Guard { return &Guard{part: part, logger: logger} }

// Run calls work, and reports false if it panicked.
func (g *Guard) Run(work func()) (ok bool) {
	defer func() {
		if reason := recover(); reason != nil && g.panics.Add(1) == 1 {
			g.logger.Error("Some "+g.part+" were lost to a bug in troupe; requests are not affected. Please report it",
				"cause", fmt.Sprint(reason), "stack", string(debug.Stack()))
		}
	}()
	work()
	return true
}
