package cache

import (
	"slices"

	"troupe/actors/internal/blockgroup"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// storeBytes bounds one rank's part of a store, and so how long its blocks
// cannot be evicted: about 12 ms at the 44 GB/s of an H200's link.
const storeBytes = 512 << 20

// transfer is the cache's view of a copy between tiers.
type transfer struct {
	// frame is what the keepers get.
	frame *messages.Copy
	// parts has each group's blocks.
	parts []*blockgroup.Copy
	// sequence is the one that waits for a load. It is nil for a store, and once
	// the sequence has been released.
	sequence *Sequence
	// suspect is set if the workers were lost while this store was under way.
	suspect bool
}

// Loaded is the end of the load that a request waited for.
type Loaded struct {
	// Request is the request's number.
	Request uint64
	// OK is false if the blocks did not arrive. The request must then be released.
	OK bool
}

func (c *Cache) newTransfer(to messages.Tier) *transfer {
	c.lastTransfer++
	t := &transfer{frame: &messages.Copy{ID: c.lastTransfer, Epoch: c.epoch, To: to}}
	c.transfers[c.lastTransfer] = t
	return t
}

func (t *transfer) address() mail.Address { return mail.Transfer(t.frame.Epoch, t.frame.ID) }

// order starts a transfer's actor, once the checker has passed its frame.
func (c *Cache) order(t *transfer) {
	for _, part := range t.parts {
		part.AddTo(t.frame)
	}
	ordered := &tracing.Ordered{Copy: t.frame}
	if t.sequence != nil {
		ordered.Request = t.sequence.job.Request
	}
	c.note(ordered)
	c.shared.Out.Do(mail.StartTransfer{Copy: t.frame, Crash: c.crashNextTransfer})
	c.crashNextTransfer = false
}

// startLoad brings the host blocks of a hit to the device.
func (c *Cache) startLoad(s *Sequence, pages int) {
	c.makeFree(messages.Device, pages)
	t := c.newTransfer(messages.Device)
	t.sequence = s
	s.load = t
	for _, table := range s.tables {
		t.parts = append(t.parts, table.Load(t.frame.ID))
	}
	c.order(t)
}

func (c *Cache) cancel(load *transfer) {
	load.sequence = nil
	c.shared.Out.Send(load.address(), mail.Cancel{})
}

// Offload starts to copy waiting blocks to the host tier, unless a store is under
// way. A store holds its blocks until it ends.
func (c *Cache) Offload() {
	if c.store != nil {
		return
	}
	limit := max(int(storeBytes/c.Layout.PageBytes), c.blockPages())
	room := min(limit, c.availablePages(messages.Host))
	var blocks [messages.MaxGroups]int
	pages := 0
	// Window blocks go first: they are the first to be released and evicted.
	for kind, group := range slices.Backward(c.groups) {
		blocks[kind] = min(group.Unstored(), (room-pages)/group.PagesPerBlock)
		pages += blocks[kind] * group.PagesPerBlock
	}
	if pages == 0 {
		return
	}
	c.makeFree(messages.Host, pages)
	t := c.newTransfer(messages.Host)
	for kind, group := range c.groups {
		t.parts = append(t.parts, group.Store(t.frame.ID, blocks[kind]))
	}
	c.store = t
	c.order(t)
}

// SuspectStore follows the loss of the workers. A store that is under way may copy what
// they spoiled, or what the new workers' canaries are about to, so it is made again.
func (c *Cache) SuspectStore() {
	if c.store != nil {
		c.store.suspect = true
	}
}

// RoomIsComing reports whether a transfer or a step holds blocks that serve no
// request, since those are about to come back.
func (c *Cache) RoomIsComing() bool {
	if slices.ContainsFunc(c.steps, func(s *step) bool { return len(s.leftBehind) > 0 }) {
		return true
	}
	for _, t := range c.transfers {
		if t.sequence == nil {
			return true
		}
	}
	return false
}

func (c *Cache) endTransfer(msg mail.TransferEnded) *Loaded {
	t := c.transfers[msg.Transfer]
	delete(c.transfers, msg.Transfer)
	ok := msg.Outcome == mail.Committed
	c.note(&tracing.Copied{
		Transfer: msg.Transfer, To: t.frame.To, OK: ok, Elapsed: msg.Elapsed,
		Bytes: int64(len(t.frame.Source)*c.Ranks) * c.Layout.PageBytes,
	})
	before := c.availablePages(messages.Device)
	for _, part := range t.parts {
		c.settle(t, part, msg.Outcome)
	}
	// A store of running requests' blocks ends in most steps and frees nothing.
	if t.frame.To == messages.Device || c.availablePages(messages.Device) > before {
		c.refusal = refusal{}
	}
	if t == c.store {
		c.store = nil
	}
	s := t.sequence
	if s == nil {
		return nil
	}
	s.load = nil
	if ok {
		for _, table := range s.tables {
			table.Fill()
		}
	}
	return &Loaded{Request: s.job.Request, OK: ok}
}

// settle decides what becomes of one group's part of a transfer that has ended.
func (c *Cache) settle(t *transfer, part *blockgroup.Copy, outcome mail.Outcome) {
	isStore := t.frame.To == messages.Host
	if outcome != mail.Committed {
		if outcome == mail.Broken && !isStore {
			part.ForgetSources()
		}
		part.Abandon()
		return
	}
	part.Arrive()
	switch {
	case t.suspect:
		part.Retry()
	case isStore && len(c.steps) > 0:
		newest := c.steps[len(c.steps)-1]
		part.PassTo(newest.owner())
		newest.stores = append(newest.stores, part)
	default:
		part.Publish()
	}
}
