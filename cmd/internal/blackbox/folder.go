package blackbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"troupe/actors"
	"troupe/cmd/internal/incident"
	"troupe/tracing"
	"troupe/tracing/report"
)

// The folder of incidents keeps at most this much.
const (
	mostFiles = 200
	mostBytes = 256 << 20
)

const (
	privateFolder = 0o700
	privateFile   = 0o600
	// partEnding marks a file that is being written.
	partEnding = ".part"
)

// fileName matches an incident file's name, with its run and its scope. No other file is
// ever listed, served or deleted.
var fileName = regexp.MustCompile(`^\d{8}T\d{6}\.\d{3}Z-([a-z0-9]+)-\d+-([a-z]+)\.jsonl\.gz$`)

// Folder is the state folder as one run sees it. It is a [report.IncidentFiles].
type Folder struct {
	// path is --state-dir, and incidents and running are the two folders in it.
	path, incidents, running string
	// run names this one.
	run string

	// listing has a value while a list is being made. It guards summaries.
	listing chan struct{}
	// summaries has the last list, by name. A file never changes.
	summaries map[string]report.IncidentFile
}

func newFolder(path, run string) *Folder {
	return &Folder{
		path: path, incidents: filepath.Join(path, "incidents"), running: filepath.Join(path, "running"),
		run: run, listing: make(chan struct{}, 1),
	}
}

func (f *Folder) make() error {
	return cmp.Or(os.MkdirAll(f.incidents, privateFolder), os.MkdirAll(f.running, privateFolder))
}

func (f *Folder) runFile(run, ending string) string { return filepath.Join(f.running, run+ending) }

// partFile is where a run writes an incident. It lies beside the finished ones, since their
// folder may be a volume of its own.
func (f *Folder) partFile(run string) string { return filepath.Join(f.incidents, "."+run+partEnding) }

// removeRunFiles deletes those with some endings, in that order.
func (f *Folder) removeRunFiles(run string, endings ...string) {
	for _, ending := range endings {
		_ = os.Remove(f.runFile(run, ending)) // A file that stays is reported or ignored by the next start.
	}
}

// writeThenRename makes a file that nobody sees half written.
func writeThenRename(part, path string, write func(*os.File) error) error {
	file, err := os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, privateFile)
	if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Close()); err == nil {
		err = os.Rename(part, path)
	}
	if err != nil {
		_ = os.Remove(part) // The first error is the one to tell.
	}
	return err
}

// save writes the file of an incident of some run, and returns its path.
func (f *Folder) save(run string, story incident.Story, recording actors.Recording) (string, error) {
	if err := f.make(); err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s-%s-%d-%s.jsonl.gz", story.Time.UTC().Format("20060102T150405.000Z"), run, story.ID, story.Scope)
	path := filepath.Join(f.incidents, name)
	err := writeThenRename(f.partFile(f.run), path, func(file *os.File) error {
		return cmp.Or(incident.Write(file, story, recording), file.Sync())
	})
	if err != nil {
		return "", err
	}
	f.prune(name)
	return path, nil
}

// stored is an incident file on disk.
type stored struct {
	// name is the file's, of which run and scope are parts.
	name, run string
	scope     tracing.Scope
	// bytes is its size.
	bytes int64
}

// files returns them all, oldest first.
func (f *Folder) files() (files []stored) {
	entries, _ := os.ReadDir(f.incidents) // With no folder there are none.
	for _, entry := range entries {
		parts := fileName.FindStringSubmatch(entry.Name())
		if info, err := entry.Info(); parts != nil && err == nil && info.Mode().IsRegular() {
			files = append(files, stored{name: entry.Name(), run: parts[1], scope: tracing.Scope(parts[2]), bytes: info.Size()})
		}
	}
	return files
}

// prune deletes the oldest files until the rest are within the limits, but never the newest.
// Those of request scope go first, since a client may be able to cause them at will.
func (f *Folder) prune(newest string) {
	files := f.files()
	count := len(files)
	var bytes int64
	for _, file := range files {
		bytes += file.bytes
	}
	for _, ofRequests := range []bool{true, false} {
		for _, file := range files {
			if count <= mostFiles && bytes <= mostBytes {
				return
			}
			if file.name != newest && (file.scope == tracing.ScopeRequest) == ofRequests {
				_ = os.Remove(filepath.Join(f.incidents, file.name)) // Another server may have been quicker.
				count--
				bytes -= file.bytes
			}
		}
	}
}

// List implements [report.IncidentFiles]. An open debug page asks again and again. So a hung
// disk may hold only one caller, or those would in time take all the server's connections.
func (f *Folder) List(ctx context.Context) []report.IncidentFile {
	select {
	case f.listing <- struct{}{}:
		defer func() { <-f.listing }()
	case <-ctx.Done():
		return nil
	}
	list := []report.IncidentFile{}
	summaries := map[string]report.IncidentFile{}
	for _, file := range slices.Backward(f.files()) {
		summary, known := f.summaries[file.name]
		if !known {
			var err error
			if summary, err = f.sumUp(file); err != nil {
				continue
			}
		}
		summaries[file.name] = summary
		list = append(list, summary)
	}
	f.summaries = summaries
	return list
}

func (f *Folder) sumUp(file stored) (report.IncidentFile, error) {
	opened, err := f.Open(file.name)
	if err != nil {
		return report.IncidentFile{}, err
	}
	story, err := incident.ReadStory(opened)
	return report.IncidentFile{
		Name: file.name, Bytes: file.bytes, ThisRun: file.run == f.run,
		ID: story.ID, Engine: story.Engine, Time: story.Time, Scope: string(story.Scope), Cause: story.Cause, Outcome: story.Outcome,
	}, errors.Join(err, opened.Close())
}

// Open implements [report.IncidentFiles].
func (f *Folder) Open(name string) (io.ReadCloser, error) {
	if !fileName.MatchString(name) {
		return nil, fs.ErrNotExist
	}
	return os.OpenInRoot(f.incidents, name)
}
