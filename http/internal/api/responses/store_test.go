package responses

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"troupe/http/internal/jsonvalue"
)

// nextTurn returns a record that adds one item to those of previous, which may be nil.
func nextTurn(previous *record, id, itemID string, textBytes int) *record {
	value := objectOf("id", jsonvalue.NewString(itemID)).With("content", jsonvalue.NewString(strings.Repeat("a", textBytes)))
	next := &record{response: response{ID: id}, items: []*storedItem{newStoredItem(value, true)}}
	if previous != nil {
		next.items = slices.Concat(previous.items, next.items)
	}
	return next
}

// checkStore counts the store's memory anew, and compares its index with its records.
func checkStore(t *testing.T, s *store) {
	t.Helper()
	bytes := 0
	used := map[*storedItem]bool{}
	for _, element := range s.records {
		r := element.Value.(*record)
		bytes += r.ownBytes()
		for _, item := range r.items {
			used[item] = true
		}
	}
	for item := range used {
		bytes += item.bytes
		if s.item(item.id()) != item {
			t.Fatalf("%s is in a record, but cannot be found", item.id())
		}
	}
	if bytes != s.bytes || bytes > s.mostBytes || len(used) != len(s.items) || s.order.Len() != len(s.records) {
		t.Fatalf("%d bytes and %d items are in use; the store counts %d and %d, and may have %d bytes", bytes, len(used), s.bytes, len(s.items), s.mostBytes)
	}
}

func TestStoreCountsEachItemOnceAndStaysInItsBound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := newStore(100 << 10)
	someID := func() string { return fmt.Sprint("resp_", random.IntN(40)) }
	// A request holds what it follows, and that may be dropped before it ends.
	var running []*record
	for step := range 5000 {
		switch random.IntN(5) {
		case 0:
			s.delete(someID())
		case 1, 2:
			running = append(running, nextTurn(s.get(someID()), someID(), fmt.Sprint("item_", step), random.IntN(8<<10)))
		default:
			if len(running) > 0 {
				s.put(running[0])
				running = running[1:]
			}
		}
		checkStore(t, s)
	}
}

func TestStoreDropsWhatWasUsedLongestAgo(t *testing.T) {
	const textBytes = 10 << 10
	s := newStore(4 * textBytes)
	for _, id := range []string{"a", "b", "c"} {
		s.put(nextTurn(nil, id, "item_"+id, textBytes))
	}
	s.get("a")
	s.put(nextTurn(nil, "d", "item_d", textBytes))
	for id, want := range map[string]bool{"a": true, "b": false, "c": true, "d": true} {
		if got := s.get(id) != nil; got != want {
			t.Errorf("%s is stored: %v, want %v", id, got, want)
		}
	}
}
