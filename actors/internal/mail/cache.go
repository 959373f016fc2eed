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
		Transfer uint64
		Outcome  Outcome
		Elapsed  time.Duration
	}
	// HostGrew says that host pages [0, Pages) are pinned on every rank.
	HostGrew struct {
		cacheLetter
		Pages int
	}
	// ForgetAll makes every block unfindable.
	ForgetAll struct {
		cacheLetter
		// Distrust is the number of the supervisor's note of that.
		Distrust uint64
		Done     func()
	}
	// Unpark says that a request from the last epoch has ended.
	Unpark struct {
		cacheLetter
		Request uint64
	}
)

// Effects of the cache.
type (
	// StartTransfer makes a transfer's actor.
	StartTransfer struct {
		letter
		Copy *messages.Copy
	}
	// Acknowledge calls Done.
	Acknowledge struct {
		letter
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
		Rank   int
		Report *messages.CopyDone
	}
	// Cancel marks the result unwanted. The copy still runs to its end.
	Cancel struct{ letter }
)
