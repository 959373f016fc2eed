//go:build cuda

// Package sampler picks tokens, scores them and accepts drafts on the device.
// Its launches depend only on shapes, so graphs can replay them.
package sampler

import (
	"fmt"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// ScratchBytes holds 64 rows of 262,144 logits; more rows go in turns.
const ScratchBytes = 65 << 20

// As in sample.cu and rows.cuh.
const (
	groupTokens   = 256
	sliceTokens   = 2048
	sliceThreads  = 256
	rowThreads    = 1024
	verdictBytes  = 16
	maxVocabulary = 1 << 23
)

// Sampler queues its work on one stream.
type Sampler struct {
	Stream *driver.Stream
	// Scratch has ScratchBytes, which may hold anything between calls.
	Scratch driver.Ptr
}

type sampleArgs struct {
	logits                                     ops.Addr
	stride                                     int64
	picks, outcomes, heap, candidates          ops.Addr
	edited, maskedPeaks, editedPeaks, verdicts driver.Ptr
	vocabulary, groups                         int32
	softcap                                    float32
}

// Sample implements ops.Math.
func (s Sampler) Sample(p ops.Sampling) {
	vocabulary := p.Logits.Cols
	groups, slices := driver.Blocks(vocabulary, groupTokens), driver.Blocks(vocabulary, sliceTokens)
	s.inTurns(p.Logits, 4*groups*(groupTokens+2)+verdictBytes, func(first, rows int) {
		a := sampleArgs{
			logits: p.Logits.RowRange(first, rows).Addr, stride: int64(p.Logits.Stride),
			picks: p.Picks.RowRange(first, rows).Addr, outcomes: p.Outcomes.RowRange(first, rows).Addr,
			heap: p.Heap, candidates: p.Candidates, edited: s.Scratch,
			vocabulary: int32(vocabulary), groups: int32(groups), softcap: p.Softcap,
		}
		a.maskedPeaks = a.edited.Add(4 * rows * groups * groupTokens)
		a.editedPeaks = a.maskedPeaks.Add(4 * rows * groups)
		a.verdicts = a.editedPeaks.Add(4 * rows * groups)
		launch(s, "sample_prepare", driver.Grid{X: slices, Y: rows}, sliceThreads, &a)
		launch(s, "sample_cut", driver.Grid{X: rows}, rowThreads, &a)
		launch(s, "sample_draw", driver.Grid{X: slices, Y: rows}, sliceThreads, &a)
		launch(s, "sample_score", driver.Grid{X: rows}, rowThreads, &a)
	})
}

type argmaxArgs struct {
	logits, dst                 ops.Addr
	stride, dstStride           int64
	sliceBests                  driver.Ptr
	vocabulary, slices, firstID int32
}

// Argmax implements ops.Math.
func (s Sampler) Argmax(dst, logits ops.Tensor) { s.argmax("argmax_rows", dst, logits, 0) }

// ArgmaxPart implements ops.Math.
func (s Sampler) ArgmaxPart(dst, logits ops.Tensor, firstID int) {
	s.argmax("argmax_part", dst, logits, firstID)
}

// argmax finds the best of each slice of logits. The kernel finish then writes
// the best of each row to dst.
func (s Sampler) argmax(finish string, dst, logits ops.Tensor, firstID int) {
	slices := driver.Blocks(logits.Cols, sliceTokens)
	s.inTurns(logits, 8*slices, func(first, rows int) {
		a := argmaxArgs{
			logits.RowRange(first, rows).Addr, dst.RowRange(first, rows).Addr, int64(logits.Stride), int64(dst.Stride),
			s.Scratch, int32(logits.Cols), int32(slices), int32(firstID),
		}
		launch(s, "argmax_slices", driver.Grid{X: slices, Y: rows}, sliceThreads, &a)
		launch(s, finish, driver.Grid{X: rows}, 128, &a)
	})
}

type mergeArgs struct {
	bests, dst  ops.Addr
	dstStride   int64
	rows, parts int32
}

// ArgmaxMerge implements ops.Math.
func (s Sampler) ArgmaxMerge(dst, bests ops.Tensor) {
	const threads = 64
	launch(s, "argmax_merge", driver.Grid{X: driver.Blocks(bests.Rows, threads)}, threads, &mergeArgs{
		bests.Addr, dst.Addr, int64(dst.Stride), int32(bests.Rows), int32(bests.Cols / ops.BestCols),
	})
}

type acceptArgs struct {
	sequences, picks, outcomes, tokens, rows, positions ops.Addr
	count                                               int32
}

// Accept implements ops.Math.
func (s Sampler) Accept(a ops.Acceptance) {
	const threads = 64
	launch(s, "accept", driver.Grid{X: driver.Blocks(a.Sequences.Rows, threads)}, threads, &acceptArgs{
		a.Sequences.Addr, a.Picks.Addr, a.Outcomes.Addr, a.Tokens.Addr, a.Rows.Addr, a.Positions.Addr, int32(a.Sequences.Rows),
	})
}

type chainArgs struct {
	sequences, links, tokens, positions, lastKeys ops.Addr
	pickedTokens, pickedPositions, drafts         ops.Addr
	count, draftStride                            int32
}

// Chain implements ops.Math.
func (s Sampler) Chain(c ops.Chaining) {
	const threads = 64
	launch(s, "chain", driver.Grid{X: driver.Blocks(c.Sequences.Rows, threads)}, threads, &chainArgs{
		sequences: c.Sequences.Addr, links: c.Links.Addr, tokens: c.Tokens.Addr, positions: c.Positions.Addr, lastKeys: c.LastKeys.Addr,
		pickedTokens: c.PickedTokens.Addr, pickedPositions: c.PickedPositions.Addr, drafts: c.Drafts.Addr,
		count: int32(c.Sequences.Rows), draftStride: int32(c.Drafts.Stride),
	})
}

// inTurns cuts the rows of logits into as many as the scratch holds.
func (s Sampler) inTurns(logits ops.Tensor, rowBytes int, turn func(first, rows int)) {
	if logits.Cols > maxVocabulary {
		s.Stream.Fail(fmt.Errorf("a vocabulary of %d is over the limit of %d on CUDA", logits.Cols, maxVocabulary))
		return
	}
	most := ScratchBytes / rowBytes
	for first := 0; first < logits.Rows; first += most {
		turn(first, min(most, logits.Rows-first))
	}
}

func launch[A any](s Sampler, name string, grid driver.Grid, threads int, arguments *A) {
	driver.Launch(s.Stream, driver.Kernel{Module: "sample", Name: name, Grid: grid, Threads: threads, Overlap: true}, arguments)
}
