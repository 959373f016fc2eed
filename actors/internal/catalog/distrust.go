package catalog

import (
	"slices"

	"troupe/tracing"
)

// A worker notes non-finite logits as its step reports, and the scheduler may be at
// any point then. The request may have left under that step. Or the scheduler may
// have yet to commit the blocks of the step before, which this one has read. The
// note covers the request's blocks in both cases.

// distrust is the latest note of one [tracing.Distrust].
type distrust struct {
	// number is as in [tracing.Distrusted].
	number uint64
	// contents names the blocks of a distrusted request.
	contents []*tracing.Content
}

// departure is a request that left while a step was in flight.
type departure struct {
	Running
	// step is the newest that was in flight.
	step uint64
}

func (c *Catalog) noteDistrust(note *tracing.Distrusted) {
	contents := slices.Clone(c.running[note.Request].Contents)
	for _, left := range c.departures {
		if left.Request == note.Request {
			contents = append(contents, left.Contents...)
		}
	}
	c.distrust[note.Distrust] = &distrust{number: note.Number, contents: contents}
}

// extendDistrust adds a block that a request has committed to any note about that request.
func (c *Catalog) extendDistrust(request uint64, content *tracing.Content) {
	for what, note := range c.distrust {
		if what.Request == request {
			note.contents = append(note.contents, content)
		}
	}
}

func (c *Catalog) endDistrust(forgot *tracing.Forgot) {
	if note := c.distrust[forgot.Distrust]; note != nil && forgot.Number >= note.number {
		delete(c.distrust, forgot.Distrust)
	}
}

// depart keeps the names of a request's blocks until the steps in flight have ended.
func (c *Catalog) depart(request uint64) {
	if c.newestStep != 0 {
		c.departures = append(c.departures, departure{Running: c.running[request], step: c.newestStep})
	}
	delete(c.running, request)
}

// endStep follows the end of a step, and so of all before it.
func (c *Catalog) endStep(step uint64) {
	c.departures = slices.DeleteFunc(c.departures, func(left departure) bool { return left.step <= step })
	if c.newestStep == step {
		c.newestStep = 0
	}
}
