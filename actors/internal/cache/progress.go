package cache

import (
	"troupe/actors/internal/blockgroup"
	"troupe/messages"
)

// A running request stores a resume point on the host every [Config.ProgressTokens],
// so that it need not start over if the device's KV is lost. It keeps the last two,
// since the newer may not have arrived yet.

// progressPoint returns the last of those points that is not after a block, or 0.
func (c *Cache) progressPoint(s *Sequence, block int) int {
	if c.ProgressTokens == 0 || c.Pages[messages.Host] == 0 {
		return 0
	}
	every := c.ProgressTokens / messages.BlockTokens
	return blockgroup.OutsideImages(max(0, block-block%every), s.job.Images)
}

// inheritProgress makes a request that comes back answer for the points that it stored before.
func (c *Cache) inheritProgress(s *Sequence) {
	newer := c.progressPoint(s, s.committed)
	s.progress = [2]int{c.progressPoint(s, newer-1), newer}
}

func (c *Cache) storeProgress(s *Sequence) {
	point := c.progressPoint(s, s.committed)
	if point <= s.progress[1] {
		return
	}
	c.dropProgress(s, s.progress[0], s.progress[1])
	s.progress = [2]int{s.progress[1], point}
	c.keep(s, point, blockgroup.Progress)
}

// dropProgress gives up what a point keeps and a later one does not.
func (c *Cache) dropProgress(s *Sequence, point, later int) {
	for _, group := range c.groups {
		kept := group.Policy.Kept(point)
		if end := min(kept.End, group.Policy.Kept(later).First); kept.First < end {
			group.DropProgress(s.job.Contents[kept.First:end], s.points)
		}
	}
}

func (c *Cache) dropAllProgress(s *Sequence) {
	c.dropProgress(s, s.progress[0], s.progress[1])
	for _, group := range c.groups {
		kept := group.Policy.Kept(s.progress[1])
		group.DropProgress(s.job.Contents[kept.First:kept.End], s.points)
	}
}
