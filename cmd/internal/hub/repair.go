package hub

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
)

// isWhole reports whether the file at path is there, and is no shorter than the hub's.
func isWhole(path string, hubBytes int64) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() >= hubBytes
}

// reopenIfCut turns a cached file that has lost its end back into an unfinished download.
// A full disk or an interrupted copy of the cache leaves such a file. The caller holds its lock.
func (r repository) reopenIfCut(ctx context.Context, f *file) error {
	content := f.entry
	if info, err := os.Lstat(f.entry); err != nil || !info.Mode().IsRegular() {
		content = f.blob
	}
	if isWhole(f.entry, f.bytes) || !exists(content) || isWhole(content, f.bytes) {
		return nil
	}
	edited, err := r.isEdited(ctx, f, content)
	if err != nil {
		return err
	}
	if edited {
		r.client.Logger.Warn("keeping " + f.entry + ", which differs from the hub's; if nobody edited it, delete " + content)
		return nil
	}
	r.client.Logger.Warn(f.entry + " has lost its end, which is fetched again")
	if err := os.Rename(content, f.partial()); err != nil {
		return err
	}
	// Where the entry was a hard link, the blob is the same short file.
	if !isWhole(f.blob, f.bytes) {
		if err := os.Remove(f.blob); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// isEdited reports whether a short file differs from the start of the hub's. People edit
// configs and templates in the cache, but not weights.
func (r repository) isEdited(ctx context.Context, f *file, content string) (edited bool, err error) {
	if strings.HasSuffix(f.name, ".safetensors") {
		return false, nil
	}
	ours, err := os.ReadFile(content)
	if err != nil {
		return false, err
	}
	theirs := make([]byte, len(ours))
	err = r.client.retry(ctx, mostAttempts, func() (bool, error) {
		response, err := r.client.send(ctx, http.MethodGet, f.address, "", nil)
		if err != nil {
			return false, err
		}
		_, err = io.ReadFull(response.Body, theirs)
		return false, errors.Join(err, response.Body.Close())
	})
	return !bytes.Equal(ours, theirs), err
}
