package blockgroup

import (
	"troupe/actors/internal/chain"
	"troupe/messages"
)

// Policy is what sets one kind of KV apart from another. A point is the boundary
// before a block: a request that resumes at point 3 computes from position 48.
type Policy interface {
	// FirstBlock returns the earliest block that the token at a position reads.
	FirstBlock(position int) int
	// ResumePoint returns the furthest point, up to end and outside every image,
	// for which all the blocks that are needed are present.
	ResumePoint(end int, images []messages.Image, present func(block int) bool) int
	// PeakBlocks returns how many blocks a request of some length needs at once,
	// when it advances by chunkTokens a step.
	PeakBlocks(tokens, chunkTokens int) int
	// Kept returns the blocks to keep for a request that may resume near a point.
	Kept(point int) Span
	// Worth returns the rank of one of a request's blocks.
	Worth(block int, points Points) Rank
}

// Span is the blocks [First, End).
type Span struct{ First, End int }

func (s Span) has(block int) bool { return s.First <= block && block < s.End }

// Points are the places in a request at which later ones are likely to resume.
type Points struct {
	// PromptEnd counts the whole blocks of its prompt.
	PromptEnd int
	// Branch is where its prompt parts from a cached one, or 0.
	Branch int
}

// Policies returns the policy of each group of a layout.
func Policies(layout messages.Layout) []Policy {
	if layout.Groups() == 1 {
		return []Policy{fullAttention{replyRank: Point}}
	}
	return []Policy{messages.Full: fullAttention{replyRank: Reply}, messages.Window: windowAttention{layout}}
}

// OutsideImages returns the furthest point up to end that splits no image.
func OutsideImages(end int, images []messages.Image) int {
	for {
		image, inside := chain.InsideImage(images, end*messages.BlockTokens)
		if !inside {
			return end
		}
		end = image.Start / messages.BlockTokens
	}
}

// fullAttention reads every position so far.
type fullAttention struct {
	// replyRank is lower than a prompt's only beside a window group, where a reply's
	// blocks are of no use without the window at its end.
	replyRank Rank
}

func (fullAttention) FirstBlock(int) int { return 0 }

func (fullAttention) ResumePoint(end int, images []messages.Image, present func(int) bool) int {
	point := 0
	for point < end && present(point) {
		point++
	}
	return OutsideImages(point, images)
}

func (fullAttention) PeakBlocks(tokens, _ int) int { return messages.Blocks(tokens) }

func (fullAttention) Kept(point int) Span { return Span{End: point} }

func (f fullAttention) Worth(block int, points Points) Rank {
	if block < points.PromptEnd {
		return Point
	}
	return f.replyRank
}

// windowAttention reads the last [messages.Layout.WindowTokens] positions.
type windowAttention struct{ layout messages.Layout }

// slackBlocks is how many blocks a point keeps beyond its window. Gemma 4's
// template rewrites the last few tokens of a prompt in the following turn.
const slackBlocks = 4

func (w windowAttention) FirstBlock(position int) int {
	return w.layout.FirstBlock(messages.Window, position)
}

// ResumePoint walks back from the end, and looks at each block at most once.
func (w windowAttention) ResumePoint(end int, images []messages.Image, present func(int) bool) int {
	// Blocks [have, end) are known to be present.
	have := end
	for {
		end = OutsideImages(end, images)
		have = min(have, end)
		first := w.FirstBlock(end * messages.BlockTokens)
		for have > first && present(have-1) {
			have--
		}
		if have <= first {
			return end
		}
		// That block is missing, so the point must lie before it.
		end = have - 1
	}
}

func (w windowAttention) PeakBlocks(tokens, chunkTokens int) int {
	return w.layout.PeakBlocks(messages.Window, tokens, chunkTokens)
}

func (w windowAttention) Kept(point int) Span {
	return Span{First: max(0, w.FirstBlock(point*messages.BlockTokens)-slackBlocks), End: point}
}

func (w windowAttention) Worth(block int, points Points) Rank {
	switch {
	case w.Kept(points.Branch).has(block):
		return Branch
	case w.Kept(points.PromptEnd).has(block):
		return Point
	}
	return Spare
}
