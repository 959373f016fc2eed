package pushdown

import (
	"sync"
	"sync/atomic"
	"weak"

	"troupe/messages"
)

// Cache has the states, transitions and masks of any number of machines, within
// one limit on bytes. Past it, the machines with the most lose theirs. It changes
// only how long a mask takes, never what the mask is.
type Cache struct {
	limitBytes int
	// lastMachine is the number of the latest machine.
	lastMachine atomic.Uint64

	// mutex guards the rest. No parsing happens under it.
	mutex sync.Mutex
	// bytes is the sum over tables.
	bytes int
	// tables has an entry for each machine with anything cached.
	tables map[*Machine]*table
	// frames finds every frame that is still in memory, cached or not.
	frames map[digest]weak.Pointer[frame]
	// sweptFrames is the size of frames when its dead entries were last removed.
	sweptFrames int
}

// table is one machine's part of a cache.
type table struct {
	states      map[digest]*state
	transitions map[digest]*transition
	bytes       int
}

// NewCache returns an empty cache.
func NewCache(limitBytes int) *Cache {
	return &Cache{limitBytes: limitBytes, tables: map[*Machine]*table{}, frames: map[digest]weak.Pointer[frame]{}}
}

// Bytes returns the memory that is cached now.
func (c *Cache) Bytes() int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.bytes
}

func (c *Cache) findFrame(id digest) *frame {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.frames[id].Value()
}

// addFrame returns f, unless another request has built the same frame meanwhile.
func (c *Cache) addFrame(f *frame) *frame {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if known := c.frames[f.id].Value(); known != nil {
		return known
	}
	c.frames[f.id] = weak.Make(f)
	if len(c.frames) > 2*c.sweptFrames {
		c.sweepFrames()
	}
	return f
}

// sweepFrames makes a new map, because a map never shrinks.
func (c *Cache) sweepFrames() {
	alive := map[digest]weak.Pointer[frame]{}
	for id, f := range c.frames {
		if f.Value() != nil {
			alive[id] = f
		}
	}
	c.frames = alive
	c.sweptFrames = len(alive)
}

func (m *Machine) findState(id digest) *state {
	m.cache.mutex.Lock()
	defer m.cache.mutex.Unlock()
	if t := m.cache.tables[m]; t != nil {
		return t.states[id]
	}
	return nil
}

func (m *Machine) findTransition(id digest) *transition {
	m.cache.mutex.Lock()
	defer m.cache.mutex.Unlock()
	if t := m.cache.tables[m]; t != nil {
		return t.transitions[id]
	}
	return nil
}

// addState returns s, or the equal that is cached already.
func (m *Machine) addState(s *state) *state {
	m.store(func(t *table, era uint64) (bytes int) {
		if known := t.states[s.id]; known != nil {
			s = known
			return 0
		}
		s.era = era
		t.states[s.id] = s
		if s.calls.era != era {
			s.calls.era = era
			bytes = m.frameBytes(s.calls)
		}
		return bytes + m.stateBytes(s)
	})
	return s
}

// addTransition returns added, or the equal that is cached already.
func (m *Machine) addTransition(added *transition) *transition {
	m.store(func(t *table, era uint64) (bytes int) {
		if known := t.transitions[added.id]; known != nil {
			added = known
			return 0
		}
		if added.to != nil && added.to.era != era {
			return 0
		}
		added.era = era
		t.transitions[added.id] = added
		return objectBytes
	})
	return added
}

// link caches a transition on the state that it leaves. A state that is not cached
// must keep nothing else alive, and a cached one nothing that is not counted.
func (m *Machine) link(s *state, class int, next *transition) {
	m.store(func(_ *table, era uint64) int {
		if s.era == era && next.era == era {
			s.next[class].Store(next)
		}
		return 0
	})
}

// addMask caches a mask on a state, and on the relaxed state that it was computed for.
func (m *Machine) addMask(s, relaxed *state, mask *messages.Mask) {
	m.store(func(_ *table, era uint64) (bytes int) {
		if relaxed.era != era {
			return 0
		}
		if relaxed.mask.CompareAndSwap(nil, mask) {
			bytes = len(*mask)
		}
		if s.era == era {
			s.mask.Store(relaxed.mask.Load())
		}
		return bytes
	})
}

// store runs change on the machine's table, counts the bytes that it added, and
// makes room if need be.
func (m *Machine) store(change func(t *table, era uint64) (bytes int)) {
	for _, dropped := range m.storeLocked(change) {
		dropped.unlink()
	}
}

func (m *Machine) storeLocked(change func(t *table, era uint64) (bytes int)) (dropped []*table) {
	c := m.cache
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if m.retired {
		return nil
	}
	t := c.tables[m]
	if t == nil {
		t = &table{states: map[digest]*state{}, transitions: map[digest]*transition{}}
		c.tables[m] = t
	}
	bytes := change(t, m.era.Load())
	t.bytes += bytes
	c.bytes += bytes
	if c.bytes <= c.limitBytes {
		return nil
	}
	// Going well below the limit leaves a growing machine room to get work done.
	for c.bytes > c.limitBytes/4*3 {
		dropped = append(dropped, c.remove(c.largest()))
	}
	return dropped
}

func (c *Cache) largest() (largest *Machine) {
	for m, t := range c.tables {
		if largest == nil || t.bytes > c.tables[largest].bytes {
			largest = m
		}
	}
	return largest
}

// remove takes a machine's table out of the cache, and starts a new era for it.
func (c *Cache) remove(m *Machine) *table {
	t := c.tables[m]
	if t == nil {
		return &table{}
	}
	delete(c.tables, m)
	c.bytes -= t.bytes
	m.era.Add(1)
	return t
}

// unlink follows remove. States that requests hold stay valid, but no longer keep
// others alive.
func (t *table) unlink() {
	for _, s := range t.states {
		s.mask.Store(nil)
		for class := range s.next {
			if next := s.next[class].Load(); next != nil && next != rejected {
				s.next[class].Store(nil)
			}
		}
	}
}

// forget drops what is cached for the machine.
func (m *Machine) forget() {
	m.cache.mutex.Lock()
	dropped := m.cache.remove(m)
	m.cache.mutex.Unlock()
	dropped.unlink()
}

// Retire lets the cache let go of the machine. It still works, but caches nothing.
func (m *Machine) Retire() {
	m.cache.mutex.Lock()
	m.retired = true
	m.cache.mutex.Unlock()
	m.forget()
}
