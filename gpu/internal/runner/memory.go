package runner

import (
	"math"

	"troupe/gpu/internal/model"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

const (
	// spareHeapWords is each heap's room beyond one row's worst case. It holds the page
	// tables of 30 million tokens, or 256 different masks, so only extreme steps are split.
	spareHeapWords = 2 << 20
	// spareCandidates is the room for each token of a step: above the 20 that
	// clients may ask for by default.
	spareCandidates = 32
	// imageCacheRows holds 29 images of 280 soft tokens, in 84 MiB for the 31B.
	imageCacheRows = 8192
)

// sizes are the parts of a Runner's memory, in their order.
type sizes struct {
	forwardWords, samplingWords, outputWords, candidates int
	imageBytes, scratchBytes                             int64
}

func bufferBytes(words int) int64 { return ops.Align(int64(words) * wordBytes) }

func (s sizes) total() int64 {
	return bufferBytes(s.forwardWords) + bufferBytes(s.samplingWords) + bufferBytes(s.outputWords) + s.imageBytes + s.scratchBytes
}

// WorkerBytes returns the device memory that a Runner for m will allocate.
func WorkerBytes(m *model.Model, setup messages.Setup) int64 { return measure(m, setup).total() }

func measure(m *model.Model, setup messages.Setup) sizes {
	largest := shape{
		sequences: setup.MaxStepRows, tokens: setup.MaxStepTokens, picks: setup.MaxStepTokens, drafts: setup.DraftTokens,
	}
	if m.Drafter == nil {
		largest.drafts = 0
	}
	vocabulary, picks := m.Info.VocabularySize, 1+setup.DraftTokens
	tableWords := messages.Blocks(setup.MaxContextTokens) * (m.Info.Layout.PagesPerBlock[messages.Full] + m.Info.Layout.PagesPerBlock[messages.Window])
	ruleWords := vocabulary*ops.BiasWords + picks*(vocabulary*ops.EditWords+2*maskWords(vocabulary))
	s := sizes{
		forwardWords:  new(Runner).forwardArrays(largest).used + tableWords + spareHeapWords,
		samplingWords: new(Runner).samplingArrays(largest).used + ruleWords + spareHeapWords,
		candidates:    picks*vocabulary + spareCandidates*setup.MaxStepTokens,
	}
	s.outputWords = new(outputs).arrays(largest).used + s.candidates*candidateWords
	if m.Tower != nil {
		s.imageBytes = ops.Align(int64(imageCacheRows * m.Input.Width() * ops.DTypeOf(setup.Compute).Bytes()))
	}
	s.scratchBytes = rehearse(m, setup, largest)
	return s
}

// rehearse returns the scratch that the largest round takes, by running it on no
// device. So a model never has to state its needs.
func rehearse(m *model.Model, setup messages.Setup, largest shape) int64 {
	r := assemble(nil, m, setup, sizes{scratchBytes: math.MaxInt64}, 0)
	r.pass.Math = idle{}
	r.newSumCheck()
	x := r.embed(largest, nil)
	if m.Tower != nil {
		mark, side, tokens := r.pass.Mark(), m.Info.Vision.PoolPatches, min(model.MaxSoftTokens, largest.tokens)
		m.Tower.Encode(&r.pass, r.images.rows.RowRange(0, tokens), r.newPatches(side, side*tokens))
		r.pass.Release(mark)
	}
	r.sampleAndDraft(largest, r.forward(largest, x))
	return r.pass.PeakBytes()
}

// assemble divides the memory at base.
func assemble(device ops.Device, m *model.Model, setup messages.Setup, s sizes, base ops.Addr) *Runner {
	r := &Runner{device: device, model: m, setup: setup}
	compute := ops.DTypeOf(setup.Compute)
	r.forwardInputs.base = base
	r.samplingInputs.base = r.forwardInputs.base + ops.Addr(bufferBytes(s.forwardWords))
	r.outputs.base = r.samplingInputs.base + ops.Addr(bufferBytes(s.samplingWords))
	r.outputs.maxCandidates = s.candidates
	r.images.rows = ops.Dense(r.outputs.base+ops.Addr(bufferBytes(s.outputWords)), imageCacheRows, m.Input.Width(), compute)
	scratch := ops.NewArena(r.images.rows.Addr+ops.Addr(s.imageBytes), s.scratchBytes)
	r.pass = model.Pass{Math: device, Arena: scratch, Compute: compute, Ranks: setup.Ranks()}
	return r
}
