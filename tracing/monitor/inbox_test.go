package monitor

import (
	"strings"
	"testing"

	"troupe/messages"
	"troupe/tracing"
)

// A tier that does not exist makes the metrics panic.
func TestPanicInAReaderCostsOnlyItsRecord(t *testing.T) {
	s := play(t, Config{})
	s.schedule(&tracing.Copied{To: messages.Tiers})
	s.schedule(&tracing.Copied{To: messages.Tiers})
	s.arrive(1)
	if dropped, requests := s.reading().Engines[0].DroppedRecords, s.Requests(""); dropped != 2 || len(requests) != 1 {
		t.Errorf("%d records were dropped, and the requests are %v", dropped, requests)
	}
	s.finish()
	if log := s.log.String(); strings.Count(log, "lost to a bug") != 1 {
		t.Errorf("want one entry for the bug, got:\n%s", log)
	}
}

func TestStuckReaderBlocksNoTransition(t *testing.T) {
	s := play(t, Config{})
	s.arrive(1)
	s.mutex.Lock()
	s.catchUp()
	for range inboxRecords {
		s.schedule(&tracing.Census{})
	}
	s.move(1, tracing.Finished, nil)
	s.mutex.Unlock()

	if dropped, requests := s.reading().Engines[0].DroppedRecords, s.Requests(""); dropped != 1 || len(requests) != 0 {
		t.Errorf("%d records were dropped, and the request whose end was lost lives on in %v", dropped, requests)
	}
	s.arrive(2)
	if requests := s.Requests(""); len(requests) != 1 {
		t.Errorf("after the loss, the requests are %v", requests)
	}
}
