package scheduler

import (
	"slices"

	"troupe/actors/internal/chain"
	"troupe/messages"
)

// row describes a share to the workers. It shares memory with the job, which
// only ever appends to its tokens.
func (s share) row() messages.Row {
	j := s.job
	if j.chains() {
		return s.chainedRow()
	}
	end := min(j.planned+s.tokens, j.Tokens.Len())
	row := messages.Row{
		Request: j.Request, Slot: j.slot, Position: j.planned, Tokens: j.Tokens.Range(j.planned, end),
		Drafts: j.planned + s.tokens - end, Sample: end == j.Tokens.Len(),
	}
	if row.Drafts > 0 {
		row.Tokens = slices.Concat(row.Tokens, j.next.Drafts[:row.Drafts])
	}
	if row.Sample && len(j.next.Masks) > 0 {
		row.Masks = j.next.Masks[:1+row.Drafts]
	}
	if j.scoresPrompt() {
		row.Targets = j.Tokens.Range(j.planned+1, min(end+1, j.promptTokens()))
	}
	// A chunk neither begins nor ends inside an image.
	if images := chain.ImagesFrom(j.Images, j.planned); len(images) > 0 {
		row.Images = images[:len(images)-len(chain.ImagesFrom(images, end))]
	}
	if !j.slotStarted {
		row.Start = j.start()
		j.slotStarted = true
	}
	return row
}
