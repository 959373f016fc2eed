package child

import (
	"encoding/binary"
	"hash/crc32"

	"troupe/messages"
)

// reportInBackground returns a function that hands a report to a goroutine, which
// encodes and writes it while the next step runs. Reports keep their order.
//
// The second function waits until all are written, and must run before a Failure is
// sent: the front blames the oldest step that has not reported.
func (l *link) reportInBackground() (report func(*messages.StepDone), flush func()) {
	reports := make(chan *messages.StepDone, 1)
	written := make(chan struct{})
	go func() {
		defer close(written)
		for done := range reports {
			l.send(done)
		}
	}()
	report = func(done *messages.StepDone) { reports <- done }
	flush = func() {
		close(reports)
		<-written
	}
	return report, flush
}

// checksum covers all that chained rows take from a step's results.
func checksum(results []messages.RowResult) uint32 {
	var data []byte
	for i := range results {
		if results[i].NonFinite {
			continue
		}
		for _, tokens := range [][]int32{results[i].Tokens, results[i].Drafts} {
			data = binary.LittleEndian.AppendUint32(data, uint32(len(tokens)))
			for _, token := range tokens {
				data = binary.LittleEndian.AppendUint32(data, uint32(token))
			}
		}
	}
	return crc32.ChecksumIEEE(data)
}
