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
	Commit string       `json:"sha"`
	Files  []listedFile `json:"siblings"`
}

type listedFile struct {
	Name string `json:"rfilename"`
	// Bytes is 0 if the hub is a mirror that lists no sizes.
	Bytes int64 `json:"size"`
}

// only returns those of the named files that the revision has.
func (l listing) only(names ...string) []listedFile {
	return slices.DeleteFunc(slices.Clone(l.Files), func(f listedFile) bool { return !slices.Contains(names, f.Name) })
}

func (l listing) has(name string) bool {
	return slices.ContainsFunc(l.Files, func(f listedFile) bool { return f.Name == name })
}

func (r repository) list(ctx context.Context, attempts int) (listed listing, err error) {
	address := r.client.Endpoint + "/api/models/" + r.id + "/revision/" + url.PathEscape(r.revision) + "?blobs=true"
	err = r.client.retry(ctx, attempts, func() (bool, error) {
		response, err := r.client.send(ctx, http.MethodGet, address, "", nil)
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
func (l listing) shards(folder string) ([]listedFile, error) {
	shards, err := shardsOf(folder)
	lacking := slices.IndexFunc(shards, func(name string) bool { return !l.has(name) })
	switch {
	case lacking < 0:
		return l.only(shards...), err
	case l.has(singleFile):
		// The model was saved again as one file, and its old index stayed.
		return l.only(singleFile), nil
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

// fetchAll fetches those of the listed files that the snapshot lacks, or has only the start of.
func (r repository) fetchAll(ctx context.Context, commit string, wanted []listedFile, report func(done, total int64)) error {
	var files []*file
	for _, listed := range wanted {
		entry := filepath.Join(r.snapshotDir(commit), listed.Name)
		if listed.Bytes == 0 || !isWhole(entry, listed.Bytes) {
			path := (&url.URL{Path: "/" + r.id + "/resolve/" + commit + "/" + listed.Name}).EscapedPath()
			files = append(files, &file{name: listed.Name, address: r.client.Endpoint + path, entry: entry})
		}
	}
	if err := inParallel(ctx, files, r.describe); err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f *file) bool { return isWhole(f.entry, f.bytes) })
	if len(files) == 0 {
		return nil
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
		response, err := r.client.send(ctx, http.MethodHead, f.address, "", func(response *http.Response) bool {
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
