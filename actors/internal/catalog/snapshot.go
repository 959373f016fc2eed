package catalog

import (
	"cmp"
	"maps"
	"slices"

	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// Snapshot is what a new cache starts from.
type Snapshot struct {
	// Groups has the blocks of each group in each tier.
	Groups [messages.MaxGroups][messages.Tiers]Blocks
	// Taken says which pages of each tier belong to the blocks that are kept.
	Taken [messages.Tiers][]bool
	// Running has the requests that held blocks, oldest first.
	Running []Running
	// Distrust is what made blocks lost. The cache must note that it has forgotten each.
	Distrust []tracing.Forgot
	// LastBlock is the highest number that a block has had.
	LastBlock tracing.BlockID
	// Uses is the highest of all [Use.At].
	Uses uint64
}

// Running is a request that holds blocks.
type Running struct {
	// Request is its number.
	Request uint64
	// Tokens is its length at admission.
	Tokens int
	// Contents names the blocks that it has found or committed.
	Contents []*tracing.Content
}

// Blocks is one group's published blocks in one tier.
type Blocks struct {
	// Kept can be trusted. The least recently used comes first.
	Kept []tracing.Block
	// Uses matches Kept.
	Uses []Use
	// Lost are distrusted, or were named by a violation.
	Lost []tracing.Block
}

// Use is what a group needs to file a block, so that it need not read the block's content.
type Use struct {
	// Key is that of the content.
	Key chain.Key
	// At orders the block's last use against all others.
	At uint64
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

// DropLost empties the lists of lost blocks, and returns how long they were.
func (s *Snapshot) DropLost() (counts [messages.Tiers][messages.MaxGroups]int) {
	for group := range s.Groups {
		for tier := range s.Groups[group] {
			blocks := &s.Groups[group][tier]
			counts[tier][group] = len(blocks.Lost)
			blocks.Lost = nil
		}
	}
	return counts
}

// Snapshot applies the distrust to the list. It changes nothing: the catalog
// follows the new cache's records like any others.
func (c *Catalog) Snapshot() *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &Snapshot{LastBlock: c.lastBlock, Uses: c.uses}
	var lostTiers [messages.Tiers]bool
	lostKeys := map[chain.Key]bool{}
	for what, note := range c.distrust {
		s.Distrust = append(s.Distrust, tracing.Forgot{Distrust: what, Number: note.number})
		switch what.Scope {
		case tracing.DistrustRequest:
			for _, content := range note.contents {
				lostKeys[chain.KeyOf(content)] = true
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
	for i := range c.tiers {
		s.Taken[i] = slices.Clone(c.tiers[i].taken)
		for group := range c.tiers[i].groups {
			s.Groups[group][i] = c.tiers[i].groups[group].split(s.Taken[i], func(e *entry) bool {
				return lostTiers[i] || e.accused || lostKeys[e.Key]
			})
		}
	}
	for _, request := range slices.Sorted(maps.Keys(c.running)) {
		s.Running = append(s.Running, c.running[request])
	}
	return s
}

// split sorts the blocks into kept and lost, and frees the pages of those that are lost.
func (h *history) split(taken []bool, lost func(*entry) bool) Blocks {
	count := len(h.entries) - h.gaps
	blocks := Blocks{Kept: make([]tracing.Block, 0, count), Uses: make([]Use, 0, count)}
	for i := range h.entries {
		switch e := &h.entries[i]; {
		case e.gone:
		case lost(e):
			blocks.Lost = append(blocks.Lost, e.Block)
			for _, page := range e.Pages {
				taken[page] = false
			}
		default:
			blocks.Kept = append(blocks.Kept, e.Block)
			blocks.Uses = append(blocks.Uses, e.Use)
		}
	}
	return blocks
}
