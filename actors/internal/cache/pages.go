package cache

import (
	"troupe/actors/internal/blockgroup"
	"troupe/messages"
)

// makeUsable frees the pages before end that have not been usable so far.
func (c *Cache) makeUsable(tier messages.Tier, end int) {
	end = min(end, c.Pages[tier])
	for page := end - 1; page >= c.usablePages[tier]; page-- {
		c.shared.Free[tier] = append(c.shared.Free[tier], messages.Page(page))
	}
	c.usablePages[tier] = max(c.usablePages[tier], end)
}

// freePages counts pages with no block, those not yet usable included.
func (c *Cache) freePages(tier messages.Tier) int {
	return len(c.shared.Free[tier]) + c.Pages[tier] - c.usablePages[tier]
}

// idlePages counts the pages of blocks that nothing holds.
func (c *Cache) idlePages(tier messages.Tier) (pages int) {
	for _, group := range c.groups {
		pages += group.Count(tier).CachedBlocks * group.PagesPerBlock
	}
	return pages
}

// availablePages counts the pages that new blocks could have now.
func (c *Cache) availablePages(tier messages.Tier) int {
	return len(c.shared.Free[tier]) + c.idlePages(tier)
}

// blockPages is what one more block costs in all groups.
func (c *Cache) blockPages() (pages int) {
	for _, group := range c.groups {
		pages += group.PagesPerBlock
	}
	return pages
}

// makeFree evicts, choosing victims across the groups, until so many pages are
// free. That many must be available.
func (c *Cache) makeFree(tier messages.Tier, pages int) {
	lacking := pages - len(c.shared.Free[tier])
	if lacking <= 0 {
		return
	}
	var victims [messages.MaxGroups][]blockgroup.Victim
	for kind, group := range c.groups {
		victims[kind] = group.Victims(tier, lacking)
	}
	var chosen [messages.MaxGroups]int
	for lacking > 0 {
		kind := firstToGo(victims[:])
		victims[kind] = victims[kind][1:]
		chosen[kind]++
		lacking -= c.groups[kind].PagesPerBlock
	}
	for kind, group := range c.groups {
		group.Evict(tier, chosen[kind])
	}
}

// firstToGo returns the group whose next victim comes before those of the others.
func firstToGo(victims [][]blockgroup.Victim) (first int) {
	for kind, next := range victims {
		if len(victims[first]) == 0 || len(next) > 0 && next[0].Before(victims[first][0]) {
			first = kind
		}
	}
	return first
}
