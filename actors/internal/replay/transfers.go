package replay

import (
	"slices"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/tape"
	"troupe/actors/internal/transfer"
	"troupe/messages"
	"troupe/tracing"
)

// order is a transfer as the recording has it. The replay's own may have other
// numbers, so the two are matched by the request that they serve.
type order struct {
	// number is the one that it had there.
	number uint64
	// request is the one that a load serves, or 0 for a store.
	request uint64
}

// copying is a transfer, and the keepers' part in it.
type copying struct {
	// frame is what the cache ordered.
	frame *messages.Copy
	// recorded is the order that it matches. Its number is 0 while there is none.
	recorded order
	// machine is nil until the transition that ordered it has had its effects.
	machine *transfer.Machine
	// reported says which ranks have finished it.
	reported []bool
	// cancelled is set while a Cancel is on its way to it.
	cancelled bool
	// ended is its last message, once that is on its way to the cache.
	ended *mail.TransferEnded
}

// Observe implements [tracing.Observer]. Only the record of a transfer names its request.
func (p *player) Observe(record *tracing.Record) {
	if ordered, ok := record.Detail.(*tracing.Ordered); ok {
		c := &copying{frame: ordered.Copy, recorded: order{request: ordered.Request}, reported: make([]bool, p.Cache.Ranks)}
		p.copies = append(p.copies, c)
	}
}

// findCopy returns the first transfer that is wanted, or nil.
func (p *player) findCopy(wanted func(*copying) bool) *copying {
	if at := slices.IndexFunc(p.copies, wanted); at >= 0 {
		return p.copies[at]
	}
	return nil
}

func (p *player) copyNumbered(number uint64) *copying {
	return p.findCopy(func(c *copying) bool { return c.frame.ID == number })
}

func (p *player) startTransfer(start mail.StartTransfer) {
	c := p.copyNumbered(start.Copy.ID)
	if at := slices.IndexFunc(p.orders, func(o order) bool { return o.request == c.recorded.request }); at >= 0 {
		c.recorded = p.orders[at]
		p.orders = slices.Delete(p.orders, at, at+1)
	}
	c.machine = transfer.New(start, p.Cache.Ranks)
	p.tellTransfer(c, mail.Born{})
	p.tellTransfer(c, mail.CopyStarted{})
}

func (p *player) expectTransfer(recorded order) {
	if c := p.findCopy(func(c *copying) bool { return c.recorded == order{request: recorded.request} }); c != nil {
		c.recorded = recorded
	} else {
		p.orders = append(p.orders, recorded)
	}
}

// tellTransfer makes one transition of a transfer, whose panic is no fault of the engine.
func (p *player) tellTransfer(c *copying, message mail.Message) {
	if c.ended != nil {
		return
	}
	effects, failure := p.out.Run(c.machine, message)
	if failure != nil {
		effects, _ = p.out.Run(c.machine, mail.Crashed{Failure: *failure, Lost: message})
	}
	for _, effect := range effects {
		if ended, ok := effect.Message.(mail.TransferEnded); ok {
			c.ended = &ended
		}
	}
}

func (p *player) playTransfer(cue tape.Cue) {
	c := p.findCopy(func(c *copying) bool { return c.recorded.number == cue.Number })
	switch {
	case c == nil && cue.Kind == tape.TransferEnded:
		p.orders = slices.DeleteFunc(p.orders, func(o order) bool { return o.number == cue.Number })
	case c == nil:
	case cue.Kind == tape.TransferEnded:
		p.endCopy(c)
	case cue.Kind == tape.CopyDone:
		p.reportCopy(c, cue.Rank, cue.Failed)
	case cue.Kind == tape.TransferCrashed:
		p.tellTransfer(c, mail.Crashed{})
	case c.cancelled:
		c.cancelled = false
		p.tellTransfer(c, mail.Cancel{})
	}
}

func (p *player) reportCopy(c *copying, rank int, failed bool) {
	if c.reported[rank] {
		return
	}
	c.reported[rank] = true
	done := &messages.CopyDone{ID: c.frame.ID, Epoch: c.frame.Epoch}
	if failed {
		done.Error = "it failed in the recording"
	}
	p.recordChild(tracing.Keeper, rank, &tracing.Returned{ID: done.ID})
	p.tellTransfer(c, mail.CopyDone{Rank: rank, Report: done})
}

// endCopy has the keepers finish until the transfer ends, and tells the cache.
func (p *player) endCopy(c *copying) {
	if p.crashed() {
		return
	}
	for rank := 0; rank < len(c.reported) && c.ended == nil; rank++ {
		p.reportCopy(c, rank, false)
	}
	p.copies = slices.DeleteFunc(p.copies, func(other *copying) bool { return other == c })
	if c.ended != nil {
		p.tell(*c.ended)
	}
}

// endUnrecordedCopies ends those that no cue will. The end of a store may start the
// next, which waits for the next cue.
func (p *player) endUnrecordedCopies() {
	for _, c := range slices.Clone(p.copies) {
		if c.recorded.number == 0 {
			p.endCopy(c)
		}
	}
}
