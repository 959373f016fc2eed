package replay

import (
	"encoding/binary"
	"fmt"
	"slices"

	"troupe/actors/internal/chain"
	"troupe/actors/internal/shared"
	"troupe/actors/internal/tape"
	"troupe/messages"
	"troupe/tracing"
)

// standIns makes up tokens, images and salts that are equal wherever the real ones were.
//
// Only the last token of a block tells it from others: it is the number of the first
// job that had the block. So the choices of a prompt can share all of it, even if they
// fill its last block in different ways.
type standIns struct {
	*tape.Recording
	// prompts has those that have been made, by number.
	prompts map[uint64]*prompt
	// contents has the names of the blocks of some jobs, by the job's number.
	contents map[int][]*tracing.Content
	// options is as long as the longest sampling options so far.
	options []int32
}

// prompt is the stand-in for a [tape.Prompt].
type prompt struct {
	// request has its tokens, images and salt.
	request messages.Request
	// shared is what its choices have in common.
	shared *shared.Prompt
}

func (p *prompt) root() chain.Root { return chain.Root{Salt: p.request.CacheSalt} }

// wrongDraft is no job's token.
const wrongDraft = 0

func (s *standIns) job(number int) *tape.Job { return &s.Jobs[number-1] }

// token returns a job's token at a position, which may lie past the recorded ones.
func (s *standIns) token(job, position int) int32 {
	if offset := position % messages.BlockTokens; offset < messages.BlockTokens-1 {
		return int32(-1 - offset)
	}
	for position/messages.BlockTokens < s.job(job).SharedBlocks {
		job = s.job(job).SharesWith
	}
	return int32(job)
}

// tokens returns those at the positions [from, to).
func (s *standIns) tokens(job, from, to int) []int32 {
	tokens := make([]int32, to-from)
	for i := range tokens {
		tokens[i] = s.token(job, from+i)
	}
	return tokens
}

func (s *standIns) promptOf(job int) *prompt {
	number := s.job(job).Prompt
	if s.prompts[number] != nil {
		return s.prompts[number]
	}
	recorded := s.Prompts[number]
	p := &prompt{shared: &shared.Prompt{Number: number, Reply: recorded.Reply}}
	p.request.Prompt = s.tokens(job, 0, recorded.Tokens)
	if recorded.Salt != 0 {
		p.request.CacheSalt = fmt.Sprint("salt ", recorded.Salt)
	}
	for _, image := range recorded.Images {
		p.request.Images = append(p.request.Images, messages.Image{Hash: hashOf(image.Picture), Start: image.Start, Tokens: image.Tokens})
	}
	s.prompts[number] = p
	return p
}

func hashOf(number int) (hash messages.Hash) {
	binary.LittleEndian.PutUint64(hash[:], uint64(number))
	return hash
}

// sequence returns a job's first tokens, which include its prompt.
func (s *standIns) sequence(job, length int) chain.Tokens {
	prompt := s.promptOf(job).request.Prompt
	return chain.Tokens{Prompt: prompt, Output: s.tokens(job, len(prompt), length)}
}

// hash names the whole blocks of a sequence of a job's, as its request would.
func (s *standIns) hash(job int, tokens chain.Tokens) []*tracing.Content {
	p := s.promptOf(job)
	return slices.Clip(chain.Extend(p.shared.Contents(&p.request, p.root()), tokens, p.request.Images, p.root()))
}

// content returns that of the block with a name, at an index of its sequence.
func (s *standIns) content(name tape.Name, index int) *tracing.Content {
	job := int(name)
	if job < 0 {
		return &tracing.Content{Hash: hashOf(job)}
	}
	if s.contents[job] == nil {
		s.contents[job] = s.hash(job, s.sequence(job, s.job(job).Tokens))
	}
	return s.contents[job][index]
}
