package runner

import (
	"fmt"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// A chained row is planned before the row that it follows has reported, so it comes
// with no tokens. It is filled in twice from that row's result.
//
// The device does so for the forward pass, which can thus be queued behind the round
// before. The host does so while that pass runs, and the row is then like any other:
// its penalties, bans and noise all follow from the slot's tokens.

// sequel is what a chained row needs of the row before it.
type sequel struct {
	// round is the number of that row's round.
	round uint64
	// sequence is its place in the round.
	sequence int
	// earliest is the position of its first pick.
	earliest int
	// spread counts its drafts, each of which may add a pick.
	spread int
	// tokens has its last pick, and then the guesses for the positions after that. Like
	// the position, they are known only once the round has been collected.
	tokens []int32
	// position is that of the last pick.
	position int
}

// newSequel describes the row at a place in a round that has been queued.
func newSequel(w *work, rd *round, sequence int) *sequel {
	firstPick := w.Position + len(w.Tokens) - w.Drafts
	return &sequel{
		round: rd.number, sequence: sequence, earliest: firstPick, spread: w.Drafts,
		tokens: make([]int32, 1+rd.shape.drafts), position: firstPick,
	}
}

// learn takes the row's result.
func (s *sequel) learn(result *messages.RowResult) {
	if result.NonFinite {
		// Its picks and drafts may lie outside the vocabulary. The front discards the
		// chained row, so token 0 stands in for them.
		return
	}
	accepted := len(result.Tokens) - 1
	s.position += accepted
	s.tokens[0] = result.Tokens[accepted]
	copy(s.tokens[1:], result.Drafts)
}

// sequelFor returns what a chained row follows, and narrows the row to what that can give.
func (r *Runner) sequelFor(row *messages.Row) (*sequel, error) {
	if row.Slot < 0 || row.Slot >= len(r.slots) || r.slots[row.Slot].request != row.Request ||
		r.slots[row.Slot].sequel == nil || row.Start != nil {
		return nil, fmt.Errorf("slot %d has no pick for its chained row to follow", row.Slot)
	}
	before := r.slots[row.Slot].sequel
	if last := row.Position + row.Spread; before.earliest < row.Position || before.earliest+before.spread > last {
		return nil, fmt.Errorf("it may go on from %d to %d, but its chained row must begin between %d and %d",
			before.earliest, before.earliest+before.spread, row.Position, last)
	}
	row.Position = before.earliest
	row.Spread = before.spread
	row.Drafts = min(row.Drafts, len(before.tokens)-1)
	return before, nil
}

// resolve turns a chained row into the one that the front would have sent, had it
// waited. The row that it follows has been collected.
func (w *work) resolve() {
	w.Chained = false
	w.Position = w.follows.position
	w.Spread = 0
	w.Tokens = w.follows.tokens[:1+w.Drafts]
	w.slot.replace(w.Position, w.Tokens)
	w.sequence.Keys = int32(w.End())
}

// queueChaining has the device fill in the chained rows of a round of shape s.
func (r *Runner) queueChaining(s shape) {
	in, before := r.forwardArrays(s), r.outputs.arrays(r.outputs.shape)
	r.device.Chain(ops.Chaining{
		Sequences: in.sequences, Links: in.links, Tokens: in.tokens, Positions: in.positions, LastKeys: in.lastWindowKeys,
		PickedTokens: before.pickedTokens, PickedPositions: before.pickedPositions, Drafts: before.drafts,
	})
}
