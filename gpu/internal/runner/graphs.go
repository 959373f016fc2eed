package runner

import "troupe/gpu/internal/ops"

// maxGraphShapes bounds the device memory that graphs take. Shapes past it run eagerly.
const maxGraphShapes = 160

// graphs replays the rounds that it has seen before. Every rank meets the same
// shapes in the same order, so all capture and replay together.
type graphs struct {
	// capturer is nil on a device without graphs.
	capturer ops.Capturer
	// known has nil for a shape that has run but is not captured.
	known map[shape]*captured
	// captured counts the shapes that are.
	captured int
}

// captured is the two halves of a round.
type captured struct {
	// forward and sampling each queue one half.
	forward, sampling func()
	// states is what the first leaves to the second.
	states states
}

// captureIfSeen captures a shape when it comes a second time. The device is then busy
// with that very round, so no step waits for a graph to serve, and shapes that a batch
// only passes through cost nothing.
func (r *Runner) captureIfSeen(s shape) (err error) {
	g := &r.graphs
	if _, seen := g.known[s]; !seen || g.captured == maxGraphShapes {
		g.known[s] = nil
		return nil
	}
	c := &captured{}
	if c.forward, err = g.capturer.Capture(func() { c.states = r.forward(s, r.embed(s, nil)) }); err != nil {
		return err
	}
	if c.sampling, err = g.capturer.Capture(func() { r.sampleAndDraft(s, c.states) }); err != nil {
		return err
	}
	g.known[s] = c
	g.captured++
	return nil
}
