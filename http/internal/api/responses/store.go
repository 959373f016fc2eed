package responses

import (
	"container/list"
	"sync"

	"troupe/http/internal/jsonvalue"
)

// What the store's own structures are counted as.
const (
	recordBytes     = 1024
	storedItemBytes = 160
	pointerBytes    = 8
)

// storedItem is one item of a conversation. Every response that follows it shares it,
// so a conversation takes its own size however many turns it has.
type storedItem struct {
	// value is the item's JSON, which has an id.
	value jsonvalue.Value
	// bytes is the memory that it takes.
	bytes int
	// findable means that the server made the id, so that an item_reference may name it.
	// An id that a client chose could hide another client's item.
	findable bool
	// users counts the places that it has in stored records. The store's mutex guards it.
	users int
}

func newStoredItem(value jsonvalue.Value, findable bool) *storedItem {
	return &storedItem{value: value, bytes: storedItemBytes + value.MemoryBytes(), findable: findable}
}

func (i *storedItem) id() string { return i.value.Get("id").Text() }

// record is a response with the whole of its conversation, so that it needs no other
// record. It never changes.
type record struct {
	response response
	// items are the conversation's, in order. The response's output comes last.
	items []*storedItem
	// responseBytes is the memory of response, and replyBytes what sending it takes.
	responseBytes, replyBytes int
}

func (r *record) inputItems() []*storedItem { return r.items[:len(r.items)-len(r.response.Output)] }

// ownBytes is the record's memory without that of its items.
func (r *record) ownBytes() int { return recordBytes + r.responseBytes + pointerBytes*cap(r.items) }

// store keeps the records that were used last. Any goroutine may use it.
type store struct {
	// mostBytes bounds bytes.
	mostBytes int

	// mutex guards the fields below.
	mutex sync.Mutex
	// bytes is the memory of all records and of the items that they use.
	bytes int
	// order has the records, starting with the one that was used longest ago.
	order list.List
	// records has each element of order under its response's id.
	records map[string]*list.Element
	// items has the findable items that some record uses, by id.
	items map[string]*storedItem
}

func newStore(mostBytes int) *store {
	return &store{mostBytes: mostBytes, records: map[string]*list.Element{}, items: map[string]*storedItem{}}
}

// put adds a record in place of any with its id, and drops old ones to make room.
func (s *store) put(r *record) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if old := s.records[r.response.ID]; old != nil {
		s.drop(old)
	}
	s.records[r.response.ID] = s.order.PushBack(r)
	s.bytes += r.ownBytes()
	for _, item := range r.items {
		item.users++
		if item.users == 1 {
			s.bytes += item.bytes
			if item.findable {
				s.items[item.id()] = item
			}
		}
	}
	for s.bytes > s.mostBytes {
		s.drop(s.order.Front())
	}
}

func (s *store) drop(element *list.Element) {
	r := s.order.Remove(element).(*record)
	delete(s.records, r.response.ID)
	s.bytes -= r.ownBytes()
	for _, item := range r.items {
		item.users--
		if item.users == 0 {
			s.bytes -= item.bytes
			if item.findable {
				delete(s.items, item.id())
			}
		}
	}
}

// get returns a response's record, or nil. That counts as a use.
func (s *store) get(id string) *record {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	element := s.records[id]
	if element == nil {
		return nil
	}
	s.order.MoveToBack(element)
	return element.Value.(*record)
}

// item returns a findable item, or nil.
func (s *store) item(id string) *storedItem {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.items[id]
}

// delete drops a response, and reports whether it was there.
func (s *store) delete(id string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	element := s.records[id]
	if element != nil {
		s.drop(element)
	}
	return element != nil
}
