package catalog

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// entry is one published block.
type entry struct {
	tracing.Block
	Use
	// gone is set once the block has been withdrawn, or has a later entry.
	gone bool
	// accused is set once a violation has named it.
	accused bool
}

// history has one group's published blocks in one tier, least recently used first.
// A use moves a block to the end and leaves a gap. So a step only appends, and a
// snapshot only reads straight through memory, which a linked list would not allow.
type history struct {
	// entries has the blocks and the gaps.
	entries []entry
	// gaps counts the entries that are gone.
	gaps int
}

// tier has the published blocks of all groups in one tier.
type tier struct {
	// groups is indexed by [messages.Group].
	groups [messages.MaxGroups]history
	// at has, at the first page of each block, its index in its history plus one.
	at []int32
	// taken says which pages belong to those blocks.
	taken []bool
}

func newTier(pages int) tier { return tier{at: make([]int32, pages), taken: make([]bool, pages)} }

func (t *tier) add(group messages.Group, e entry) {
	h := &t.groups[group]
	if h.gaps > len(h.entries)/2 {
		t.closeGaps(h)
	}
	h.entries = append(h.entries, e)
	t.at[e.Pages[0]] = int32(len(h.entries))
	for _, page := range e.Pages {
		t.taken[page] = true
	}
}

// remove takes out the entry of a block, and reports whether it had one.
func (t *tier) remove(group messages.Group, b *tracing.Block) (removed entry, ok bool) {
	at := t.at[b.Pages[0]]
	if at == 0 {
		return entry{}, false
	}
	h := &t.groups[group]
	removed = h.entries[at-1]
	h.entries[at-1] = entry{gone: true}
	h.gaps++
	t.at[b.Pages[0]] = 0
	for _, page := range b.Pages {
		t.taken[page] = false
	}
	return removed, true
}

func (t *tier) closeGaps(h *history) {
	h.entries = slices.DeleteFunc(h.entries, func(e entry) bool { return e.gone })
	h.gaps = 0
	for i := range h.entries {
		t.at[h.entries[i].Pages[0]] = int32(i + 1)
	}
}
