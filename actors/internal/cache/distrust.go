package cache

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// DistrustRow follows non-finite logits in a row of a step that is in flight. Every
// block that its request read or wrote becomes unfindable in both tiers.
func (c *Cache) DistrustRow(stepNumber uint64, row int) {
	at := slices.IndexFunc(c.steps, func(s *step) bool { return s.number == stepNumber })
	s := c.steps[at].sequences[row]
	for kind, group := range c.groups {
		s.tables[kind].Forget()
		for tier := range messages.Tier(messages.Tiers) {
			group.Forget(tier, s.job.Contents[:s.committed])
		}
	}
	c.forgot(tracing.Distrust{Scope: tracing.DistrustRequest, Request: s.job.Request, Step: stepNumber}, 0)
}

// DistrustDevice makes the device's KV unfindable, and what a store is reading from
// it. The number is that of the supervisor's note.
func (c *Cache) DistrustDevice(number uint64) {
	c.forgetAll(messages.Device)
	c.forgot(tracing.Distrust{Scope: tracing.DistrustDevice}, number)
}

func (c *Cache) distrustAll(number uint64) {
	c.forgetAll(messages.Device)
	c.forgetAll(messages.Host)
	c.note(&tracing.Cleared{})
	c.forgot(tracing.Distrust{Scope: tracing.DistrustAll}, number)
}

func (c *Cache) forgetAll(tier messages.Tier) {
	for _, group := range c.groups {
		group.ForgetAll(tier)
	}
}

// forgot ends a distrust. It must come last, so that a crash before it leaves the
// next cache to do the rest.
func (c *Cache) forgot(what tracing.Distrust, number uint64) {
	c.refusal = refusal{}
	c.note(&tracing.Forgot{Distrust: what, Number: number})
}
