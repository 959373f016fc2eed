package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	parallelFiles   = 8
	maxListingBytes = 64 << 20
)

// listing is the hub's description of one revision.
type listing struct {
	Commit string `json:"sha"`
	Files  []struct {
		Name string `json:"rfilename"`
	} `json:"siblings"`
}

func (l listing) has(name string) bool {
	for _, file := range l.Files {
		if file.Name == name {
			return true
		}
	}
	return false
}

func (r repository) list(ctx context.Context, attempts int) (listed listing, err error) {
	address := r.client.Endpoint + "/api/models/" + r.id + "/revision/" + url.PathEscape(r.revision)
	err = r.client.retry(ctx, attempts, func() (bool, error) {
		response, err := r.client.send(ctx, http.MethodGet, address, 0, nil)
		if err != nil {
			return false, err
		}
		err = json.NewDecoder(io.LimitReader(response.Body, maxListingBytes)).Decode(&listed)
		return false, errors.Join(err, response.Body.Close())
	})
	if err == nil && !commitID.MatchString(listed.Commit) {
		err = permanent{fmt.Errorf("%s names no commit; check HF_ENDPOINT", address)}
	}
	return listed, err
}

// shards returns the weight files that the index in folder names, if the hub has them.
func (l listing) shards(folder string) ([]string, error) {
	shards, err := shardsOf(folder)
	lacking := slices.IndexFunc(shards, func(name string) bool { return !l.has(name) })
	switch {
	case lacking < 0:
		return shards, err
	case l.has(singleFile):
		// The model was saved again as one file, and its old index stayed.
		return []string{singleFile}, nil
	}
	return nil, misnamed{fmt.Errorf("it has no %s; troupe reads only safetensors weights", shards[lacking])}
}

// file is one file of a snapshot.
type file struct {
	name, address, etag string
	bytes               int64
	// entry is its link in the snapshot, and blob its content.
	entry, blob string
}

func (f *file) partial() string { return f.blob + ".incomplete" }

// fetchAll fetches those of the named files that the snapshot lacks.
func (r repository) fetchAll(ctx context.Context, commit string, names []string, report func(done, total int64)) error {
	var files []*file
	for _, name := range names {
		if entry := filepath.Join(r.snapshotDir(commit), name); !exists(entry) {
			path := (&url.URL{Path: "/" + r.id + "/resolve/" + commit + "/" + name}).EscapedPath()
			files = append(files, &file{name: name, address: r.client.Endpoint + path, entry: entry})
		}
	}
	if len(files) == 0 {
		return nil
	}
	if err := inParallel(ctx, files, r.describe); err != nil {
		return err
	}
	blobs := filepath.Join(r.root, "blobs")
	if err := os.MkdirAll(blobs, 0o777); err != nil {
		return err
	}
	meter := newMeter(files, report)
	if err := checkRoom(blobs, meter.total-meter.done); err != nil {
		return err
	}
	r.client.Logger.Info("downloading "+r.id, "files", len(files), "megabytes", (meter.total-meter.done)/1e6, "into", r.root)
	return inParallel(ctx, files, func(ctx context.Context, f *file) error { return r.fetch(ctx, f, meter) })
}

func inParallel(ctx context.Context, files []*file, work func(context.Context, *file) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for _, f := range files {
		group.Go(func() error {
			if err := work(ctx, f); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// safeEtag matches an etag that can name a file.
var safeEtag = regexp.MustCompile(`^\w[\w.=+-]{0,127}$`)

// describe learns a file's etag and size from the hub itself, since the storage
// that it redirects to has etags of its own.
func (r repository) describe(ctx context.Context, f *file) error {
	return r.client.retry(ctx, mostAttempts, func() (bool, error) {
		var linkedEtag string
		response, err := r.client.send(ctx, http.MethodHead, f.address, 0, func(response *http.Response) bool {
			linkedEtag = cmp.Or(linkedEtag, response.Header.Get("X-Linked-Etag"))
			return linkedEtag != "" && response.Header.Get("X-Linked-Size") != ""
		})
		if err != nil {
			return false, err
		}
		header := response.Header
		f.etag = strings.Trim(strings.TrimPrefix(cmp.Or(linkedEtag, header.Get("X-Linked-Etag"), header.Get("ETag")), "W/"), `"`)
		f.blob = filepath.Join(r.root, "blobs", f.etag)
		f.bytes, err = strconv.ParseInt(cmp.Or(header.Get("X-Linked-Size"), header.Get("Content-Length")), 10, 64)
		if err != nil || f.bytes < 0 || !safeEtag.MatchString(f.etag) {
			err = permanent{errors.New("the hub gave no usable size and etag; check HF_ENDPOINT")}
		}
		return false, errors.Join(err, response.Body.Close())
	})
}

// meter sums the progress of several files.
type meter struct {
	mutex       sync.Mutex
	held        map[*file]int64
	done, total int64
	report      func(done, total int64)
}

func newMeter(files []*file, report func(done, total int64)) *meter {
	m := &meter{held: map[*file]int64{}}
	for _, f := range files {
		m.total += f.bytes
		for _, path := range []string{f.partial(), f.blob} {
			if info, err := os.Stat(path); err == nil {
				m.set(f, min(info.Size(), f.bytes))
			}
		}
	}
	m.report = report
	return m
}

// set records that so many bytes of f are on disk.
func (m *meter) set(f *file, bytes int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.done += bytes - m.held[f]
	m.held[f] = bytes
	if m.report != nil {
		m.report(m.done, m.total)
	}
}
