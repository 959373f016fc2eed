package actors

import (
	"sync"

	"troupe/actors/internal/mail"
)

// loading sums the progress of the engines' first loads. It is safe for concurrent use.
type loading struct {
	// mu guards the fields below.
	mu sync.Mutex
	// tell is [Config.Progress], until the first start has ended.
	tell func(doneBytes, totalBytes int64)
	// engines has the latest report of each.
	engines []mail.Loading
}

func (l *loading) report(engine int, progress mail.Loading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tell == nil {
		return
	}
	l.engines[engine] = progress
	var doneBytes, totalBytes int64
	for _, e := range l.engines {
		doneBytes += e.DoneBytes
		totalBytes = max(totalBytes, e.TotalBytes)
	}
	// Each engine loads as much, whether or not it has begun.
	l.tell(doneBytes, totalBytes*int64(len(l.engines)))
}

// end keeps the loads of later retries from being reported.
func (l *loading) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tell = nil
}
