package blockgroup

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// A committed block stays private if its name is taken, as when two requests compute
// one prompt at once. On the host it also does while its store waits for a step.

func (g *Group) addPrivate(b *block) {
	if !b.private {
		private := g.tiers[b.tier].private
		private[b.Content.Hash] = append(private[b.Content.Hash], b)
		b.private = true
	}
}

func (g *Group) removePrivate(b *block) {
	if !b.private {
		return
	}
	b.private = false
	private := g.tiers[b.tier].private
	private[b.Content.Hash] = slices.DeleteFunc(private[b.Content.Hash], func(twin *block) bool { return twin == b })
	if len(private[b.Content.Hash]) == 0 {
		delete(private, b.Content.Hash)
	}
}

// standIn publishes a private twin of a device block that has been evicted. The
// request that holds the twin could otherwise not find its own KV after a restart.
func (g *Group) standIn(evicted *block) {
	twins := g.tiers[messages.Device].private[evicted.Content.Hash]
	if at := slices.IndexFunc(twins, func(twin *block) bool { return !twin.forgotten }); at >= 0 {
		g.publish(twins[at], tracing.Owner{})
	}
}
