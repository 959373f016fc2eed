package check

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// request is a request as one epoch's scheduler has it.
type request struct {
	holder
	number uint64
	// stream is nil if the request's own actor has made no record.
	stream *stream
	// sequence is the stream's. While it is nil, content is not judged.
	sequence *sequence
	// images has the positions of each image.
	images []tracing.Span
	// These are as in [tracing.Enqueued].
	reply, prompt          uint64
	promptTokens, priority int

	// placed is set from its admission until it gives back its blocks.
	placed bool
	// chain has a link for each whole block that it has found or committed since.
	chain []link
	// computed positions have KV that counts.
	computed int
	// reached is how far reported steps have written, rejected drafts included.
	reached int
	// step is the newest in flight that has a row for it, or nil.
	step *step
	// row is that row.
	row *messages.Row
	// lastPick is the newest token that the workers have reported for it.
	lastPick int32
	// nonFinite is set once a row has had non-finite logits since it was placed.
	nonFinite bool
	// late is set while it has a row in flight whose masks did not come in time.
	late bool
	// parked is set if it only holds blocks from the last epoch, and is not enqueued.
	parked bool

	// generation is that of the workers that were last given its slot, or 0.
	generation uint64
	slot       int
	// tables are the page tables in that slot.
	tables [messages.MaxGroups]table
}

func (r *request) insideImage(position int) bool {
	for _, image := range r.images {
		if image.Start < position && position < image.End {
			return true
		}
	}
	return false
}

// fits reports whether the pool alone could hold r's peak at a length of tokens.
func (c *Checker) fits(r *request, tokens int) bool {
	chunk := 1 + c.DraftTokens
	for _, image := range r.images {
		chunk = max(chunk, image.End-image.Start)
	}
	return c.peakPages(tokens, chunk) <= c.Pages[messages.Device]
}

func (c *Checker) enqueue(detail *tracing.Enqueued) *tracing.Violation {
	r := &request{
		holder: holder{held: map[*block]bool{}}, number: detail.Request, stream: c.streams[detail.Request], images: detail.Images,
		reply: detail.Reply, prompt: detail.Prompt, promptTokens: detail.PromptTokens, priority: detail.Priority,
	}
	if r.stream != nil && r.stream.sequence != nil {
		r.sequence = r.stream.sequence
		r.promptTokens = len(r.sequence.prompt.Tokens)
		r.images = spansOf(r.sequence.prompt.Images)
	}
	if c.requests[r.number] != nil {
		return broken(holdsHaveOwners, r.number, nil, "request %d was submitted again before it left", r.number)
	}
	if !c.fits(r, detail.Tokens) {
		return broken(waitingHoldsNothing, r.number, nil, "request %d, of %d tokens, can never fit the pool", r.number, detail.Tokens)
	}
	c.requests[r.number] = r
	if r.stream != nil {
		r.stream.startOver(c.canaries)
	}
	return nil
}

func spansOf(images []messages.Image) (spans []tracing.Span) {
	for _, image := range images {
		spans = append(spans, tracing.Span{Start: image.Start, End: image.Start + image.Tokens})
	}
	return spans
}

func unknown(request uint64) *tracing.Violation {
	return broken(holdsHaveOwners, request, nil, "request %d is not in this epoch", request)
}

func (c *Checker) place(detail *tracing.Placed) *tracing.Violation {
	r := c.requests[detail.Request]
	if r == nil {
		return unknown(detail.Request)
	}
	chain, violation := c.judgePlace(r, detail)
	if violation != nil {
		return violation
	}
	r.placed = true
	r.nonFinite = false
	r.chain = chain
	r.computed = detail.HitTokens
	r.reached = detail.HitTokens
	if r.stream != nil {
		r.stream.hitTokens = detail.HitTokens
	}
	c.countPlaced(r, +1)
	delete(c.pinning, tracing.Owner{Actor: tracing.Request, ID: r.number})
	return nil
}

// judgePlace checks that a hit is whole and is r's own, and returns its chain.
func (c *Checker) judgePlace(r *request, detail *tracing.Placed) ([]link, *tracing.Violation) {
	hit := detail.HitTokens
	if r.placed || r.parked || hit < 0 || hit%messages.BlockTokens != 0 || hit >= detail.Tokens || r.insideImage(hit) {
		return nil, broken(hitsAreValid, r.number, nil, "request %d cannot resume at %d of %d tokens", r.number, hit, detail.Tokens)
	}
	end := blockOf(hit)
	var full []*block
	for g := range c.groups() {
		first := c.firstRead(g, hit)
		found := make([]*block, end-first)
		for b := range r.held {
			switch {
			case b.group != g || b.index < first:
			case b.index >= end:
				return nil, broken(hitsAreValid, r.number, nil, "request %d holds %s blocks past its resume point %d", r.number, g, hit)
			case b.tier == messages.Device && b.named() != nil:
				found[b.index-first] = b
			}
		}
		if missing := slices.Index(found, nil); missing >= 0 {
			return nil, broken(hitsAreValid, r.number, nil, "request %d resumes at %d without %s block %d", r.number, hit, g, first+missing)
		}
		if g == messages.Full {
			full = found
		}
	}
	if r.sequence == nil {
		return nil, nil
	}
	return r.judgeHit(full)
}

func (c *Checker) displace(detail *tracing.Displaced) *tracing.Violation {
	r := c.requests[detail.Request]
	if r == nil {
		return unknown(detail.Request)
	}
	if violation := c.judgeDisplace(r, detail); violation != nil {
		return violation
	}
	if r.placed && r.step != nil {
		for _, s := range c.steps {
			s.keepChain(r)
		}
	}
	if r.placed {
		c.countPlaced(r, -1)
	}
	if c.scorers[r.prompt] == r {
		delete(c.scorers, r.prompt)
	}
	r.placed = false
	r.chain = nil
	r.generation = 0
	if detail.Gone {
		delete(c.requests, r.number)
		// Its slot may go on naming it, and must not keep its prompt alive.
		r.stream = nil
		r.sequence = nil
	}
	return nil
}

func (c *Checker) judgeDisplace(r *request, detail *tracing.Displaced) *tracing.Violation {
	if detail.By != 0 {
		if violation := c.judgePreemption(r, detail.By); violation != nil {
			return violation
		}
	}
	switch {
	case len(r.held) == 0:
		return nil
	case detail.Gone:
		return broken(holdsHaveOwners, r.number, r.some(), "request %d has gone but holds %d blocks", r.number, len(r.held))
	default:
		return broken(waitingHoldsNothing, r.number, r.some(), "request %d is back in the queue with %d blocks", r.number, len(r.held))
	}
}
