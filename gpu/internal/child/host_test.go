package child

import (
	"errors"
	"reflect"
	"testing"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// refusingStore fails once to pin its second piece.
type refusingStore struct {
	ops.Store
	// refusal is nil once it has been given.
	refusal error
}

func (s *refusingStore) GrowHost(first, _ int) (err error) {
	if first > 0 {
		err = s.refusal
		s.refusal = nil
	}
	return err
}

func TestKeptPagesArePinnedWithNoFreeMemory(t *testing.T) {
	tier := newHostTier(3, growBytes, 2)
	tier.available = func() int64 { return 0 }
	tier.keptPages = 2
	for page := range tier.pages {
		if err := tier.pinPiece(&refusingStore{}); (err == nil) != (page < tier.keptPages) {
			t.Errorf("page %d gave %v", page, err)
		}
	}
}

func TestOnlyAFaultOfTheCardEndsTheGrowth(t *testing.T) {
	grow := func(refusal error) (reports []messages.HostReady, err error) {
		tier := newHostTier(2, growBytes, 2)
		tier.available = func() int64 { return 1 << 40 }
		tier.pause(false)
		err = tier.grow(t.Context(), &refusingStore{refusal: refusal}, func(r *messages.HostReady) { reports = append(reports, *r) })
		return reports, err
	}
	shortfall := "the host tier serves with 0.25 GiB of its 0.50 GiB until it can grow: out of memory; " +
		"free some memory, or lower --kv-offloading-size"
	want := []messages.HostReady{{Pages: 1}, {Pages: 1, Shortfall: shortfall}, {Pages: 2}}
	if got, err := grow(errors.New("out of memory")); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v", got, err)
	}
	if got, err := grow(&ops.Fault{Cause: "the context is lost"}); err == nil || len(got) != 1 {
		t.Errorf("after a fault, got %+v and %v", got, err)
	}
}
