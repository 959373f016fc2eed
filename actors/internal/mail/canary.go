package mail

// The messages that decide whether a request or the engine is at fault. A request
// sends Accused, the supervisor has the scheduler run a full canary, and the
// request gets Convicted if that passes or Acquitted if it does not.
type (
	// Accused tells the supervisor that a request has failed alone, with no cache
	// reads. The request has left the scheduler, and waits for the answer.
	Accused struct {
		letter
		// Request is the request's number.
		Request uint64
	}
	// RunCanary has the scheduler make its next step a full canary.
	RunCanary struct{ letter }
	// CanaryPassed tells the supervisor that every rank has finished that step.
	CanaryPassed struct{ letter }
	// Convicted tells an accused request that the engine works, so it must fail.
	Convicted struct{ letter }
	// Acquitted tells an accused request that the engine failed without it. A Begin
	// follows.
	Acquitted struct{ letter }
)

// Resumed tells the supervisor that a scheduler has taken up its work with a
// generation of workers, each of which has passed its short canary.
type Resumed struct {
	letter
	// Epoch is the sender's.
	Epoch uint64
	// Generation is that of the workers.
	Generation uint64
}
