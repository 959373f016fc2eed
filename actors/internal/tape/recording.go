package tape

import (
	"troupe/actors/internal/cache"
	"troupe/actors/internal/scheduler"
	"troupe/messages"
	"troupe/tracing"
)

// Version numbers the layout of a [Recording]. Raise it when an older one would mean
// something else.
const Version = 1

// Recording is a tape as an incident file has it.
type Recording struct {
	// Version is [Version] in the build that made it.
	Version int `json:"version"`
	// Cache is the cache's configuration.
	Cache cache.Config `json:"cache"`
	// Scheduler is the scheduler's.
	Scheduler scheduler.Config `json:"scheduler"`
	// MidEpoch is set if it begins at a moment at which no epoch did.
	MidEpoch bool `json:"mid_epoch"`

	// Blocks were published at that moment. The least recently used comes first.
	Blocks []Block `json:"blocks"`
	// LastBlock is the highest number that a block had had.
	LastBlock tracing.BlockID `json:"last_block"`
	// Running has the requests that held blocks.
	Running []Running `json:"running"`

	// Prompts has each prompt, by the number of its first choice.
	Prompts map[uint64]Prompt `json:"prompts"`
	// Jobs has each submission of a request. Job 1 comes first.
	Jobs []Job `json:"jobs"`
	// Cues is what happened, in order.
	Cues []Cue `json:"cues"`
}

// Name says what a block holds. If it is positive, it is a job that has the block.
// If it is negative, no job has, and it only tells the block's copies from other blocks.
type Name int

// Block is a [tracing.Block] with no content.
type Block struct {
	// Group is the kind of KV that it has.
	Group messages.Group `json:"group,omitzero"`
	// Tier is where it is.
	Tier messages.Tier `json:"tier,omitzero"`
	// Name stands for its content.
	Name Name `json:"name"`
	// These are as in [tracing.Block].
	ID        tracing.BlockID `json:"id"`
	Index     int             `json:"index"`
	Rank      uint8           `json:"rank"`
	PromptEnd int             `json:"prompt_end"`
	Pages     []messages.Page `json:"pages"`
}

// Running is a [catalog.Running] with no content.
type Running struct {
	// Request is its number.
	Request uint64 `json:"request"`
	// Tokens is its length at admission.
	Tokens int `json:"tokens"`
	// Names has those of the blocks that it had found or committed.
	Names []Name `json:"names"`
}

// Prompt is what the choices of one prompt have in common.
type Prompt struct {
	// Reply is the number of its reply's first choice.
	Reply uint64 `json:"reply"`
	// Tokens is its length.
	Tokens int `json:"tokens"`
	// Salt numbers the salts as they occur. It is 0 if there is none.
	Salt int `json:"salt,omitzero"`
	// Images are in prompt order.
	Images []Image `json:"images,omitzero"`
}

// Image is the place of an image in a prompt.
type Image struct {
	// Picture numbers the different pictures as they occur.
	Picture int `json:"picture"`
	// Start is its first position.
	Start int `json:"start"`
	// Tokens counts its positions.
	Tokens int `json:"tokens"`
}

// Job is one submission of a request, until it left or the tape ended.
type Job struct {
	// Request is the engine's number for it.
	Request uint64 `json:"request"`
	// Prompt is its key in [Recording.Prompts].
	Prompt uint64 `json:"prompt"`
	// Tokens is the length that it reached, prompt included.
	Tokens int `json:"tokens"`
	// Bursts says how many of the last of those each step added. It is left out if
	// there are no drafts, since each step then adds one.
	Bursts []int16 `json:"bursts,omitzero"`
	// SharedBlocks counts its first blocks that have the tokens of an earlier job.
	SharedBlocks int `json:"shared_blocks,omitzero"`
	// SharesWith is that job.
	SharesWith int `json:"shares_with,omitzero"`

	// Priority is the request's.
	Priority int `json:"priority,omitzero"`
	// NoCacheReads computes every position afresh.
	NoCacheReads bool `json:"no_cache_reads,omitzero"`
	// ScoresPrompt is set if its prompt lacked the scores that it wanted.
	ScoresPrompt bool `json:"scores_prompt,omitzero"`
	// OptionBytes is the size of its sampling options.
	OptionBytes int `json:"option_bytes,omitzero"`
	// Poison is the fault that it causes (fault injection).
	Poison messages.FaultTarget `json:"poison,omitzero"`
}
