package catalog

import (
	"cmp"
	"maps"
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// Snapshot is what a new cache starts from.
type Snapshot struct {
	// Groups has the blocks of each group in each tier.
	Groups [messages.MaxGroups][messages.Tiers]Blocks
	// Running has the requests that held blocks, oldest first.
	Running []tracing.Found
	// Distrust is what made blocks lost. The cache must note that it has forgotten each.
	Distrust []tracing.Forgot
	// LastBlock is the highest number that a block has had.
	LastBlock tracing.BlockID
	// Uses is the highest of all [Blocks.UsedAt].
	Uses uint64
}

// Blocks is one group's published blocks in one tier.
type Blocks struct {
	// Kept can be trusted. The least recently used comes first.
	Kept []tracing.Block
	// UsedAt matches Kept, and orders its blocks against those of other groups.
	UsedAt []uint64
	// Lost are distrusted, or were named by a violation.
	Lost []tracing.Block
}

// KeepsAny reports whether any block can be trusted.
func (s *Snapshot) KeepsAny() bool {
	for _, tiers := range s.Groups {
		if slices.ContainsFunc(tiers[:], func(b Blocks) bool { return len(b.Kept) > 0 }) {
			return true
		}
	}
	return false
}

// Snapshot applies the distrust to the list. It changes nothing: the catalog
// follows the new cache's records like any others.
func (c *Catalog) Snapshot() *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &Snapshot{LastBlock: c.lastBlock, Uses: c.uses}
	var lostTiers [messages.Tiers]bool
	lostNames := map[messages.Hash]bool{}
	for what, note := range c.distrust {
		s.Distrust = append(s.Distrust, tracing.Forgot{Distrust: what, Number: note.number})
		switch what.Scope {
		case tracing.DistrustRequest:
			for _, content := range note.contents {
				lostNames[content.Hash] = true
			}
		case tracing.DistrustDevice:
			lostTiers[messages.Device] = true
		case tracing.DistrustAll:
			lostTiers[messages.Device] = true
			lostTiers[messages.Host] = true
		}
	}
	// Sorted, so that a simulation replays exactly.
	slices.SortFunc(s.Distrust, func(a, b tracing.Forgot) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Request, b.Request), cmp.Compare(a.Step, b.Step))
	})
	for group := range c.byUse {
		for tier := range c.byUse[group] {
			s.Groups[group][tier] = split(&c.byUse[group][tier], func(e *entry) bool {
				return lostTiers[tier] || e.accused || lostNames[e.Content.Hash]
			})
		}
	}
	for _, request := range slices.Sorted(maps.Keys(c.running)) {
		s.Running = append(s.Running, tracing.Found{Request: request, Contents: c.running[request]})
	}
	return s
}

func split(byUse *list, lost func(*entry) bool) Blocks {
	blocks := Blocks{Kept: make([]tracing.Block, 0, byUse.Len()), UsedAt: make([]uint64, 0, byUse.Len())}
	for e := range byUse.All() {
		if lost(e) {
			blocks.Lost = append(blocks.Lost, e.Block)
		} else {
			blocks.Kept = append(blocks.Kept, e.Block)
			blocks.UsedAt = append(blocks.UsedAt, e.usedAt)
		}
	}
	return blocks
}
