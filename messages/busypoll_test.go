package messages

import (
	"errors"
	"io"
	"os"
	"testing"
	"time"
)

func TestBusyPollingLosesNoFrameAtAnyInterval(t *testing.T) {
	reader, writer := connect(t)
	reader.BusyPoll()
	// Frames come on time, early, late and back to back.
	gaps := []time.Duration{5, 5, 5, 1, 0, 0, 12, 12, 3, 0, 1, 1}
	sent := make(chan error, 1)
	go func() {
		var err error
		for i, gap := range gaps {
			time.Sleep(gap * time.Millisecond)
			err = errors.Join(err, writer.Send(&Ping{Number: uint64(i)}, os.Stdin))
		}
		sent <- errors.Join(err, writer.Close())
	}()
	for i := range gaps {
		frame, files, err := reader.Receive()
		if ping, ok := frame.(*Ping); !ok || ping.Number != uint64(i) || len(files) != 1 {
			t.Fatalf("frame %d is %+v with %d files (%v)", i, frame, len(files), err)
		}
		must(t, files[0].Close())
	}
	if _, _, err := reader.Receive(); !errors.Is(err, io.EOF) {
		t.Errorf("a closed peer gave %v", err)
	}
	must(t, <-sent)
}
