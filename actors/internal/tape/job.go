package tape

import (
	"slices"

	"troupe/actors/internal/chain"
	"troupe/actors/internal/mail"
	"troupe/messages"
)

// job is a [Job] that still has its tokens.
type job struct {
	// Job lacks all that depends on the tokens.
	Job
	// reply is the number of its reply's first choice.
	reply uint64
	// tokens shares the request's prompt. Its output only grows.
	tokens chain.Tokens
	// images have no pixels.
	images []messages.Image
	// root is where the chain of its hashes begins.
	root chain.Root

	// next is what its request last said that it brings to a step.
	next Next
	// paused is set while its client does not read.
	paused bool
	// placed is set while it has blocks.
	placed bool
}

func newJob(msg mail.Enqueue) *job {
	from := &msg.Job
	j := &job{
		Job: Job{
			Request: from.Request, Prompt: from.Prompt.Number, Priority: from.Priority, NoCacheReads: from.NoCacheReads,
			ScoresPrompt: from.Sampling.PromptLogprobs.Wanted && !from.Prompt.Scored(),
			OptionBytes:  from.Sampling.ListBytes(), Poison: from.Poison,
		},
		reply: from.Prompt.Reply, root: from.Root, images: slices.Clone(from.Images), paused: msg.Next == nil,
		tokens: chain.Tokens{Prompt: from.Tokens.Prompt, Output: slices.Clone(from.Tokens.Output)},
	}
	for i := range j.images {
		j.images[i].Pixels = nil
	}
	if msg.Next != nil {
		j.next = describeNext(*msg.Next)
	}
	return j
}

// units counts all that the job keeps in memory once its request has gone.
func (j *job) units() int {
	tokens := cap(j.tokens.Prompt) + len(j.tokens.Output)
	return jobUnits + messages.Blocks(tokens) + len(j.images) + len(j.root.Salt)/unitBytes
}

// enqueueCue submits the job as it is now.
func (j *job) enqueueCue() Cue {
	return Cue{Kind: Enqueue, Request: j.Request, Next: j.next, Detail: &Detail{job: j, Tokens: j.tokens.Len(), Paused: j.paused}}
}

// flight is a step that some rank has yet to report.
type flight struct {
	// step is its frame.
	step *messages.Step
	// jobs has the job of each row.
	jobs []*job
	// reports counts the ranks that have reported it.
	reports int
	// results are rank 0's, once it has reported.
	results []messages.RowResult
}

// keepPicks gives the jobs of a step their new tokens.
func (f *flight) keepPicks(withDrafts bool) {
	for i := range f.results {
		picks := f.results[i].Tokens
		if len(picks) == 0 || f.results[i].NonFinite {
			continue
		}
		j := f.jobs[i]
		j.tokens.Output = append(j.tokens.Output, picks...)
		if withDrafts {
			j.Bursts = append(j.Bursts, int16(len(picks)))
		}
	}
}
