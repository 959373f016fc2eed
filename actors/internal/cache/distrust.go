package cache

import (
	"troupe/messages"
	"troupe/tracing"
)

// DistrustRequest makes every block that a request read or wrote unfindable in both tiers.
func (c *Cache) DistrustRequest(request uint64) {
	s := c.sequences[request]
	for kind, group := range c.groups {
		s.tables[kind].Forget()
		for tier := range messages.Tier(messages.Tiers) {
			group.Forget(tier, s.Contents[:s.committed])
		}
	}
	c.refusal = refusal{}
}

// DistrustDevice forgets device KV, and with it the stores still reading it, and
// then the stores that ended while the faulty step ran.
func (c *Cache) DistrustDevice() {
	c.forgetAll(messages.Device)
	for _, t := range c.overlapped {
		for _, part := range t.parts {
			part.Forget()
		}
	}
}

func (c *Cache) reset() {
	for tier := range messages.Tier(messages.Tiers) {
		c.forgetAll(tier)
	}
	c.note(&tracing.Cleared{})
}

func (c *Cache) forgetAll(tier messages.Tier) {
	for _, group := range c.groups {
		group.ForgetAll(tier)
	}
	c.refusal = refusal{}
}
