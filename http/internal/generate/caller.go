package generate

import (
	"context"
	"time"

	"troupe/http/internal/budget"
	"troupe/messages"
)

// KeepAliveEvery is how often a run calls [Caller.KeepAlive].
const KeepAliveEvery = 4 * time.Second

// Caller is whoever asks for one reply. Its body is whatever it read the request from.
// While it has that, it may have a turn of the budget, in which prompts are made.
type Caller interface {
	// Origin returns the request's lifetime and trace.
	Origin() Origin
	// BodyErr returns the first mistake that reading the body found, or nil.
	BodyErr() error
	// Working returns the context for work on the caller's own goroutine.
	Working() context.Context
	// Reserve waits until the turn has workBytes beside the body and liveBytes.
	Reserve(liveBytes, workBytes int) error
	// ReleaseBody forgets the body and ends the turn. It may be called again.
	ReleaseBody()
	// Started is told of the run, once the engine has taken it.
	Started(*Run)
	// KeepAlive lets a caller that is waiting for tokens show that it is alive.
	KeepAlive() error
}

// Origin says where a request comes from.
type Origin struct {
	// Context has the request's account in the budget. Its end cancels every choice.
	Context context.Context
	// Arrived is when the request came in.
	Arrived time.Time
	// Route is the pattern that its path matched.
	Route string
	// Trace is the trace that the request's spans belong to.
	Trace messages.TraceContext
	// Engine is the data-parallel rank that the client asked for, or nil.
	Engine *int
}

// keep counts bytes as held until the request ends.
func keep(ctx context.Context, bytes int) error {
	_, err := budget.Admit(ctx, bytes)
	return err
}
