// Package blackbox keeps the evidence of each incident in the state folder.
//
//	incidents/TIME-RUN-ID-SCOPE.jsonl.gz   one incident, in the format of package incident
//	running/RUN.notes                      what a live server is doing
//	running/RUN.crash                      locked while it lives; the Go runtime's report if it crashes
//
// RUN is drawn at start, so servers can share a folder. One that stops removes its two
// files. If a start finds two that nobody has locked, it makes an incident of them.
//
// Inside a transition a [Box] only takes notes in memory. Two goroutines do all its writing,
// and nothing waits for them but [Box.Close], briefly. So a disk that fails or hangs costs
// a warning and some evidence.
package blackbox

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"troupe/cmd/internal/incident"
)

const (
	// closeTimeout is how long a server that stops waits for its last files.
	closeTimeout = 5 * time.Second
	// slowDisk is how long one file may take before that is worth a warning.
	slowDisk = 30 * time.Second
	// warnEvery spaces the warnings of each kind.
	warnEvery = time.Minute
	// keptTransitions is how many of the last ones a file has.
	keptTransitions = 256
	// runLetters is the length of the name of a run.
	runLetters = 8
)

// Box is one server's black box. It is safe for concurrent use.
type Box struct {
	*Folder
	// logger is told of each file, and of each that is lost.
	logger *slog.Logger
	// lostFile and lostNotes limit the warnings of either.
	lostFile, lostNotes rate.Sometimes

	// queue has the incidents that wait for their files.
	queue chan *pending
	// changed has a value while there are changes for the notes.
	changed chan struct{}
	// closing is closed by [Box.Close].
	closing chan struct{}
	// writers counts the two goroutines.
	writers sync.WaitGroup

	// mu guards the fields below. Transitions take it, so no file is touched under it.
	mu sync.Mutex
	// server describes this run.
	server incident.Server
	// engines has the recordings. It is nil until [Box.Watch], like the next two.
	engines Engines
	// monitor numbers the incidents.
	monitor Monitor
	// watchers has one for each engine.
	watchers []*watcher
	incidents
}

// Open starts a box in a state folder, which it makes if need be. From now on a crash of the
// process leaves its report there. Close must follow.
func Open(stateDir string, logger *slog.Logger) *Box {
	b := &Box{
		Folder: newFolder(stateDir, strings.ToLower(rand.Text()[:runLetters])), logger: logger,
		lostFile: rate.Sometimes{Interval: warnEvery}, lostNotes: rate.Sometimes{Interval: warnEvery},
		queue: make(chan *pending, waitingIncidents), changed: make(chan struct{}, 1), closing: make(chan struct{}),
		server:    incident.ThisServer(os.Getpid()),
		incidents: incidents{open: map[*pending]bool{}},
	}
	b.writers.Go(b.keepNotes)
	b.writers.Go(func() {
		b.reportDeaths()
		b.writeIncidents()
	})
	return b
}

// Close writes the files that are due, and notes that the server has not died. Call it once the
// engine has stopped, and never while panicking.
func (b *Box) Close() {
	close(b.closing)
	done := make(chan struct{})
	go func() {
		b.writers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(closeTimeout):
		b.logger.Warn("the state folder is too slow to wait for, so the last incident files may be lost", "state_dir", b.path)
	}
}

// onDisk runs work, and warns through limit if it fails or is slow.
func (b *Box) onDisk(limit *rate.Sometimes, loss string, work func() error) (ok bool) {
	warn := func(cause string) {
		limit.Do(func() {
			b.logger.Warn(loss+"; make room in the state folder, or choose another with --state-dir", "state_dir", b.path, "cause", cause)
		})
	}
	slow := time.AfterFunc(slowDisk, func() { warn("a write has taken over " + slowDisk.String()) })
	defer slow.Stop()
	err := contained(work)
	if err != nil {
		warn(err.Error())
	}
	return err == nil
}

// contained turns a panic into an error, since no evidence is worth the server.
func contained(work func() error) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("a bug in troupe: %v", reason)
		}
	}()
	return work()
}
