package runner

import (
	"fmt"
	"math"
	"slices"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// A canary is a step of made-up tokens that must give finite logits. It goes
// through [Runner.Run] like any other, but has slots of its own, and writes only
// the pages that the keeper reserves past the end of the pool. Those hold a single
// block, which every entry of its page tables names. So positions overwrite each
// other's KV, which leaves the picks meaningless but the numbers finite.
const (
	// shortCanaryTokens is few enough for the kernels that decode. A worker's start
	// must not wait for cuBLAS, which loads in the background.
	shortCanaryTokens = 2
	// graphRounds is how often a shape runs until its graph has been replayed.
	graphRounds = 3
)

// CanaryPages returns how many pages a keeper reserves after those of its pool.
func CanaryPages(layout messages.Layout) int {
	return layout.PagesPerBlock[messages.Full] + layout.PagesPerBlock[messages.Window]
}

// ShortCanary shows that the device can run the model at all. Every rank must
// call it together.
func (r *Runner) ShortCanary() error {
	return r.canary(r.canaryRows(shortCanaryTokens))
}

// fullCanary shows that the device can run a step of any kind: it fills a step
// of that many tokens, with an image if the model takes them, and then decodes.
func (r *Runner) fullCanary(tokens int) error {
	rows := r.canaryRows(tokens)
	rows[0].Images = r.canaryImages(len(rows[0].Tokens))
	// The image is encoded afresh, and is not kept.
	r.images.forget()
	defer r.images.forget()
	err := r.canary(rows)
	for round := 0; round < graphRounds && err == nil; round++ {
		err = r.canary(r.canaryRows(1))
	}
	return err
}

func (r *Runner) canary(rows []messages.Row) error {
	slots, poolPages := r.slots, r.poolPages
	defer func() {
		r.slots = slots
		r.poolPages = poolPages
	}()
	r.slots = make([]slot, len(rows))
	r.poolPages += CanaryPages(r.model.Info.Layout)

	step := &messages.Step{Rows: rows, DraftTokens: r.setup.DraftTokens}
	results, err := r.Run(step)
	if err != nil {
		return fmt.Errorf("a canary step of %d tokens failed: %w", step.Tokens(), err)
	}
	if slices.ContainsFunc(results, func(result messages.RowResult) bool { return result.NonFinite }) {
		return &ops.Fault{Damage: messages.DamageDevice, Cause: fmt.Sprintf(
			"a canary step of %d tokens gave non-finite logits, so the weights or the device are broken; "+
				"check the checkpoint's files, and look in dmesg for Xid errors", step.Tokens())}
	}
	return nil
}

// canaryRows returns as few prompts as hold that many tokens, or as many as a
// step may have.
func (r *Runner) canaryRows(tokens int) (rows []messages.Row) {
	left := min(tokens, r.setup.MaxStepTokens)
	for left > 0 && len(rows) < r.setup.MaxStepRows {
		length := min(left, r.setup.MaxContextTokens)
		rows = append(rows, messages.Row{
			Slot: len(rows), Start: &messages.Start{PromptTokens: length, Sampling: messages.Sampling{TopP: 1}},
			Tables: r.canaryTables(length), Tokens: r.canaryTokens(length), Sample: true,
		})
		left -= length
	}
	return rows
}

// canaryTokens come from the second quarter of the vocabulary. Special and unused
// tokens, whose rows may never have been trained, lie at its ends.
func (r *Runner) canaryTokens(count int) []int32 {
	quarter := max(1, r.model.Info.VocabularySize/4)
	tokens := make([]int32, count)
	for i := range tokens {
		tokens[i] = int32(quarter + i%quarter)
	}
	return tokens
}

func (r *Runner) canaryTables(tokens int) (tables [messages.MaxGroups]messages.Table) {
	next := messages.Page(r.poolPages)
	for group, pages := range r.model.Info.Layout.PagesPerBlock {
		block := make([]messages.Page, pages)
		for i := range block {
			block[i] = next
			next++
		}
		tables[group].Pages = slices.Repeat(block, messages.Blocks(tokens))
	}
	return tables
}

// canaryImages returns a square image of about the default size, for the start
// of a prompt of that many tokens. It takes half of them at most.
func (r *Runner) canaryImages(tokens int) []messages.Image {
	vision := r.model.Info.Vision
	if vision == nil || tokens < 2 {
		return nil
	}
	sideTokens := int(math.Sqrt(float64(min(vision.SoftTokens, tokens/2))))
	side := sideTokens * vision.PoolPatches * vision.PatchPixels
	pixels := make([]byte, 3*side*side)
	for i := range pixels {
		pixels[i] = byte(i)
	}
	return []messages.Image{{Tokens: sideTokens * sideTokens, Width: side, Height: side, Pixels: pixels}}
}
