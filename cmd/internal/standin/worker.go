package main

import (
	"errors"
	"runtime"
	"syscall"
	"time"

	"troupe/messages"
)

const (
	// device is the name that the log shows.
	device = "a stand-in that computes nothing"
	// firstPick and picks bound the made-up tokens, which are plain text in most vocabularies.
	firstPick, picks = 600, 1000
)

// work is the life of a worker. Like a real one, it reads the next step while one runs.
func work(conn *messages.Conn, start *messages.StartWorker, stepTime time.Duration) error {
	// A real worker asks for polling on the same condition.
	polls := runtime.GOMAXPROCS(0) >= 4*start.Setup.Ranks()
	err := conn.Send(&messages.WorkerReady{Device: device, Polls: polls})
	reports := make(chan *messages.StepDone, 2)
	go reportWhenDue(conn, reports)
	// busyUntil is when the last step so far ends.
	var busyUntil time.Time
	for err == nil {
		var frame messages.Frame
		frame, _, err = conn.Receive()
		switch frame := frame.(type) {
		case *messages.Ping:
			err = conn.Send(&messages.Pong{Number: frame.Number})
		case *messages.Step:
			busyUntil = time.Now().Add(max(0, time.Until(busyUntil)) + stepTime)
			done := &messages.StepDone{ID: frame.ID, Epoch: frame.Epoch, Generation: frame.Generation, Elapsed: stepTime, Finished: busyUntil}
			if start.Rank == 0 {
				done.Rows = results(frame)
			}
			reports <- done
		}
	}
	return err
}

func reportWhenDue(conn *messages.Conn, reports <-chan *messages.StepDone) {
	for done := range reports {
		// Go's timers may be a millisecond late, which is much of a short step.
		wait := syscall.NsecToTimespec(max(0, time.Until(done.Finished).Nanoseconds()))
		for err := error(syscall.EINTR); errors.Is(err, syscall.EINTR); {
			err = syscall.Nanosleep(&wait, &wait)
		}
		_ = conn.Send(done) // The reader meets the same error.
	}
}

// results gives each row that samples a pick that follows from its position.
func results(step *messages.Step) []messages.RowResult {
	rows := make([]messages.RowResult, len(step.Rows))
	for i := range step.Rows {
		if row := &step.Rows[i]; row.Sample {
			rows[i].Tokens = []int32{int32(firstPick + row.End()%picks)}
		}
	}
	return rows
}
