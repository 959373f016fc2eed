package grammar

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"

	"troupe/http/internal/budget"
	"troupe/http/internal/text/grammar/pushdown"
)

// maxIdleGrammars bounds the cached grammars and refusals that no request uses.
const maxIdleGrammars = 256

// cache keeps the grammars in use, and the most recently used of the others. Requests
// with one spec share one compilation. A refusal is kept too, since it would recur.
type cache struct {
	limitBytes int

	// mutex guards the rest, and users and cachedBytes in every entry.
	mutex   sync.Mutex
	entries map[cacheKey]*cacheEntry
	// idle has the entries with no users, the least recently used first.
	idle []*cacheEntry
	// bytes is the sum of the entries' cachedBytes.
	bytes int
}

type cacheKey = [sha256.Size]byte

type cacheEntry struct {
	key cacheKey
	// users counts the requests that use the grammar or wait for it.
	users int
	// cachedBytes is the machine's size, or 0 while it does not fit in the cache.
	cachedBytes int

	// lock has an entry while a user reads or compiles the result below.
	lock    chan struct{}
	machine *pushdown.Machine
	refusal error
}

func newCache(limitBytes int) *cache {
	return &cache{limitBytes: limitBytes, entries: map[cacheKey]*cacheEntry{}}
}

// use returns the machine for key, which stays in use until ctx ends. If grammars in
// use have filled the cache, the machine counts against the request instead.
func (c *cache) use(ctx context.Context, key cacheKey, compile func() (*pushdown.Machine, error)) (*pushdown.Machine, error) {
	entry := c.enter(key)
	inUse := false
	defer func() {
		if inUse {
			context.AfterFunc(ctx, func() { c.leave(entry) })
		} else {
			c.leave(entry)
		}
	}()
	machine, err := entry.result(ctx, compile)
	if err == nil && !c.fit(entry, machine.Bytes()) {
		_, err = budget.Admit(ctx, machine.Bytes())
	}
	inUse = err == nil
	return machine, err
}

// result compiles the grammar unless that is done. If the user who is compiling
// leaves, the next one starts again.
func (e *cacheEntry) result(ctx context.Context, compile func() (*pushdown.Machine, error)) (*pushdown.Machine, error) {
	select {
	case e.lock <- struct{}{}:
		defer func() { <-e.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if e.machine != nil || e.refusal != nil {
		return e.machine, e.refusal
	}
	machine, err := compile()
	e.machine = machine
	if errors.Is(err, ErrRefused) {
		e.refusal = err
	}
	return machine, err
}

func (c *cache) enter(key cacheKey) *cacheEntry {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry := c.entries[key]
	if entry == nil {
		entry = &cacheEntry{key: key, lock: make(chan struct{}, 1)}
		c.entries[key] = entry
	}
	if entry.users == 0 {
		c.idle = slices.DeleteFunc(c.idle, func(e *cacheEntry) bool { return e == entry })
	}
	entry.users++
	return entry
}

// fit makes room for an entry's machine, or returns false if those in use leave none.
func (c *cache) fit(entry *cacheEntry, bytes int) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if entry.cachedBytes > 0 {
		return true
	}
	usedBytes := c.bytes
	for _, e := range c.idle {
		usedBytes -= e.cachedBytes
	}
	if usedBytes+bytes > c.limitBytes {
		return false
	}
	for c.bytes+bytes > c.limitBytes {
		c.evictOldest()
	}
	entry.cachedBytes = bytes
	c.bytes += bytes
	return true
}

func (c *cache) leave(entry *cacheEntry) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry.users--
	switch {
	case entry.users > 0:
	case entry.cachedBytes == 0 && entry.refusal == nil:
		c.remove(entry)
	default:
		c.idle = append(c.idle, entry)
		if len(c.idle) > maxIdleGrammars {
			c.evictOldest()
		}
	}
}

func (c *cache) evictOldest() {
	c.remove(c.idle[0])
	c.idle = slices.Delete(c.idle, 0, 1)
}

func (c *cache) remove(entry *cacheEntry) {
	delete(c.entries, entry.key)
	c.bytes -= entry.cachedBytes
	if entry.machine != nil {
		entry.machine.Retire()
	}
}
