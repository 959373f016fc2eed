package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// A piece is held in memory until all before it are written, so these two bound a
// download's memory to 256 MiB.
const (
	pieceBytes     = 16 << 20
	parallelPieces = 16
)

var errNoRanges = errors.New("the server does not send parts of a file")

// piece is a part of a file that one connection fetches.
type piece struct {
	// offset is where data belongs in the file.
	offset int64
	// data has the piece's size, and the first filled bytes of it have arrived.
	data   []byte
	filled int
	// done gets the outcome.
	done chan error
}

// pieceFetcher fetches the pieces of one file.
type pieceFetcher struct {
	client *Client
	file   *file
	meter  *meter
	// storage is where the hub last redirected to, or nil. Asking the hub for each piece
	// would spend its rate limit.
	storage atomic.Pointer[string]
	// arrived counts the file's bytes that are on disk or in pieces.
	arrived atomic.Int64
}

// fetchPieces fetches what is missing over several connections. It writes in order, so the
// file on disk is always a prefix from which any client can resume.
func (p *partial) fetchPieces(ctx context.Context, client *Client) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fetcher := &pieceFetcher{client: client, file: p.file, meter: p.meter}
	fetcher.arrived.Store(p.written)
	started := make(chan *piece, parallelPieces)
	go fetcher.startPieces(ctx, p.written, started)
	var failure error
	for next := range started {
		if err := <-next.done; failure == nil {
			failure = err
		}
		if failure == nil {
			_, failure = p.store(next.data)
		}
		if failure != nil {
			cancel()
		}
		client.pieces.Release(1)
	}
	if failure == nil && p.written < p.bytes {
		return ctx.Err()
	}
	return failure
}

// startPieces starts each piece once the client has room for it, and closes started after
// the last or when ctx ends.
func (f *pieceFetcher) startPieces(ctx context.Context, offset int64, started chan<- *piece) {
	defer close(started)
	for ; offset < f.file.bytes; offset += f.client.pieceBytes {
		if f.client.pieces.Acquire(ctx, 1) != nil {
			return
		}
		next := &piece{offset: offset, data: make([]byte, min(f.client.pieceBytes, f.file.bytes-offset)), done: make(chan error, 1)}
		go func() {
			next.done <- f.client.retry(ctx, mostAttempts, func() (advanced bool, err error) {
				before := next.filled
				err = f.fill(ctx, next)
				return next.filled > before, err
			})
		}()
		started <- next
	}
}

// fill asks for what a piece still lacks.
func (f *pieceFetcher) fill(ctx context.Context, p *piece) error {
	first, last := p.offset+int64(p.filled), p.offset+int64(len(p.data))-1
	response, err := f.ask(ctx, fmt.Sprintf("bytes=%d-%d", first, last))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusPartialContent || !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", first)) {
		return permanent{errNoRanges}
	}
	const reportBytes = 1 << 20
	for p.filled < len(p.data) && err == nil {
		var count int
		count, err = io.ReadFull(response.Body, p.data[p.filled:min(len(p.data), p.filled+reportBytes)])
		p.filled += count
		f.meter.set(f.file, f.arrived.Add(int64(count)))
	}
	return err
}

// ask tries the storage's address first, and then the hub's, since the first one expires.
func (f *pieceFetcher) ask(ctx context.Context, byteRange string) (*http.Response, error) {
	if storage := f.storage.Load(); storage != nil {
		response, err := f.client.send(ctx, http.MethodGet, *storage, byteRange, nil)
		if refused, ok := errors.AsType[*refusal](err); !ok || transient(refused) {
			return response, err
		}
	}
	response, err := f.client.send(ctx, http.MethodGet, f.file.address, byteRange, nil)
	if err == nil {
		f.storage.Store(new(response.Request.URL.String()))
	}
	return response, err
}
