package child

import (
	"context"
	"errors"
	"fmt"
	"sync"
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
//
// It goes through the pieces in order. A copy that needs later ones pins those itself,
// so the KV that an earlier keeper has left can be loaded at once.
type hostTier struct {
	// store does the pinning.
	store ops.Store
	// report is called after each piece, and at the first shortfall.
	report func(*messages.HostReady)
	// pages is the size of the whole tier.
	pages int
	// piecePages is the size of each piece but the last.
	piecePages int
	// keptPages counts the pages, from the first, that an earlier keeper has left resident.
	keptPages int
	// pageBytes is the size of one page on this rank.
	pageBytes int64
	// ranks is how many keepers may be pinning a piece at the same moment.
	ranks int64
	// available reads the host's free memory.
	available func() int64

	// pinning is held to pin a piece, and to report.
	pinning sync.Mutex
	// pinned has an entry for each piece.
	pinned []atomic.Bool
	// readyPieces counts the pinned pieces before the first that is not. It is
	// guarded by [hostTier.pinning].
	readyPieces int

	// allowed is false while the front has paused the pinning.
	allowed atomic.Bool
	// wake tells [hostTier.grow] that [hostTier.allowed] has been set.
	wake chan struct{}
}

func newHostTier(store ops.Store, pages int, pageBytes int64, ranks int, report func(*messages.HostReady)) *hostTier {
	piecePages := int(max(1, growBytes/pageBytes))
	return &hostTier{
		store: store, report: report, pages: pages, piecePages: piecePages, pageBytes: pageBytes, ranks: int64(ranks),
		available: AvailableBytes, pinned: make([]atomic.Bool, (pages+piecePages-1)/piecePages), wake: make(chan struct{}, 1),
	}
}

func (h *hostTier) readyPages() int { return min(h.readyPieces*h.piecePages, h.pages) }

func (h *hostTier) pause(paused bool) {
	h.allowed.Store(!paused)
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// grow returns when the tier is whole or ctx ends. It fails only if the card does.
func (h *hostTier) grow(ctx context.Context) error {
	warned := false
	retry := firstGrowRetry
	for piece := 0; piece < len(h.pinned) && h.awaitAllowed(ctx); {
		err := h.pin(piece)
		if _, lost := errors.AsType[*ops.Fault](err); lost {
			return err
		}
		if err == nil {
			piece++
			retry = firstGrowRetry
			continue
		}
		if !warned {
			warned = true
			h.reportShortfall(err)
		}
		select {
		case <-time.After(retry):
		case <-ctx.Done():
		}
		retry = min(2*retry, longestGrowRetry)
	}
	return nil
}

// pinForCopy pins the pieces in which some pages lie, even during a pause. It fails
// only if the card does, since a page that could not be pinned can still be copied.
func (h *hostTier) pinForCopy(pages []messages.Page) error {
	var missing []int
	for _, page := range pages {
		if piece := int(page) / h.piecePages; !h.pinned[piece].Load() {
			missing = append(missing, piece)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	err := h.pin(missing...)
	if _, lost := errors.AsType[*ops.Fault](err); lost {
		return err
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

// pin pins those of the pieces that are not pinned yet, and lets no others in between.
func (h *hostTier) pin(pieces ...int) error {
	h.pinning.Lock()
	defer h.pinning.Unlock()
	for _, piece := range pieces {
		if h.pinned[piece].Load() {
			continue
		}
		first := piece * h.piecePages
		count := min(h.piecePages, h.pages-first)
		if err := h.checkMemory(first, count); err != nil {
			return err
		}
		if err := h.store.GrowHost(first, count); err != nil {
			return err
		}
		h.pinned[piece].Store(true)
		for h.readyPieces < len(h.pinned) && h.pinned[h.readyPieces].Load() {
			h.readyPieces++
		}
		h.report(&messages.HostReady{Pages: h.readyPages()})
	}
	return nil
}

// checkMemory fails if the host lacks room for a piece, since the kernel answers a
// shortage by killing a process and not with an error. Kept pages take no more room.
func (h *hostTier) checkMemory(first, count int) error {
	newPages := min(count, first+count-h.keptPages)
	if newPages <= 0 {
		return nil
	}
	if free := h.available(); free < h.ranks*int64(newPages)*h.pageBytes+hostMarginBytes {
		return fmt.Errorf("this machine or its cgroup has only %s available", gibibytes(free))
	}
	return nil
}

// reportShortfall gives sizes as --kv-offloading-size does, summed over the ranks.
func (h *hostTier) reportShortfall(cause error) {
	h.pinning.Lock()
	defer h.pinning.Unlock()
	size := func(pages int) string { return gibibytes(int64(pages) * h.pageBytes * h.ranks) }
	shortfall := fmt.Sprintf("the host tier serves with %s of its %s until it can grow: %v; free some memory, or lower --kv-offloading-size",
		size(h.readyPages()), size(h.pages), cause)
	h.report(&messages.HostReady{Pages: h.readyPages(), Shortfall: shortfall})
}
