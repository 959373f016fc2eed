package check

import "troupe/tracing"

// Resume returns a checker that has seen some blocks published in pools of a shape, and
// nothing else. Any epoch may then begin and adopt them. It is for a replay, which has
// no record of how they were computed.
func Resume(shape tracing.Began, published []tracing.Blocks) *Checker {
	c := New()
	c.Began = shape
	c.blocks = map[tracing.BlockID]*block{}
	for tier, pages := range shape.Pages {
		c.pages[tier] = make([]*block, pages)
	}
	for _, detail := range published {
		for _, entry := range detail.Blocks {
			c.add(&block{
				id: entry.ID, group: detail.Group, tier: detail.Tier, index: entry.Index, pages: entry.Pages,
				content: entry.Content, findable: true,
			})
		}
	}
	return c
}
