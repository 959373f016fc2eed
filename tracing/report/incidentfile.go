package report

import (
	"context"
	"io"
	"time"
)

// IncidentFiles is the state folder, as the debug routes see it.
type IncidentFiles interface {
	// List returns the files, newest first. It may give up, with nil, once ctx has ended.
	List(ctx context.Context) []IncidentFile
	// Open returns a file that List has named.
	Open(name string) (io.ReadCloser, error)
}

// IncidentFile sums up one file of the state folder.
type IncidentFile struct {
	// Name is its name in the folder.
	Name string `json:"name"`
	// Bytes is its size.
	Bytes int64 `json:"bytes"`
	// Time is when the incident began.
	Time time.Time `json:"time"`
	// Scope is as in [Incident], or "front" if the server itself died.
	Scope string `json:"scope"`
	// Engine is the data-parallel rank of the one that had it. It is nil if the file names none.
	Engine *int `json:"engine,omitempty"`
	// Cause says what failed.
	Cause string `json:"cause"`
	// Outcome is how the incident stood when the file was written. It may be empty.
	Outcome Outcome `json:"outcome"`
	// ThisRun is false for a file from before the restart, or of another server.
	ThisRun bool `json:"this_run"`
	// ID is the incident's in the run that had it.
	ID uint64 `json:"id"`
}

// Replay is what the machines did with the recording of an incident.
type Replay struct {
	// MidEpoch is set if the recording begins at a moment at which no epoch did, so
	// that the replay cannot be exact.
	MidEpoch bool
	// Blocks were cached when it began.
	Blocks int
	// Requests counts the submissions in it.
	Requests int
	// Span is the time that it covers.
	Span time.Duration
	// Steps counts its steps.
	Steps int
	// StepsAsRecorded counts those for which the first try had one with as many rows and tokens.
	StepsAsRecorded int
	// Tries counts the times that it was played. From mid-epoch it is played again, with some
	// steps early or late, until there is a fault or a limit is reached.
	Tries int
	// Fault is what ended the recording's last epoch, or nil.
	Fault *Fault
}

// Fault is a panic or a violation in a replay.
type Fault struct {
	// Cause is as in [Incident].
	Cause string
	// Stack is set after a panic.
	Stack string
	// History has the transitions that led up to it, oldest first.
	History []string
}
