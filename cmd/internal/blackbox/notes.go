package blackbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"troupe/cmd/internal/incident"
)

// A server's notes are lines of JSON: the story that it would tell if it died now, and then
// a [note] for each live request. Arrivals and endings are added as they happen. They are
// never synced, since it is the process whose death they are meant to outlive.
const (
	// gatherTime lets changes pile up, so that a busy server makes few writes.
	gatherTime = 10 * time.Millisecond
	// refreshEvery is how often a busy server writes its notes anew, with its last transitions.
	refreshEvery = 2 * time.Second
)

// The endings of a run's files.
const (
	notesEnding = ".notes"
	crashEnding = ".crash"
)

// notebook is the files of a live server. Only one goroutine has it.
type notebook struct {
	box *Box
	// crash is locked, and gets the report of a crash. It is nil until that has worked.
	crash *os.File
	// failed is set if the last write did.
	failed bool
}

func (b *Box) wakeNotes() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// keepNotes returns once the box is closing.
func (b *Box) keepNotes() {
	n := &notebook{box: b}
	defer n.remove()
	refresh := time.NewTicker(refreshEvery)
	defer refresh.Stop()
	n.try(n.rewrite)
	for {
		select {
		case <-b.changed:
			// After a failure only the ticker tries again.
			if !n.failed {
				n.try(n.addChanges)
			}
			time.Sleep(gatherTime)
		case <-refresh.C:
			if b.notesAreStale() {
				n.try(n.rewrite)
			}
		case <-b.closing:
			return
		}
	}
}

// try warns once for each series of failures.
func (n *notebook) try(write func() error) {
	if n.failed {
		n.failed = contained(write) != nil
		return
	}
	n.failed = !n.box.onDisk(&n.box.lostNotes, "a crash of this server would leave no evidence", write)
}

func (b *Box) notesAreStale() (stale bool) {
	for _, w := range b.watching() {
		w.withLive(func(live *liveRequests) { stale = stale || live.stale || live.rewrite })
	}
	return stale
}

// claim locks the crash file, before there are any notes that another server could find.
func (n *notebook) claim() error {
	path := n.box.runFile(n.box.run, crashEnding)
	if _, err := os.Stat(path); n.crash != nil && err == nil {
		return nil
	}
	if err := n.box.make(); err != nil {
		return err
	}
	crash, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, privateFile)
	if err != nil {
		return err
	}
	if err := errors.Join(lock(crash), debug.SetCrashOutput(crash, debug.CrashOptions{})); err != nil {
		return errors.Join(err, crash.Close(), os.Remove(path))
	}
	_ = n.crash.Close() // It is nil, or someone has deleted its file.
	n.crash = crash
	return nil
}

// lock fails if another process has the file locked. A lock ends with its process.
func lock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

func (n *notebook) rewrite() error {
	if err := n.claim(); err != nil {
		return err
	}
	b := n.box
	b.mu.Lock()
	story := incident.Story{Scope: incident.ScopeFront, Server: b.server}
	watchers := b.watchers
	b.mu.Unlock()

	var notes []note
	for _, w := range watchers {
		w.withLive(func(live *liveRequests) {
			for _, request := range live.byNumber {
				notes = append(notes, *request)
			}
			*live = liveRequests{byNumber: live.byNumber}
		})
	}
	story.Transitions = lastTransitions(watchers)
	path := b.runFile(b.run, notesEnding)
	return writeThenRename(path+partEnding, path, func(file *os.File) error {
		return errors.Join(json.NewEncoder(file).Encode(story), writeNotes(file, notes))
	})
}

// lastTransitions returns those of all engines, oldest first. If there are several, each line names its own.
func lastTransitions(watchers []*watcher) (lines []string) {
	type transition struct {
		time time.Time
		line string
	}
	var all []transition
	for _, w := range watchers {
		records := w.recorder.Recent(keptTransitions)
		for i, line := range incident.Transitions(records) {
			if len(watchers) > 1 {
				line += fmt.Sprintf(" (engine %d)", w.engine)
			}
			all = append(all, transition{records[i].Time, line})
		}
	}
	slices.SortStableFunc(all, func(a, b transition) int { return a.time.Compare(b.time) })
	for _, t := range all {
		lines = append(lines, t.line)
	}
	return lines
}

func (n *notebook) addChanges() error {
	b := n.box
	var changes []note
	rewrite := false
	for _, w := range b.watching() {
		w.withLive(func(live *liveRequests) {
			changes = append(changes, live.changes...)
			rewrite = rewrite || live.rewrite
			live.changes = nil
		})
	}
	file, err := os.OpenFile(b.runFile(b.run, notesEnding), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil || rewrite {
		_ = file.Close() // Nothing was written.
		return n.rewrite()
	}
	return errors.Join(writeNotes(file, changes), file.Close())
}

func writeNotes(w io.Writer, notes []note) error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, n := range notes {
		if err := encoder.Encode(n); err != nil {
			return err
		}
	}
	_, err := lines.WriteTo(w)
	return err
}

func (n *notebook) remove() {
	if n.crash != nil {
		n.box.removeRunFiles(n.box.run, notesEnding, crashEnding)
		_ = n.crash.Close() // Nothing was written.
	}
}
