package blackbox

import (
	"encoding/json"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"troupe/cmd/internal/incident"
)

const (
	// crashBytes is how much is kept of a crash report. The goroutine that crashed comes first.
	crashBytes = 64 << 10
	// loggedRequests bounds the ids in the log's entry.
	loggedRequests = 32

	killed = "it was killed, and so could not say why: by SIGKILL, for lack of memory (see dmesg), or with its machine"
)

// reportDeaths makes an incident of each server that died and has not been reported.
func (b *Box) reportDeaths() {
	entries, _ := os.ReadDir(b.running) // With no folder there are none.
	for _, entry := range entries {
		if run, ok := strings.CutSuffix(entry.Name(), notesEnding); ok && run != b.run {
			b.onDisk(&b.lostFile, "an incident file is lost", func() error { return b.reportIfDead(run) })
		}
	}
}

func (b *Box) reportIfDead(run string) error {
	crash, err := os.OpenFile(b.runFile(run, crashEnding), os.O_RDWR, 0)
	if err != nil {
		// Another start has reported it, or it is not this user's to report.
		return nil
	}
	defer func() { _ = crash.Close() }() // It was only read.
	if lock(crash) != nil {
		return nil
	}
	notes, err := os.Open(b.runFile(run, notesEnding))
	if err != nil {
		// It has stopped, or been reported, just now.
		return nil
	}
	defer func() { _ = notes.Close() }() // As above.

	story, ids := readNotes(notes)
	story.Time = modified(notes)
	story.Cause = killed
	if report, _ := io.ReadAll(io.LimitReader(crash, crashBytes)); len(report) > 0 {
		story.Time = modified(crash)
		story.Cause, story.Stack = incident.FrontCrash(string(report))
	}
	path, err := b.save(run, story, nil)
	b.logger.Warn("an earlier server died", "cause", story.Cause, "last_alive", story.Time, "earlier_pid", story.Server.PID,
		"live_requests", len(story.Requests), "request_ids", strings.Join(ids[:min(len(ids), loggedRequests)], " "), "file", path)
	if err == nil {
		_ = os.Remove(b.partFile(run)) // There is one only if it died while writing.
		b.removeRunFiles(run, notesEnding, notesEnding+partEnding, crashEnding)
	}
	return err
}

func modified(file *os.File) time.Time {
	info, err := file.Stat()
	if err != nil {
		return time.Now().UTC()
	}
	return info.ModTime().UTC()
}

// readNotes takes what it can, since a server may die in the middle of a line. It returns
// the ids of the replies that were live, oldest first.
func readNotes(r io.Reader) (story incident.Story, ids []string) {
	lines := json.NewDecoder(r)
	live := map[uint64]note{}
	for err := lines.Decode(&story); err == nil; {
		var n note
		if err = lines.Decode(&n); err != nil || n.Ended {
			delete(live, n.Number)
		} else {
			live[n.Number] = n
		}
	}
	story.Scope = incident.ScopeFront
	for _, number := range slices.Sorted(maps.Keys(live)) {
		story.Requests = append(story.Requests, live[number].Request)
		ids = append(ids, live[number].ID)
	}
	return story, slices.Compact(ids)
}
