package mail

import "troupe/messages"

// Messages to a worker or keeper.
type (
	// Start launches a process and sends it First.
	Start struct {
		letter
		// Generation numbers the process. The workers of one restart share it.
		Generation uint64
		// First is the process's first frame.
		First messages.Frame
	}
	// Forward passes a Step, Masks, Copy or Pin on to the process.
	Forward struct {
		letter
		// Frame is as on the wire.
		Frame messages.Frame
	}
	// Stop kills the process. Reaped follows.
	Stop struct{ letter }
	// Quiesce drops all further work of Epoch, and asks for Quiet once the
	// process has none left.
	Quiesce struct {
		letter
		// Epoch is the one that is ending.
		Epoch uint64
	}
	// Launched, Received and Exited come from the process, in that order.
	Launched struct {
		letter
		// PID is the process's id.
		PID int
	}
	// Received is a frame from the process.
	Received struct {
		letter
		// Frame is as on the wire.
		Frame messages.Frame
	}
	// Exited says that the process has been reaped.
	Exited struct {
		letter
		// Status says how it ended.
		Status string
		// Output is the last that it printed.
		Output string
	}
	// Tick is a child's clock.
	Tick struct {
		letter
		// Generation is that of the process for which the clock runs.
		Generation uint64
	}
)

// Effects of a worker or keeper on its process.
type (
	// Launch starts it.
	Launch struct {
		letter
		// Generation is as in [Start].
		Generation uint64
		// First is the process's first frame.
		First messages.Frame
	}
	// Write sends it a frame without waiting.
	Write struct {
		letter
		// Frame is as on the wire.
		Frame messages.Frame
	}
	// Kill sends it SIGKILL.
	Kill struct{ letter }
)
