// Package incident is the format of an incident file, and what troupe replay makes of one.
//
// A file is gzip over lines of JSON: a header, a [Story], and after a crash of the
// scheduler or the cache a recording for [actors.Replay]. Every later release must print
// the story of a version 1 file, such as the one in testdata. So a field may be added,
// but never renamed or given another meaning. A recording has a version of its own, and
// is promised only to the release that made it.
//
// Whatever goes into a story must first pass this package's functions for it, which leave
// out all that a client may have sent.
package incident

import (
	"runtime"
	"runtime/debug"
	"time"

	"troupe/cmd/internal/version"
	"troupe/tracing"
	"troupe/tracing/report"
)

// ScopeFront is the scope of the server's own death.
const ScopeFront tracing.Scope = "front"

// Story is all of a file that is meant for people.
type Story struct {
	// ID counts the incidents of one run from 1. It is 0 for the server's own death.
	ID uint64 `json:"id"`
	// Time is when it began, or the last sign of life of a server that died.
	Time time.Time `json:"time"`
	// Scope is how far the failure reached.
	Scope tracing.Scope `json:"scope"`
	// Engine is the data-parallel rank of the one that had it. It is nil for the server's own
	// death, and in a file from before there were several.
	Engine *int `json:"engine,omitzero"`
	// Request is the one that failed, if that is the scope.
	Request uint64 `json:"request,omitzero"`
	// Cause says what failed.
	Cause string `json:"cause"`
	// Outcome is how a restart stood when the file was written.
	Outcome report.Outcome `json:"outcome,omitzero"`
	// RecoverySeconds is how long it had taken by then.
	RecoverySeconds float64 `json:"recovery_seconds,omitzero"`

	// Server is the run that had the incident.
	Server Server `json:"server"`
	// Requests were live in that engine, oldest first. A server that died lists those of all.
	Requests []Request `json:"requests"`
	// Stack is set after a panic.
	Stack string `json:"stack,omitzero"`
	// Output is the last that a child printed, if its end was the cause.
	Output string `json:"output,omitzero"`
	// History has the transitions of what a broken invariant names, oldest first.
	History []string `json:"history,omitzero"`
	// Transitions has the last ones of the whole engine, oldest first.
	Transitions []string `json:"transitions"`
	// Recorded is set if a recording follows.
	Recorded bool `json:"recorded"`
}

// Server is one run of troupe serve.
type Server struct {
	// Version is troupe's.
	Version string `json:"version"`
	// Build has the commit, if Go knows it, the compiler and the platform.
	Build string `json:"build"`
	// PID is the front's.
	PID int `json:"pid"`
	// Started is when the run began.
	Started time.Time `json:"started"`
	// Flags has the value in force of each, without secrets.
	Flags map[string]string `json:"flags"`
}

// Request is a live request. It lacks the id, which a client may choose.
type Request struct {
	// Number is the engine's, by which the transitions name it.
	Number uint64 `json:"number"`
	// Engine is the data-parallel rank of the one that had it.
	Engine int `json:"engine"`
	// TraceID finds it in the log.
	TraceID string `json:"trace_id"`
	// Arrived is when the HTTP request came.
	Arrived time.Time `json:"arrived"`
	// State is that of its actor.
	State tracing.State `json:"state"`
	// PromptTokens is the length of its prompt.
	PromptTokens int `json:"prompt_tokens"`
	// OutputTokens counts the tokens that were delivered.
	OutputTokens int `json:"output_tokens"`
}

// ThisServer describes the present process, which has just started.
func ThisServer(pid int) Server {
	build := runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				build = "commit " + setting.Value + ", " + build
			}
		}
	}
	return Server{Version: version.String(), Build: build, PID: pid, Started: time.Now().UTC()}
}
