package check

import (
	"hash/maphash"
	"slices"
	"sort"

	"troupe/messages"
	"troupe/tracing"
)

// sequence is what a request really consists of. The prompt comes from the
// request's own record and the rest from the workers, so none of it is the
// scheduler's word.
type sequence struct {
	// prompt shares its slices with the request.
	prompt *tracing.Prompted
	// picks has the tokens that were delivered, and then those that the workers have
	// reported since.
	picks []int32
}

func (s *sequence) length() int { return len(s.prompt.Tokens) + len(s.picks) }

// tokens returns those of the whole block at index.
func (s *sequence) tokens(index int) (tokens [messages.BlockTokens]int32) {
	start := index * messages.BlockTokens
	prompt := s.prompt.Tokens
	fromPrompt := copy(tokens[:], prompt[min(start, len(prompt)):])
	copy(tokens[fromPrompt:], s.picks[max(0, start-len(prompt)):])
	return tokens
}

// images returns the keys of the images that overlap the block at index.
func (s *sequence) images(index int) (keys []tracing.ImageKey) {
	start := index * messages.BlockTokens
	images := s.prompt.Images
	first := sort.Search(len(images), func(i int) bool { return images[i].Start+images[i].Tokens > start })
	for _, image := range images[first:] {
		if image.Start >= start+messages.BlockTokens {
			break
		}
		keys = append(keys, tracing.ImageKey{Hash: image.Hash, Offset: image.Start - start})
	}
	return keys
}

// digest stands for a salt and all the tokens and images up to the end of a block.
// The checker makes its own, since a mistake in the engine's hash could give two
// prefixes one name. It is never 0.
type digest uint64

// digestSeed is drawn at start, so no client can choose prompts with one digest.
var digestSeed = maphash.MakeSeed()

func digestAfter[T comparable](before digest, part T) digest {
	type pair struct {
		before digest
		part   T
	}
	return digest(maphash.Comparable(digestSeed, pair{before, part})) | 1
}

// link is one whole block of a placed request.
type link struct {
	// content is the name under which the request found or committed the block.
	content *tracing.Content
	// prefix is the digest of the request's own sequence up to the block's end.
	prefix digest
}

// extend returns chain with a link for the next block, which content claims to
// name. If it does not, extend says what differs.
func (s *sequence) extend(chain []link, content *tracing.Content) (longer []link, difference string) {
	index := len(chain)
	if (index+1)*messages.BlockTokens > s.length() {
		return nil, "tokens that the request does not have yet"
	}
	tokens := s.tokens(index)
	images := s.images(index)
	switch {
	case content.Tokens != tokens:
		return nil, "other tokens"
	case !slices.Equal(content.Images, images):
		return nil, "other images"
	case index == 0 && content.Salt != s.prompt.Salt:
		return nil, "another salt"
	case index > 0 && content.Parent != chain[index-1].content.Hash:
		return nil, "another parent"
	}
	var prefix digest
	if index == 0 {
		prefix = digestAfter(0, s.prompt.Salt)
	} else {
		prefix = chain[index-1].prefix
	}
	prefix = digestAfter(prefix, tokens)
	for _, image := range images {
		prefix = digestAfter(prefix, image)
	}
	return append(chain, link{content: content, prefix: prefix}), ""
}

// named returns the block whose name and KV b has or is being loaded with, or nil.
func (b *block) named() *block {
	if b.content != nil {
		return b
	}
	return b.source
}

// judgeHit proves that all that r holds of a hit is its own content, and returns
// the hit's chain. The hit has the given blocks of the full group.
func (r *request) judgeHit(full []*block) ([]link, *tracing.Violation) {
	chain := make([]link, 0, len(full))
	for _, b := range full {
		var difference string
		chain, difference = r.sequence.extend(chain, b.named().content)
		if difference != "" {
			return nil, broken(hitsAreValid, r.number, b.named(),
				"foreign content: full block %d of request %d has %s", b.index, r.number, difference)
		}
	}
	// The chain is now the request's own. Every group must follow it, and each block
	// must have been computed after the same prefix.
	var foreign *block
	for held := range r.held {
		b := held.named()
		if b == nil || sameName(b.content, chain[b.index].content) && (b.prefix == 0 || b.prefix == chain[b.index].prefix) {
			continue
		}
		if foreign == nil || b.id < foreign.id {
			foreign = b
		}
	}
	if foreign != nil {
		return nil, broken(hitsAreValid, r.number, foreign,
			"foreign content: %s block %d of request %d was computed for another sequence", foreign.group, foreign.index, r.number)
	}
	return chain, nil
}

// judgeNames checks that the names under which r commits blocks continue its own
// chain, and returns the chain with them. The first group to commit a block adds
// its link, and the other must give it the same name.
func (r *request) judgeNames(detail *tracing.Blocks, blocks []*block) ([]link, *tracing.Violation) {
	chain := r.chain
	for i, b := range blocks {
		content := detail.Blocks[i].Content
		var difference string
		switch {
		case b.index == len(chain):
			chain, difference = r.sequence.extend(chain, content)
		case b.index > len(chain):
			difference = "a parent that was never committed"
		case !sameName(content, chain[b.index].content):
			difference = "another name in the other group"
		}
		if difference != "" {
			return nil, broken(findableIsFinal, r.number, b,
				"block %d does not continue the chain of request %d: it has %s", b.id, r.number, difference)
		}
	}
	return chain, nil
}

func sameName(a, b *tracing.Content) bool {
	return a == b || a.Hash == b.Hash && a.Parent == b.Parent && a.Tokens == b.Tokens && a.Salt == b.Salt && slices.Equal(a.Images, b.Images)
}

// addPicks notes the tokens that a step picked, of which the last has the given
// position. Picks that do not follow the sequence's end are left out, so that
// nobody may deliver them or commit a block with them.
func (s *sequence) addPicks(picks []int32, lastPosition int) {
	if s.length()+len(picks) == lastPosition+1 {
		s.picks = append(s.picks, picks...)
	}
}
