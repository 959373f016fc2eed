package hub

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// link makes a snapshot's entry for a blob. It is relative, so that the cache
// can be moved or mounted. On a file system with no symbolic links the entry is a hard
// link, or else the blob itself, as huggingface_hub leaves it there.
func (c *Client) link(blob, entry string) error {
	target, err := filepath.Rel(filepath.Dir(entry), blob)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(entry), 0o777); err != nil {
		return err
	}
	if exists(entry) {
		return nil
	}
	_ = os.Remove(entry) // There may be a dangling link.
	if c.symlink(target, entry) == nil || c.hardLink(blob, entry) == nil || exists(entry) {
		return nil
	}
	return os.Rename(blob, entry)
}

// lockBlob waits for the lock that huggingface_hub takes on a blob. Closing the file
// releases it.
func (r repository) lockBlob(ctx context.Context, f *file) (*os.File, error) {
	folder := filepath.Join(filepath.Dir(r.root), ".locks", filepath.Base(r.root))
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(folder, f.etag+".lock"), os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return nil, err
	}
	// Any other error means a file system without locks, which partial.store allows for.
	isTaken := func() bool {
		return errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
	}
	if !isTaken() {
		return lock, nil
	}
	r.client.Logger.Info("waiting for another process that is downloading "+f.name+" of "+r.id, "lock", lock.Name())
	for isTaken() {
		if err := pause(ctx, 100*time.Millisecond); err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	return lock, nil
}
