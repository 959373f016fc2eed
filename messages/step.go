package messages

import "time"

// Step asks every worker for one pass of the model. All ranks get the same
// steps in the same order, and run one at a time.
//
// A worker remembers, for each slot, the Start and the page tables and tokens
// that rows have brought since. That is a cache: a new worker gets a Start and
// whole tables again.
type Step struct {
	// ID numbers the steps of an epoch.
	ID uint64
	// Epoch is that of the scheduler that planned the step.
	Epoch uint64
	// Generation is that of the workers for which it was planned.
	Generation uint64
	// Rows has one entry for each request in the step.
	Rows []Row
	// DraftTokens is how many drafts to return for each row that samples.
	DraftTokens int
	// CanaryTokens, if positive, asks for a canary of that size in place of rows:
	// a step of made-up tokens, on pages that no request has. A worker that cannot
	// get finite logits from it reports a Failure.
	CanaryTokens int
	// Fault makes the step fault on the device (fault injection).
	Fault bool
}

// Tokens returns the number of positions that the step computes.
func (s *Step) Tokens() int {
	tokens := 0
	for i := range s.Rows {
		tokens += s.Rows[i].Count()
	}
	return tokens
}

// AwaitsMasks reports whether the step cannot sample until its [Masks] have come.
func (s *Step) AwaitsMasks() bool {
	for i := range s.Rows {
		if s.Rows[i].MasksFollow {
			return true
		}
	}
	return false
}

// Row is one request's part of a step.
type Row struct {
	// Request is the engine's number for the request.
	Request uint64
	// Slot is where the worker remembers the request.
	Slot int
	// Start, if set, clears the slot for this request.
	Start *Start
	// Tables extends the slot's page tables.
	Tables [MaxGroups]Table

	// Position is that of the first of [Row.Tokens].
	Position int
	// Tokens are computed from there on, and replace whatever the slot had from there.
	Tokens []int32
	// Drafts is how many of the last tokens are drafts to verify.
	Drafts int
	// Images lie wholly inside [Row.Tokens].
	Images []Image

	// Sample asks for a pick after the last token that is not a draft, and
	// after each draft. It is false for a chunk that leaves part of the prompt.
	Sample bool
	// Masks is empty, or has one mask for each of those 1+Drafts picks.
	Masks []Mask
	// Targets asks for prompt scores: Targets[i] is the token that follows
	// Tokens[i]. It may be shorter than Tokens.
	Targets []int32

	// Chained is set on a row that was planned before the step before it had reported.
	// It has no Tokens. The worker computes the last pick of the slot's row in that
	// step, at the position of that pick, and up to Drafts of the drafts that followed.
	Chained bool
	// Spread is how far after Position a chained row may begin.
	Spread int
	// MasksFollow is set on a chained row whose request has a grammar. Its masks depend
	// on the step before, so they come in a frame of their own: see [Masks].
	MasksFollow bool
}

// Count returns the most positions that the row computes.
func (r *Row) Count() int {
	if r.Chained {
		return 1 + r.Drafts
	}
	return len(r.Tokens)
}

// End returns the position after the last that the row may write.
func (r *Row) End() int { return r.Position + r.Spread + r.Count() }

// Start begins a slot.
type Start struct {
	// Sampling decides the slot's tokens.
	Sampling Sampling
	// PromptTokens is where the output begins.
	PromptTokens int
	// History is every token before the row's Position, but for the Sibling's.
	History []int32
	// Sibling, if set, supplies Sampling's Bias, Allowed, BadWords and StopTokens.
	Sibling *Sibling
}

// Sibling is another choice of the same reply. An earlier step, or an earlier row
// of this one, has started its slot.
type Sibling struct {
	// Request is the engine's number for that choice.
	Request uint64
	// Slot is where the worker remembers it.
	Slot int
	// Tokens is how many of that slot's tokens come before History. They are part
	// of a prompt that both choices have.
	Tokens int
}

// Table sets a run of a page table. Entries behind the window go stale and are
// never read.
type Table struct {
	// FirstBlock is the index of the first block that is set.
	FirstBlock int
	// Pages has [Layout.PagesPerBlock] entries for each block.
	Pages []Page
}

// StepDone reports that a step is complete on one rank's device.
type StepDone struct {
	// ID is the step's.
	ID uint64
	// Epoch is the step's.
	Epoch uint64
	// Generation is the step's.
	Generation uint64
	// Rows matches the step's rows. Only rank 0 fills it.
	Rows []RowResult
	// Checksum covers the rank's picks and drafts under [Setup.AsyncScheduling], where
	// each rank fills in chained rows from its own. All ranks must agree on it.
	Checksum uint32
	// Elapsed is how long the step ran, without its wait behind another.
	Elapsed time.Duration
	// Finished is when it ended. It tells a slow step from a front that is slow to read.
	Finished time.Time
}

// RowResult is what one row produced.
type RowResult struct {
	// Tokens has the accepted drafts and then one more pick. It is empty for a
	// row that did not sample.
	Tokens []int32
	// Scores matches [RowResult.Tokens], if the slot's [Sampling] asks for it.
	Scores []Score
	// PromptScores matches [Row.Targets].
	PromptScores []Score
	// Drafts are guesses for the positions after [RowResult.Tokens].
	Drafts []int32
	// NonFinite reports NaN or infinite logits. The rest then means nothing.
	NonFinite bool
	// ImageHits counts the row's images that were already encoded.
	ImageHits int
	// ImageTime is what encoding the others took.
	ImageTime time.Duration
}

// Copy asks every keeper to copy pages between its tiers. Copies run beside
// steps and beside each other, and a load never waits behind a store.
type Copy struct {
	// ID is that of the copy's transfer.
	ID uint64
	// Epoch is the one in which it was ordered.
	Epoch uint64
	// To is the destination tier: [Host] for a store, [Device] for a load.
	To Tier
	// Source has the pages to read, in the other tier.
	Source []Page
	// Destination has the page to write for each of them.
	Destination []Page
}

// CopyDone reports that a copy will touch no page again on one rank.
type CopyDone struct {
	// ID is the copy's.
	ID uint64
	// Epoch is the copy's.
	Epoch uint64
	// Error is empty if every page arrived.
	Error string
	// Elapsed is the time that the keeper took.
	Elapsed time.Duration
}
