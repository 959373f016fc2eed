package child

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// growBytes is the most that is pinned at once. Pinning stalls other processes'
// CUDA calls, and a pause takes effect only between pieces.
const growBytes = 128 << 20

// A tier that could not grow tries again, waiting twice as long each time. The
// memory may be that of a neighbour that ends.
const (
	firstGrowRetry   = 250 * time.Millisecond
	longestGrowRetry = time.Minute
)

// hostTier pins the host pages a piece at a time, while the server serves.
// Where the host cannot give them all, the server serves with those that it got.
type hostTier struct {
	// pages is the size of the whole tier, and piecePages what is pinned at once.
	pages, piecePages int
	// keptPages counts the pages, from the first, that an earlier keeper has left resident.
	keptPages int
	// pageBytes is the size of one page on this rank.
	pageBytes int64
	// ranks is how many keepers may be pinning a piece at the same moment.
	ranks int64
	// available reads the host's free memory.
	available func() int64
	// ready counts the pages that are pinned.
	ready atomic.Int64
	// allowed is false while the front has paused the pinning.
	allowed atomic.Bool
	// wake tells grow that allowed has been set.
	wake chan struct{}
}

func newHostTier(pages int, pageBytes int64, ranks int) *hostTier {
	return &hostTier{
		pages: pages, piecePages: int(max(1, growBytes/pageBytes)), pageBytes: pageBytes, ranks: int64(ranks),
		available: AvailableBytes, wake: make(chan struct{}, 1),
	}
}

func (h *hostTier) readyPages() int { return int(h.ready.Load()) }

func (h *hostTier) pause(paused bool) {
	h.allowed.Store(!paused)
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// grow returns when the tier is whole or ctx ends. It reports each piece, and the
// first shortfall. It fails only if the card does.
func (h *hostTier) grow(ctx context.Context, store ops.Store, report func(*messages.HostReady)) error {
	warned := false
	retry := firstGrowRetry
	for h.readyPages() < h.pages && h.awaitAllowed(ctx) {
		err := h.pinPiece(store)
		if _, lost := errors.AsType[*ops.Fault](err); lost {
			return err
		}
		if err == nil {
			retry = firstGrowRetry
			report(&messages.HostReady{Pages: h.readyPages()})
			continue
		}
		if !warned {
			warned = true
			report(&messages.HostReady{Pages: h.readyPages(), Shortfall: h.explain(err)})
		}
		select {
		case <-time.After(retry):
		case <-ctx.Done():
		}
		retry = min(2*retry, longestGrowRetry)
	}
	return nil
}

// awaitAllowed waits out a pause. It returns false if ctx has ended.
func (h *hostTier) awaitAllowed(ctx context.Context) bool {
	for !h.allowed.Load() && ctx.Err() == nil {
		select {
		case <-h.wake:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// pinPiece looks at the free memory first, since the kernel answers a shortage by
// killing a process and not with an error. Kept pages take no more of it.
func (h *hostTier) pinPiece(store ops.Store) error {
	ready := h.readyPages()
	count := min(h.piecePages, h.pages-ready)
	newPages := min(count, ready+count-h.keptPages)
	free := h.available()
	if newPages > 0 && free < h.ranks*int64(newPages)*h.pageBytes+hostMarginBytes {
		return fmt.Errorf("this machine or its cgroup has only %s available", gibibytes(free))
	}
	if err := store.GrowHost(ready, count); err != nil {
		return err
	}
	h.ready.Add(int64(count))
	return nil
}

// explain gives sizes as --kv-offloading-size does, summed over the ranks.
func (h *hostTier) explain(cause error) string {
	size := func(pages int) string { return gibibytes(int64(pages) * h.pageBytes * h.ranks) }
	return fmt.Sprintf("the host tier serves with %s of its %s until it can grow: %v; free some memory, or lower --kv-offloading-size",
		size(h.readyPages()), size(h.pages), cause)
}
