package blackbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"troupe/actors"
	"troupe/cmd/internal/incident"
	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/monitor"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lenient passes every record, and has no recordings.
type lenient struct{}

func (lenient) Check(*tracing.Record) *tracing.Violation { return nil }

func (lenient) TakeRecordingOf(int, string) actors.Recording { return nil }

// rig is a box with the recorders of two engines. Its log may be read once the box is closed.
type rig struct {
	*Box
	recorders []*tracing.Recorder
	log       strings.Builder
}

func newRig(t *testing.T) *rig {
	r := &rig{}
	r.Box = Open(t.TempDir(), slog.New(slog.NewTextHandler(&r.log, nil)))
	watcher, err := monitor.Start(monitor.Config{
		NewChecker: func() tracing.Checker { return lenient{} }, Logger: slog.New(slog.DiscardHandler),
		Setup: messages.Setup{DeviceIDs: []int{0}, AllDeviceIDs: []int{0, 0}},
	})
	must(t, err)
	t.Cleanup(func() { must(t, watcher.Close(context.Background())) })
	r.recorders = watcher.Recorders()
	r.Watch(lenient{}, watcher, nil)
	must(t, r.make())
	return r
}

func (r *rig) suffer() {
	_ = r.recorders[0].Commit([]tracing.Record{{Actor: tracing.Request, ID: 1, Detail: &tracing.Incident{Scope: tracing.ScopeRequest}}})
}

func TestAFileHasOnlyWhatHappenedInItsEngine(t *testing.T) {
	r := newRig(t)
	commit := func(engine int, actor tracing.Actor, id uint64, detail tracing.Detail) {
		_ = r.recorders[engine].Commit([]tracing.Record{{Actor: actor, ID: id, To: tracing.Waiting, Detail: detail}})
	}
	commit(0, tracing.Request, 1, &tracing.Arrived{PromptTokens: 7})
	commit(0, tracing.Supervisor, 0, &tracing.Incident{Scope: tracing.ScopeWorker})
	commit(1, tracing.Request, 2, &tracing.Joined{From: 0, Was: 1})
	commit(1, tracing.Supervisor, 0, &tracing.Incident{Scope: tracing.ScopeWorker})
	commit(1, tracing.Supervisor, 0, &tracing.Recovered{})
	commit(0, tracing.Supervisor, 0, &tracing.Incident{Scope: tracing.ScopeWorker})
	commit(0, tracing.Supervisor, 0, &tracing.Recovered{GaveUp: true})
	r.Close()
	var got []string
	for _, file := range r.List(t.Context()) {
		content, err := r.Open(file.Name)
		must(t, err)
		story, err := incident.ReadStory(content)
		must(t, errors.Join(err, content.Close()))
		line := fmt.Sprint(story.ID, " in engine ", *story.Engine, " ", story.Outcome)
		for _, request := range story.Requests {
			line += fmt.Sprintf(", request %d of %d tokens", request.Number, request.PromptTokens)
		}
		got = append(got, line)
	}
	want := []string{"3 in engine 0 failed", "2 in engine 1 recovered, request 2 of 7 tokens", "1 in engine 0 failed, request 1 of 7 tokens"}
	if !slices.Equal(got, want) {
		t.Errorf("the files tell %q, want %q", got, want)
	}
}

func TestRetriesThatFailAlikeLeaveNoFiles(t *testing.T) {
	r := newRig(t)
	giveUp := func(cause string) {
		_ = r.recorders[0].Commit([]tracing.Record{
			{Actor: tracing.Supervisor, Detail: &tracing.Incident{Scope: tracing.ScopeWorker, Cause: cause}},
			{Actor: tracing.Supervisor, Detail: &tracing.Recovered{GaveUp: true}},
		})
	}
	for _, cause := range []string{"a fault", "a fault", "no card", "no card"} {
		giveUp(cause)
	}
	_ = r.recorders[0].Commit([]tracing.Record{{Actor: tracing.Request, ID: 1, Detail: &tracing.Arrived{}}})
	giveUp("no card")
	r.Close()
	var ids []uint64
	for _, file := range r.List(t.Context()) {
		ids = append(ids, file.ID)
	}
	if !slices.Equal(ids, []uint64{5, 3, 1}) {
		t.Errorf("incidents %v have files", ids)
	}
}

func TestAFullDiskCostsAWarningAndLeavesNoPart(t *testing.T) {
	r := newRig(t)
	must(t, os.Symlink("/dev/full", r.partFile(r.run)))
	r.suffer()
	r.suffer()
	r.Close()
	if log := r.log.String(); !strings.Contains(log, "an incident file is lost") || !strings.Contains(log, "no space left") {
		t.Errorf("the log is %s", log)
	}
	if files := r.List(t.Context()); len(files) != 1 || files[0].ID != 2 {
		t.Errorf("the files are %+v", files)
	}
}

func TestAHungDiskHoldsUpNoTransition(t *testing.T) {
	r := newRig(t)
	// Opening a pipe waits until it has a reader.
	hung := r.partFile(r.run)
	must(t, syscall.Mkfifo(hung, privateFile))
	for range 2 * waitingIncidents {
		r.suffer()
	}
	reader, err := os.OpenFile(hung, os.O_RDWR, 0)
	must(t, err)
	close(r.closing)
	r.writers.Wait()
	must(t, reader.Close())
	if log := r.log.String(); !strings.Contains(log, "so some have none") || len(r.List(t.Context())) == 0 {
		t.Errorf("%d files were written, and the log is %s", len(r.List(t.Context())), log)
	}
}

func TestTheFolderKeepsItsLimits(t *testing.T) {
	f := newFolder(t.TempDir(), "run")
	must(t, f.make())
	began := time.Now()
	save := func(id int, scope tracing.Scope) string {
		path, err := f.save(f.run, incident.Story{ID: uint64(id), Time: began.Add(time.Duration(id) * time.Second), Scope: scope}, nil)
		must(t, err)
		return path
	}
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	foreign := filepath.Join(f.incidents, "0 notes.txt")
	must(t, os.WriteFile(foreign, nil, privateFile))
	oldest := save(1, tracing.ScopeEngine)
	for id := range mostFiles {
		name := fmt.Sprintf("20200101T000000.000Z-other-%d-request.jsonl.gz", id)
		must(t, os.Link(oldest, filepath.Join(f.incidents, name)))
	}
	second := save(2, tracing.ScopeWorker)
	if count := len(f.List(t.Context())); count != mostFiles || !exists(oldest) {
		t.Errorf("%d files are left, and the oldest of engine scope: %t", count, exists(oldest))
	}
	must(t, os.Truncate(second, mostBytes))
	newest := save(3, tracing.ScopeRequest)
	if files := f.List(t.Context()); len(files) != 1 || !exists(newest) || !exists(foreign) {
		t.Errorf("the files are %+v, and the foreign one is left: %t", files, exists(foreign))
	}
}

func TestNotesThatEndInMidLineAreRead(t *testing.T) {
	story, ids := readNotes(strings.NewReader(`{"server":{"pid":7}}
{"number":1,"id":"a"}
{"number":2,"id":"b"}
{"number":3,"id":"b"}
{"number":1,"ended":true}
{"number":2,"en`))
	if story.Server.PID != 7 || len(story.Requests) != 2 || fmt.Sprint(ids) != "[b]" {
		t.Errorf("got %+v and %v", story, ids)
	}
}

func TestAHungListHoldsNoOtherCallerThatHasGone(t *testing.T) {
	f := newFolder(t.TempDir(), "run")
	f.listing <- struct{}{}
	gone, leave := context.WithCancel(t.Context())
	leave()
	if files := f.List(gone); files != nil {
		t.Errorf("got %v", files)
	}
}

func TestIncidentsMayHaveAVolumeOfTheirOwn(t *testing.T) {
	volume, err := os.MkdirTemp("/dev/shm", "troupe-test") //nolint:usetesting // It must be on another file system.
	if err != nil {
		t.Skip(err)
	}
	defer func() { must(t, os.RemoveAll(volume)) }()
	f := newFolder(t.TempDir(), "run")
	must(t, os.Symlink(volume, f.incidents))
	_, err = f.save(f.run, incident.Story{Scope: tracing.ScopeEngine}, nil)
	must(t, err)
	if files := f.List(t.Context()); len(files) != 1 {
		t.Errorf("the files are %+v", files)
	}
}
