package gpu_test

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"troupe/messages"
)

// greedy asks for the three best tokens, like the reference answers.
var greedy = messages.Sampling{TopP: 1, RepetitionPenalty: 1, Logprobs: messages.Scoring{Wanted: true, Top: 3}}

// request is one generation that a rig drives.
type request struct {
	prompt    []int32
	images    []messages.Image
	sampling  messages.Sampling
	maxTokens int
	// mask, if set, constrains the token after an output.
	mask func(output []int32) messages.Mask
	// sibling, if set, has the same prompt and options, and starts before this one.
	sibling *request

	output               []int32
	scores, promptScores []messages.Score
	rounds, imageHits    int

	id       uint64
	slot     int
	computed int
	drafts   []int32
	pages    [messages.MaxGroups][]messages.Page
	// sent is how many of the pages the worker knows.
	sent [messages.MaxGroups]int
}

func newRequest(prompt []int32, sampling messages.Sampling, maxTokens int) *request {
	return &request{prompt: prompt, sampling: sampling, maxTokens: maxTokens}
}

// row returns the request's next row, with about chunk tokens of its prompt.
func (r *rig) row(q *request, chunk int) messages.Row {
	tokens := slices.Concat(q.prompt, q.output)
	row, end := messages.Row{Slot: q.slot, Position: q.computed}, min(len(tokens), q.computed+chunk)
	if q.id == 0 {
		r.serial++
		q.id, q.sent = r.serial, [messages.MaxGroups]int{}
		row.Start = &messages.Start{Sampling: q.sampling, PromptTokens: len(q.prompt), History: tokens[:q.computed]}
		if q.sibling != nil {
			start := row.Start
			start.Sibling = &messages.Sibling{Request: q.sibling.id, Slot: q.sibling.slot, Tokens: q.computed}
			start.History, start.Sampling.Bias, start.Sampling.Allowed, start.Sampling.BadWords, start.Sampling.StopTokens = nil, nil, nil, nil, nil
		}
	}
	for _, image := range q.images {
		if q.computed <= image.Start && image.Start < end {
			row.Images, end = append(row.Images, image), max(end, image.End())
		}
	}
	row.Request, row.Sample, row.Drafts = q.id, end == len(tokens), len(q.drafts)
	row.Tokens = slices.Concat(tokens[q.computed:end], q.drafts)
	for i := 0; row.Sample && q.mask != nil && i <= row.Drafts; i++ {
		row.Masks = append(row.Masks, q.mask(slices.Concat(q.output, q.drafts[:i])))
	}
	if q.sampling.PromptLogprobs.Wanted && q.computed < len(q.prompt) {
		row.Targets = q.prompt[q.computed+1 : min(end+1, len(q.prompt))]
	}
	r.extendTables(q, &row)
	return row
}

func (r *rig) extendTables(q *request, row *messages.Row) {
	layout := r.model.Layout
	for group := range layout.Groups() {
		perBlock := layout.PagesPerBlock[group]
		missing := messages.Blocks(row.End())*perBlock - len(q.pages[group])
		q.pages[group] = append(q.pages[group], r.takePages(max(0, missing))...)
		first := max(q.sent[group]/perBlock, layout.FirstBlock(messages.Group(group), row.Position))
		row.Tables[group] = messages.Table{FirstBlock: first, Pages: q.pages[group][first*perBlock:]}
		q.sent[group] = len(q.pages[group])
	}
}

func (q *request) apply(row messages.Row, result messages.RowResult) {
	q.computed += len(row.Tokens) - row.Drafts + max(0, len(result.Tokens)-1)
	kept := min(len(result.Tokens), q.maxTokens-len(q.output))
	q.output, q.drafts = append(q.output, result.Tokens[:kept]...), result.Drafts
	q.scores = append(q.scores, result.Scores[:min(kept, len(result.Scores))]...)
	q.promptScores, q.imageHits = append(q.promptScores, result.PromptScores...), q.imageHits+result.ImageHits
	if row.Drafts > 0 {
		q.rounds++
	}
}

// generate runs requests together until each has its tokens.
func (r *rig) generate(chunk int, requests ...*request) {
	r.t.Helper()
	for slot, q := range requests {
		q.slot = slot
	}
	for {
		var running []*request
		var rows []messages.Row
		for _, q := range requests {
			if len(q.output) < q.maxTokens {
				running, rows = append(running, q), append(rows, r.row(q, chunk))
			}
		}
		if len(rows) == 0 {
			return
		}
		for i, result := range r.step(r.setup.DraftTokens, rows...) {
			if result.NonFinite {
				r.t.Fatalf("non-finite logits at position %d", rows[i].Position)
			}
			running[i].apply(rows[i], result)
		}
	}
}

// randomTokens avoids the special ids at both ends of a small vocabulary.
func randomTokens(seed uint64, count int) []int32 {
	source, tokens := rand.New(rand.NewPCG(seed, 0)), make([]int32, count)
	for i := range tokens {
		tokens[i] = 110 + source.Int32N(1900)
	}
	return tokens
}

// withImage writes an image of rows x columns soft tokens into prompt at start.
func withImage(prompt []int32, vision *messages.Vision, start, rows, columns int) messages.Image {
	side := vision.PatchPixels * vision.PoolPatches
	image := messages.Image{Start: start, Tokens: rows * columns, Width: columns * side, Height: rows * side}
	source := rand.New(rand.NewPCG(uint64(start), 0))
	for i := range 3 * image.Width * image.Height {
		x, y := i/3%image.Width, i/3/image.Width
		image.Pixels = append(image.Pixels, byte(x*(i%3+1)+y*(3-i%3)+source.IntN(64)))
	}
	image.Hash = sha256.Sum256(image.Pixels)
	for i := image.Start; i < image.End(); i++ {
		prompt[i] = vision.ImageToken
	}
	return image
}

// logprobTolerance is how far the test model may be from transformers, in each format.
func logprobTolerance() float64 {
	if inFloat32 {
		return 0.01
	}
	return 0.5
}

// sameAnswer requires equal tokens, and scores equal to the bit.
func sameAnswer(t *testing.T, got, want *request) {
	t.Helper()
	if !slices.Equal(got.output, want.output) {
		t.Fatalf("tokens differ:\n got %v\nwant %v", got.output, want.output)
	}
	if err := firstDifference(len(want.prompt), got.scores, want.scores); err != nil {
		t.Fatal(err)
	}
}

// firstDifference compares the bits of the scores of the tokens from position on.
func firstDifference(position int, got, want []messages.Score) error {
	if len(got) != len(want) {
		return fmt.Errorf("there are %d scores from position %d, want %d", len(got), position, len(want))
	}
	for i := range want {
		if !sameScore(got[i], want[i]) {
			return fmt.Errorf("position %d has %s, want %s", position+i, describe(got[i]), describe(want[i]))
		}
	}
	return nil
}

func sameScore(a, b messages.Score) bool {
	sameBits := func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) }
	sameCandidate := func(x, y messages.Candidate) bool { return x.Token == y.Token && sameBits(x.Logprob, y.Logprob) }
	return a.Token == b.Token && a.Rank == b.Rank && sameBits(a.Logprob, b.Logprob) && slices.EqualFunc(a.Top, b.Top, sameCandidate)
}

func describe(score messages.Score) string {
	best := score.Top[:min(3, len(score.Top))]
	return fmt.Sprintf("token %d at %v, rank %d, best %v", score.Token, score.Logprob, score.Rank, best)
}
