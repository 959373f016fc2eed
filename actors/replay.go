package actors

import (
	"io"

	"troupe/actors/internal/replay"
	"troupe/tracing/report"
)

// Recording writes, as JSON, what [Replay] needs to reach a crash of the scheduler or
// the cache. That has no token, hash or salt. It may take a second or two.
type Recording func(w io.Writer) error

// TakeRecording is [Engine.TakeRecordingOf] the first engine.
func (e *Engine) TakeRecording(cause string) Recording { return e.TakeRecordingOf(0, cause) }

// TakeRecordingOf returns the recording of the latest crash of an engine's scheduler or cache,
// if that had this cause and has not been taken. Otherwise it returns nil. It is quick,
// and an observer of the records may call it.
func (e *Engine) TakeRecordingOf(engine int, cause string) Recording {
	cut := e.members[engine].tree.Tape.Take(cause)
	if cut == nil {
		return nil
	}
	return cut.Encode
}

// Replay plays what a [Recording] wrote to this build's scheduler, cache and checker. It
// needs no model and starts no process. Its error says why that cannot be played.
func Replay(recording []byte) (report.Replay, error) { return replay.Run(recording) }
