package mail

import (
	"time"

	"troupe/messages"
	"troupe/tracing"
)

// Messages to the supervisor.
type (
	// Join announces a request.
	Join struct {
		letter
		Request uint64
	}
	// Gone says that a request needs no more messages.
	Gone struct {
		letter
		Request uint64
	}
	// Progressed says that a request has got further than ever before, so
	// restarts are getting somewhere.
	Progressed struct{ letter }
	// ChildSaid passes on a Progress, KeeperReady, HostReady or WorkerReady.
	ChildSaid struct {
		letter
		Child Address
		Frame messages.Frame
	}
	// ChildFailed reports a fault. But for a keeper's news of a device fault, the
	// process is being killed and Reaped follows.
	ChildFailed struct {
		letter
		Child   Address
		Failure Failure
		Damage  messages.Damage
		// Alive is set if the child goes on.
		Alive bool
		// Permanent is set if a new child would fail in the same way.
		Permanent bool
	}
	// Reaped says that a child's process is gone.
	Reaped struct {
		letter
		Child Address
	}
	// Stuck says that a killed child has not exited, so its memory is not free.
	Stuck struct {
		letter
		Child  Address
		PID    int
		Waited time.Duration
	}
	// Quiet answers Quiesce.
	Quiet struct {
		letter
		Child Address
		Epoch uint64
	}
	// Halted is a scheduler's last message. Failure is nil after a Halt.
	Halted struct {
		letter
		Epoch   uint64
		Failure *Failure
		// Suspects may have caused the failure.
		Suspects []uint64
	}
	// CacheReady says that a new cache has adopted its blocks.
	CacheReady struct {
		letter
		Epoch uint64
		// Parked has the requests for which it holds some, in rising order.
		Parked []uint64
	}
	// CacheHalted answers Halt, or reports a crash.
	CacheHalted struct {
		letter
		Epoch   uint64
		Failure *Failure
	}
	// ResetCache makes every block of both tiers unfindable.
	ResetCache struct {
		letter
		Done func()
	}
	// BackoffOver lets a restart go on.
	BackoffOver struct {
		letter
		Incident uint64
	}
	// Shutdown stops the engine.
	Shutdown struct{ letter }
)

// Effects of the supervisor.
type (
	// StartCache makes an epoch's cache and block groups.
	StartCache struct {
		letter
		Epoch uint64
		// Pages is the size of each tier.
		Pages [messages.Tiers]int
		// ResidentHostPages is the most that has ever been pinned on every rank.
		ResidentHostPages int
	}
	// StopCache ends them, and their transfers.
	StopCache struct {
		letter
		Epoch uint64
	}
	// StartScheduler makes an epoch's scheduler, and lends it the cache.
	StartScheduler struct {
		letter
		Epoch uint64
	}
	// StopScheduler ends it.
	StopScheduler struct {
		letter
		Epoch uint64
	}
	// Loading reports the first load's progress, summed over ranks.
	Loading struct {
		letter
		DoneBytes, TotalBytes int64
	}
	// Reloading says that a keeper has loaded more weights in a recovery.
	Reloading struct{ letter }
	// Status publishes the supervisor's state whenever it changes.
	Status struct {
		letter
		State             tracing.State
		Epoch, Generation uint64
		Pages             [messages.Tiers]int
		Device            string
		// Cause is set once the engine has failed.
		Cause string
	}
)
