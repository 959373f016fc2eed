package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
)

var errChecksum = errors.New("its checksum is wrong, so it was discarded")

// fetch puts one file in the cache, unless another process does so first.
func (r repository) fetch(ctx context.Context, f *file, meter *meter) (err error) {
	lock, err := r.lockBlob(ctx, f)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := r.reopenIfCut(ctx, f); err != nil {
		return err
	}
	if !exists(f.entry) && !exists(f.blob) {
		// What an earlier run left may be the bad part, so one fresh try is fair.
		if err = r.fetchBlob(ctx, f, meter); errors.Is(err, errChecksum) {
			err = r.fetchBlob(ctx, f, meter)
		}
		if err != nil {
			return err
		}
	}
	meter.set(f, f.bytes)
	return r.client.link(f.blob, f.entry)
}

func (r repository) fetchBlob(ctx context.Context, f *file, meter *meter) (err error) {
	out, err := os.OpenFile(f.partial(), os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	p := &partial{file: f, out: out, meter: meter, sum: checksumFor(f)}
	if p.written, err = io.Copy(p.sum, out); err != nil {
		return err
	}
	if p.bytes-p.written > r.client.pieceBytes {
		if err := p.fetchPieces(ctx, r.client); err != nil && !errors.Is(err, errNoRanges) {
			return err
		}
	}
	furthest := p.written
	err = r.client.retry(ctx, mostAttempts, func() (advanced bool, err error) {
		err = p.resume(ctx, r.client)
		advanced = p.written > furthest
		furthest = max(furthest, p.written)
		return advanced, err
	})
	if err != nil {
		return err
	}
	if !p.intact() {
		return errors.Join(errChecksum, os.Remove(f.partial()))
	}
	if err := out.Sync(); err != nil || exists(f.blob) {
		return err
	}
	return os.Rename(f.partial(), f.blob)
}

// checksumFor returns the hash that a file's etag is: SHA-256 for a large file,
// and Git's object id for a small one.
func checksumFor(f *file) hash.Hash {
	if len(f.etag) == hex.EncodedLen(sha256.Size) {
		return sha256.New()
	}
	sum := sha1.New()
	sum.Write(fmt.Appendf(nil, "blob %d\x00", f.bytes))
	return sum
}

// partial is a blob on its way to disk.
type partial struct {
	*file
	out     *os.File
	meter   *meter
	sum     hash.Hash
	written int64
}

// resume asks for what is still missing.
func (p *partial) resume(ctx context.Context, client *Client) error {
	if p.written >= p.bytes {
		return nil
	}
	byteRange := ""
	if p.written > 0 {
		byteRange = fmt.Sprintf("bytes=%d-", p.written)
	}
	response, err := client.send(ctx, http.MethodGet, p.address, byteRange, nil)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusPartialContent {
		p.written = 0
		p.sum = checksumFor(p.file)
	}
	_, err = io.CopyBuffer(p, io.LimitReader(response.Body, p.bytes-p.written), make([]byte, 1<<20))
	if err == nil && p.written < p.bytes {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Write stores the next bytes and reports the progress.
func (p *partial) Write(data []byte) (int, error) {
	count, err := p.store(data)
	p.meter.set(p.file, p.written)
	return count, err
}

// store never appends. Where a file system ignores locks, two processes then put
// the same bytes in the same places.
func (p *partial) store(data []byte) (int, error) {
	count, err := p.out.WriteAt(data, p.written)
	p.sum.Write(data[:count])
	p.written += int64(count)
	return count, err
}

// intact checks the size, and the checksum if the etag is one. A mirror's may not be.
func (p *partial) intact() bool {
	want, err := hex.DecodeString(p.etag)
	isChecksum := err == nil && len(want) == p.sum.Size()
	return p.written == p.bytes && (!isChecksum || string(want) == string(p.sum.Sum(nil)))
}
