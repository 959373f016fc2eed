package runner

import (
	"fmt"

	"troupe/messages"
)

// A chained row is planned before the row that it follows has reported, so it comes
// with no tokens. Steps run one after another, and by its turn the slot has that row's
// result. The row is filled in from there, and is then like any other: its penalties,
// bans and noise all follow from the slot's tokens.

// sequel is what a chained row needs of the row before it.
type sequel struct {
	// sampled is false if that row made no pick, so that nothing can be chained to it.
	sampled bool
	// position is that of its last pick.
	position int
	// pick is that token.
	pick int32
	// drafts are the guesses for the positions after it.
	drafts []int32
}

// sequelOf returns how a row that has been computed goes on.
func sequelOf(row *messages.Row, result *messages.RowResult) sequel {
	if !row.Sample {
		return sequel{}
	}
	firstPick := row.Position + len(row.Tokens) - row.Drafts
	if result.NonFinite {
		// Its picks and drafts may lie outside the vocabulary. The front discards the
		// chained row, so token 0 stands in for them.
		return sequel{sampled: true, position: firstPick, drafts: make([]int32, len(result.Drafts))}
	}
	accepted := len(result.Tokens) - 1
	return sequel{sampled: true, position: firstPick + accepted, pick: result.Tokens[accepted], drafts: result.Drafts}
}

// resolve turns a chained row into the one that the front would have sent, had it waited.
func (r *Runner) resolve(row *messages.Row) error {
	if row.Slot < 0 || row.Slot >= len(r.slots) || r.slots[row.Slot].request != row.Request || !r.slots[row.Slot].sequel.sampled {
		return fmt.Errorf("slot %d has no pick for its chained row to follow", row.Slot)
	}
	next := r.slots[row.Slot].sequel
	if last := row.Position + row.Spread; next.position < row.Position || next.position > last {
		return fmt.Errorf("it goes on at %d, but its chained row must begin between %d and %d", next.position, row.Position, last)
	}
	row.Chained = false
	row.Position = next.position
	row.Spread = 0
	row.Drafts = min(row.Drafts, len(next.drafts))
	row.Tokens = append([]int32{next.pick}, next.drafts[:row.Drafts]...)
	return nil
}
