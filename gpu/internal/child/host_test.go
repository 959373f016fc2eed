package child

import (
	"errors"
	"slices"
	"testing"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// pinningStore notes what it pins. Its pieces have one page each.
type pinningStore struct {
	ops.Store
	// pinned has the pages in the order of their pinning.
	pinned []int
	// refusal is given once for page 1, and is then nil.
	refusal error
	// reports has what the tier told the front.
	reports []messages.HostReady
}

func (s *pinningStore) GrowHost(first, _ int) (err error) {
	if first == 1 && s.refusal != nil {
		err = s.refusal
		s.refusal = nil
		return err
	}
	s.pinned = append(s.pinned, first)
	return nil
}

// tier returns a paused tier on a host with so much free memory.
func (s *pinningStore) tier(pages int, freeBytes int64) *hostTier {
	tier := newHostTier(s, pages, growBytes, 2, func(r *messages.HostReady) { s.reports = append(s.reports, *r) })
	tier.available = func() int64 { return freeBytes }
	return tier
}

const plentyOfBytes = 1 << 40

func TestACopyPinsOnlyItsOwnPiecesEvenInAPause(t *testing.T) {
	store := &pinningStore{}
	tier := store.tier(4, plentyOfBytes)
	if err := tier.pinForCopy([]messages.Page{3, 1, 3}); err != nil || !slices.Equal(store.pinned, []int{3, 1}) {
		t.Fatalf("the copy pinned %v (%v)", store.pinned, err)
	}
	tier.pause(false)
	if err := tier.grow(t.Context()); err != nil || !slices.Equal(store.pinned, []int{3, 1, 0, 2}) {
		t.Errorf("the tier pinned %v (%v)", store.pinned, err)
	}
	if want := []messages.HostReady{{Pages: 0}, {Pages: 0}, {Pages: 2}, {Pages: 4}}; !slices.Equal(store.reports, want) {
		t.Errorf("the reports are %+v", store.reports)
	}
}

func TestOnlyAFaultOfTheCardStopsACopy(t *testing.T) {
	pin := func(refusal error) error {
		store := &pinningStore{refusal: refusal}
		return store.tier(2, plentyOfBytes).pinForCopy([]messages.Page{1})
	}
	if refused, lost := pin(errors.New("out of memory")), pin(&ops.Fault{}); refused != nil || lost == nil {
		t.Errorf("a refusal gave %v, and a fault %v", refused, lost)
	}
}

func TestKeptPagesArePinnedWithNoFreeMemory(t *testing.T) {
	tier := new(pinningStore).tier(3, 0)
	tier.keptPages = 2
	for page := range tier.pages {
		if err := tier.pin(page); (err == nil) != (page < tier.keptPages) {
			t.Errorf("page %d gave %v", page, err)
		}
	}
}

func TestOnlyAFaultOfTheCardEndsTheGrowth(t *testing.T) {
	grow := func(refusal error) ([]messages.HostReady, error) {
		store := &pinningStore{refusal: refusal}
		tier := store.tier(2, plentyOfBytes)
		tier.pause(false)
		err := tier.grow(t.Context())
		return store.reports, err
	}
	shortfall := "the host tier serves with 0.25 GiB of its 0.50 GiB until it can grow: out of memory; " +
		"free some memory, or lower --kv-offloading-size"
	want := []messages.HostReady{{Pages: 1}, {Pages: 1, Shortfall: shortfall}, {Pages: 2}}
	if got, err := grow(errors.New("out of memory")); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v and %v", got, err)
	}
	if got, err := grow(&ops.Fault{Cause: "the context is lost"}); err == nil || len(got) != 1 {
		t.Errorf("after a fault, got %+v and %v", got, err)
	}
}
