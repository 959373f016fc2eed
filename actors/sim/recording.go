package sim

import (
	"bytes"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/tape"
)

// Crash is one of the scheduler or the cache, with its recording.
type Crash struct {
	// Cause is the panic or the violation.
	Cause string
	// cut is the tape up to it.
	cut *tape.Cut
}

// Recording returns what an incident file would have for a replay.
func (c Crash) Recording() []byte {
	var encoded bytes.Buffer
	_ = c.cut.Encode(&encoded) // A buffer takes everything.
	return encoded.Bytes()
}

// Crashes simulates one seed as [Run] does, and returns the crashes that it had, whether
// it injected them or not. Its tape begins a new segment after so many units.
func Crashes(seed uint64, requests, segmentUnits int) []Crash {
	w := newWorld(seed, requests)
	w.segmentUnits = segmentUnits
	w.run()
	return w.recorded
}

func (e *engine) keepRecording(crashed mail.Crashed) {
	if cut := e.tree.Tape.Take(crashed.Failure.Cause); cut != nil {
		e.recorded = append(e.recorded, Crash{Cause: crashed.Failure.Cause, cut: cut})
	}
}
