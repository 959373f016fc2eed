package mail

import (
	"time"

	"troupe/messages"
)

// ForCache is mail for the cache. It goes to the scheduler, which is the only one
// to call the cache, and which passes it on unread.
type ForCache interface {
	Message
	forCache()
}

// cacheLetter makes the struct that embeds it a [ForCache].
type cacheLetter struct{ letter }

func (cacheLetter) forCache() {}

// Messages for the cache.
type (
	// TransferEnded says that no rank will touch a transfer's pages again.
	TransferEnded struct {
		cacheLetter
		// Transfer is the transfer's number.
		Transfer uint64
		// Outcome says how it ended.
		Outcome Outcome
		// Elapsed is the slowest rank's time.
		Elapsed time.Duration
	}
	// HostGrew says that host pages [0, Pages) are pinned on every rank.
	HostGrew struct {
		cacheLetter
		// Pages is the least that any rank has pinned.
		Pages int
	}
	// ForgetAll makes every block unfindable.
	ForgetAll struct {
		cacheLetter
		// Distrust is the number of the supervisor's note of that.
		Distrust uint64
		// Done tells whoever asked that the cache has been reset.
		Done func()
	}
	// Unpark says that a request from the last epoch has ended.
	Unpark struct {
		cacheLetter
		// Request is the request's number.
		Request uint64
	}
)

// Effects of the cache.
type (
	// StartTransfer makes a transfer's actor.
	StartTransfer struct {
		letter
		// Copy is the frame for the keepers.
		Copy *messages.Copy
		// Crash makes the actor panic as it begins (fault injection). A later message might find it gone.
		Crash bool
	}
	// Acknowledge calls Done.
	Acknowledge struct {
		letter
		// Done tells whoever asked that the cache has been reset.
		Done func()
	}
)

// Outcome is how a transfer ended.
type Outcome uint8

// The outcomes.
const (
	Committed Outcome = iota
	// Abandoned is a transfer that was cancelled or whose actor panicked.
	Abandoned
	// Broken is a transfer that some rank could not copy.
	Broken
)

// Messages to a transfer.
type (
	// CopyStarted says that a keeper has been given the copy.
	CopyStarted struct{ letter }
	// CopyDone is one rank's report.
	CopyDone struct {
		letter
		// Rank is the sender's.
		Rank int
		// Report is the frame that the process sent.
		Report *messages.CopyDone
	}
	// Cancel marks the result unwanted. The copy still runs to its end.
	Cancel struct{ letter }
)
