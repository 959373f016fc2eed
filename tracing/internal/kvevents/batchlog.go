package kvevents

import (
	"context"
	"sync"
)

// maxLogBytes bounds the kept batches whatever buffer_steps says.
const maxLogBytes = 256 << 20

// batchLog keeps the latest batches by sequence number. Each subscriber reads it
// at its own pace, and replay reads it too.
type batchLog struct {
	// limit is the most batches that are kept.
	limit int

	// mutex guards the fields down to [batchLog.grown].
	mutex sync.Mutex
	// first is the sequence number of the oldest batch that is kept.
	first uint64
	// payloads has the batches, oldest first.
	payloads [][]byte
	// bytes is their size.
	bytes int
	// grown is closed and replaced by each add.
	grown chan struct{}
	// ended is closed when no more will be added.
	ended chan struct{}
	// followers counts the subscribers that are still reading.
	followers sync.WaitGroup
}

func newBatchLog(limit int) *batchLog {
	return &batchLog{limit: limit, grown: make(chan struct{}), ended: make(chan struct{})}
}

func (l *batchLog) add(payload []byte) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.payloads = append(l.payloads, payload)
	l.bytes += len(payload)
	for len(l.payloads) > 1 && (len(l.payloads) > l.limit || l.bytes > maxLogBytes) {
		l.bytes -= len(l.payloads[0])
		l.payloads[0] = nil
		l.payloads = l.payloads[1:]
		l.first++
	}
	close(l.grown)
	l.grown = make(chan struct{})
}

// end returns the sequence number of the next batch.
func (l *batchLog) end() uint64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.first + uint64(len(l.payloads))
}

// next returns the first batch from sequence on that is kept and is among the
// last maxLag. If there is none yet, payload is nil and grown says when to ask
// again.
func (l *batchLog) next(sequence uint64, maxLag int) (found uint64, payload []byte, grown <-chan struct{}) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	found = max(sequence, l.first+uint64(max(0, len(l.payloads)-maxLag)))
	if index := found - l.first; index < uint64(len(l.payloads)) {
		payload = l.payloads[index]
	}
	return found, payload, l.grown
}

// follow calls send with each batch from sequence on, until send fails, ctx ends,
// or the log has ended and is all sent. Where a gap opens, it calls send once with
// no payload and the last number that was missed.
func (l *batchLog) follow(ctx context.Context, sequence uint64, maxLag int, send func(uint64, []byte) error) {
	if !l.join() {
		return
	}
	defer l.followers.Done()
	for {
		found, payload, grown := l.next(sequence, maxLag)
		if payload != nil {
			if found > sequence && send(found-1, nil) != nil || send(found, payload) != nil {
				return
			}
			sequence = found + 1
			continue
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return
		case <-l.ended:
			if sequence == l.end() {
				return
			}
		}
	}
}

func (l *batchLog) join() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	select {
	case <-l.ended:
		return false
	default:
		l.followers.Add(1)
		return true
	}
}

// finish ends the log, and waits for its followers as long as ctx allows.
func (l *batchLog) finish(ctx context.Context) {
	l.mutex.Lock()
	close(l.ended)
	l.mutex.Unlock()
	sent := make(chan struct{})
	go func() {
		l.followers.Wait()
		close(sent)
	}()
	select {
	case <-sent:
	case <-ctx.Done():
	}
}
