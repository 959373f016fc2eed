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
		// Request is the request's number.
		Request uint64
		// Moved is set if it comes from an engine that is out.
		Moved bool
	}
	// Gone says that a request needs no more messages.
	Gone struct {
		letter
		// Request is the request's number.
		Request uint64
	}
	// Progressed says that a request has got further than ever before, so
	// restarts are getting somewhere.
	Progressed struct{ letter }
	// ChildSaid passes on a Progress, KeeperReady, HostReady or WorkerReady.
	ChildSaid struct {
		letter
		// Child is the worker or keeper.
		Child Address
		// Frame is as on the wire.
		Frame messages.Frame
	}
	// ChildFailed reports a fault. But for a keeper's news of a device fault, the
	// process is being killed and Reaped follows.
	ChildFailed struct {
		letter
		// Child is the worker or keeper.
		Child Address
		// Failure says what went wrong.
		Failure Failure
		// Damage says what memory the fault has spoiled.
		Damage messages.Damage
		// Alive is set if the child goes on.
		Alive bool
		// Permanent is set if a new child would fail in the same way.
		Permanent bool
	}
	// Reaped says that a child's process is gone.
	Reaped struct {
		letter
		// Child is the worker or keeper.
		Child Address
	}
	// Stuck says that a killed child has not exited, so its memory is not free.
	Stuck struct {
		letter
		// Child is the worker or keeper.
		Child Address
		// PID is the process's id.
		PID int
		// Waited is the time since it was killed.
		Waited time.Duration
	}
	// Quiet answers Quiesce.
	Quiet struct {
		letter
		// Child is the worker or keeper.
		Child Address
		// Epoch is the one of which the child has no work left.
		Epoch uint64
	}
	// Halted is a scheduler's last message. Failure is nil after a Halt.
	Halted struct {
		letter
		// Epoch is the sender's.
		Epoch uint64
		// Failure says why the scheduler crashed, or is nil.
		Failure *Failure
		// Suspects may have caused the failure.
		Suspects []uint64
	}
	// CacheReady says that a new cache has adopted its blocks.
	CacheReady struct {
		letter
		// Epoch is the sender's.
		Epoch uint64
		// Parked has the requests for which it holds some, in rising order.
		Parked []uint64
	}
	// CacheHalted answers Halt, or reports a crash.
	CacheHalted struct {
		letter
		// Epoch is the sender's.
		Epoch uint64
		// Failure says why the cache crashed, or is nil.
		Failure *Failure
	}
	// ResetCache makes every block of both tiers unfindable.
	ResetCache struct {
		letter
		// Done tells whoever asked that the cache has been reset.
		Done func()
	}
	// BackoffOver lets a restart go on.
	BackoffOver struct {
		letter
		// Incident is the incident's number.
		Incident uint64
	}
	// Overdue says that a recovery is long, if it is still going on.
	Overdue struct {
		letter
		// Incident is the number of the recovery's first.
		Incident uint64
	}
	// GiveUp reports a fault that the supervisor cannot see, and that no restart would mend.
	GiveUp struct {
		letter
		// Cause continues "the engine".
		Cause string
	}
	// Retry lets an engine that has given up start again.
	Retry struct{ letter }
	// Shutdown stops the engine.
	Shutdown struct{ letter }
)

// Effects of the supervisor.
type (
	// StartCache makes an epoch's cache and block groups.
	StartCache struct {
		letter
		// Epoch is the one that begins.
		Epoch uint64
		// Pages is the size of each tier.
		Pages [messages.Tiers]int
		// ResidentHostPages is the most that has ever been pinned on every rank.
		ResidentHostPages int
	}
	// StopCache ends them, and their transfers.
	StopCache struct {
		letter
		// Epoch is the one that ends.
		Epoch uint64
	}
	// StartScheduler makes an epoch's scheduler, and lends it the cache.
	StartScheduler struct {
		letter
		// Epoch is the cache's.
		Epoch uint64
	}
	// StopScheduler ends it.
	StopScheduler struct {
		letter
		// Epoch is the one that ends.
		Epoch uint64
	}
	// Loading reports the first load's progress, summed over ranks.
	Loading struct {
		letter
		// DoneBytes counts the weights that have been loaded.
		DoneBytes int64
		// TotalBytes counts them all.
		TotalBytes int64
	}
	// Reloading says that a keeper has loaded more weights in a recovery.
	Reloading struct{ letter }
	// Status publishes the supervisor's state whenever it changes.
	Status struct {
		letter
		// State is the supervisor's.
		State tracing.State
		// Epoch is the latest.
		Epoch uint64
		// Generation is that of the workers.
		Generation uint64
		// Pages is the size of each tier.
		Pages [messages.Tiers]int
		// Device names the hardware.
		Device string
		// Model is as in [Begin]. It is zero until the first cache starts.
		Model messages.Hash
		// LongRecovery is set while requests would be better off on another engine.
		LongRecovery bool
		// Cause is set once the engine has given up, and until a retry has brought it back.
		Cause string
	}
)
