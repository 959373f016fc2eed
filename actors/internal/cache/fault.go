package cache

import "troupe/messages"

// Inject causes one of the faults that lie in the cache, and ignores the others.
// A request that is about to be in a step loses a hold for [messages.FaultInvariant].
func (c *Cache) Inject(target messages.FaultTarget, request uint64) {
	switch target {
	case messages.FaultBlockGroup:
		panic("injected fault in a block group")
	case messages.FaultTransfer:
		c.crashNextTransfer = true
	case messages.FaultInvariant:
		c.sequences[request].tables[messages.Full].Slide(1)
	}
}
