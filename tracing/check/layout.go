package check

import "troupe/messages"

// The engine gets these numbers from the methods of [messages.Layout]. The checker
// works them out for itself, or it would agree with a mistake in those.

// groups returns how many groups the model has.
func (e *epoch) groups() messages.Group {
	if e.Layout.PagesPerBlock[messages.Window] > 0 {
		return 2
	}
	return 1
}

// blockOf returns the index of the block in which a position lies.
func blockOf(position int) int { return position / messages.BlockTokens }

// blocksBefore returns how many blocks have a position before end.
func blocksBefore(end int) int {
	if end <= 0 {
		return 0
	}
	return blockOf(end-1) + 1
}

// firstRead returns the earliest block of g that the token at position attends to.
func (e *epoch) firstRead(g messages.Group, position int) int {
	earlierKeys := e.Layout.WindowTokens - 1
	if g == messages.Full || position <= earlierKeys {
		return 0
	}
	return blockOf(position - earlierKeys)
}

// peakPages returns the most pages that a request of some length holds at once,
// if it advances by chunkTokens a step.
func (e *epoch) peakPages(tokens, chunkTokens int) int {
	fullBlocks := blocksBefore(tokens)
	// It keeps the window that ends with its last whole block. At worst its chunk
	// then begins on the last position of the next block.
	behind := blocksBefore(e.Layout.WindowTokens - 1)
	ahead := blocksBefore(messages.BlockTokens - 1 + chunkTokens)
	windowBlocks := min(fullBlocks, behind+ahead)
	return fullBlocks*e.Layout.PagesPerBlock[messages.Full] + windowBlocks*e.Layout.PagesPerBlock[messages.Window]
}
