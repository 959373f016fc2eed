package selfcheck

import (
	"fmt"
	"math"
	"slices"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

func samplingCases() []Case {
	return []Case{
		{"Sample/262144 peaked", sample(vocabulary, 6, 30, 4)},
		{"Sample/262144 flat", sample(vocabulary, 0.5, 0, 1)},
		{"Sample/151936", sample(151936, 3, 0, 1)},
		{"Sample/2048", sample(2048, 2, 30, 4)},
		{"Sample/1003", sample(1003, 2, 0, 8)},
		{"Sample/not finite", sampleNonFinite},
		{"Argmax", argmax},
		{"Argmax/in parts", argmaxInParts},
		{"Accept", accept},
		{"Chain", chain},
	}
}

var plainPick = ops.Pick{Temperature: 1, TopP: 1, Mask: ops.None, Allowed: ops.None, Top: ops.None, Target: ops.None, Draft: ops.None}

// pickHeap returns a heap, and the picks that use it in every way.
func (b *bench) pickHeap(tokens int) (heap []int32, variants []func(p *ops.Pick)) {
	words := (tokens + 31) / 32
	half, few, none, edits := int32(0), int32(words), int32(2*words), int32(3*words)
	heap = make([]int32, 3*words)
	for i := range words {
		heap[i] = int32(b.random.Uint32())
	}
	for _, token := range []int{5, 700, tokens - 1} {
		heap[words+token/32] |= 1 << (token % 32)
	}
	const editCount = 600
	for i, token := range b.random.Perm(tokens)[:editCount] {
		edit := ops.Edit{Token: int32(token), Bias: float32(20 * b.random.Float64()), Repetition: 1.3, Penalty: float32(b.random.Float64())}
		if i%3 == 0 {
			edit.Bias = float32(math.Inf(-1))
		}
		heap = append(heap, ops.SliceOf[int32](ops.BytesOf([]ops.Edit{edit}))...)
	}
	// Half of the tokens have a bias, so many have an edit too.
	biases, biasCount := int32(len(heap)), int32(0)
	for token := range int32(tokens) {
		bias := messages.TokenBias{Token: token, Bias: float32(20 * b.random.Float64())}
		if token%5 == 0 {
			bias.Bias = float32(math.Inf(-1))
		}
		if b.random.IntN(2) == 0 {
			heap = append(heap, ops.SliceOf[int32](ops.BytesOf([]messages.TokenBias{bias}))...)
			biasCount++
		}
	}
	return heap, []func(p *ops.Pick){
		func(p *ops.Pick) { p.FirstBias, p.Biases, p.Top = biases, biasCount, 1 },
		func(p *ops.Pick) { p.FirstBias, p.Biases, p.Temperature = biases+(biasCount-9)*ops.BiasWords, 9, 0 },
		func(p *ops.Pick) { p.FirstBias, p.Biases, p.FirstEdit, p.Edits = biases, biasCount, edits, editCount },
		func(p *ops.Pick) {},
		func(p *ops.Pick) { p.Temperature = 0 },
		func(p *ops.Pick) { p.Temperature, p.Top = 0, 20 },
		func(p *ops.Pick) { p.Temperature, p.Top = 3, 0 },
		func(p *ops.Pick) { p.Temperature, p.TopK = 5, 2 },
		func(p *ops.Pick) { p.Temperature, p.TopK = 9, 2000 },
		func(p *ops.Pick) { p.TopK, p.TopP, p.Top = 64, 0.95, 3 },
		func(p *ops.Pick) { p.Temperature, p.TopP = 1.5, 0.3 },
		func(p *ops.Pick) { p.TopP = 1e-6 },
		func(p *ops.Pick) { p.Temperature, p.MinP = 2, 0.3 },
		func(p *ops.Pick) { p.Temperature, p.MinP, p.TopK, p.TopP = 2, 0.05, 40, 0.5 },
		func(p *ops.Pick) { p.Mask, p.TopK, p.Top = half, 10, 5 },
		func(p *ops.Pick) { p.Mask, p.TopK, p.TopP, p.Top = few, 64, 0.9, 5 },
		func(p *ops.Pick) { p.Allowed, p.Top = few, 2 },
		func(p *ops.Pick) { p.Allowed = none },
		func(p *ops.Pick) { p.FirstEdit, p.Edits, p.Top = edits, editCount, 1 },
		func(p *ops.Pick) { p.Mask, p.FirstEdit, p.Edits, p.Temperature = half, edits, editCount, 0 },
		func(p *ops.Pick) { p.Target, p.Top = 17, 1500 },
	}
}

// sample's logits are exact in bfloat16, so many of them tie.
func sample(tokens int, deviation float64, softcap float32, rounds int) func(*bench) {
	return func(b *bench) {
		heap, variants := b.pickHeap(tokens)
		picks, candidates := make([]ops.Pick, rounds*len(variants)), int32(0)
		for i := range picks {
			picks[i] = plainPick
			picks[i].Key, picks[i].FirstCandidate = b.random.Uint64(), candidates
			variants[i%len(variants)](&picks[i])
			candidates += min(max(picks[i].Top, 0), int32(tokens))
		}
		listed := b.poisoned(int(candidates), 2, ops.I32)
		outcomes := b.sample(b.floats(b.normal(len(picks)*tokens, 0, deviation), tokens), softcap, picks, b.list(heap...).Addr, listed.Addr)
		for i, outcome := range outcomes {
			b.expectValues(fmt.Sprint("pick ", i), []float32{float32(outcome.Token), float32(outcome.NonFinite)}, 2, exactly)
			if picks[i].Top != ops.None {
				b.expectScore(fmt.Sprint("the rank and score of pick ", i), outcome.Rank, outcome.Logprob)
			}
		}
		for i, candidate := range ops.SliceOf[messages.Candidate](b.read(listed)) {
			b.expectScore(fmt.Sprint("candidate ", i), candidate.Token, candidate.Logprob)
		}
	}
}

func (b *bench) expectScore(name string, number int32, logprob float32) {
	b.expectValues(name, []float32{float32(number)}, 1, exactly)
	// Less one, the bound is absolute for a score near zero.
	b.expectValues(name, []float32{logprob - 1}, 1, inFloat32)
}

func (b *bench) sample(logits ops.Tensor, softcap float32, picks []ops.Pick, heap, candidates ops.Addr) []ops.Outcome {
	outcomes := b.poisoned(len(picks), ops.OutcomeWords, ops.I32)
	b.Sample(ops.Sampling{
		Logits: logits, Softcap: softcap, Picks: b.holding(ops.BytesOf(picks), ops.PickWords, ops.I32), Outcomes: outcomes,
		Heap: heap, Candidates: candidates,
	})
	return ops.SliceOf[ops.Outcome](b.read(outcomes))
}

func sampleNonFinite(b *bench) {
	const tokens = 5000
	values := b.normal(4*tokens, 0, 1)
	values[tokens-1], values[tokens+2049], values[3*tokens] = float32(math.NaN()), float32(math.Inf(1)), float32(math.Inf(-1))
	for i, outcome := range b.sample(b.floats(values, tokens), 30, slices.Repeat([]ops.Pick{plainPick}, 4), b.list(0).Addr, 0) {
		b.expectValues(fmt.Sprint("pick ", i), []float32{float32(outcome.Token), float32(outcome.NonFinite)}, 2, exactly)
	}
}

func argmax(b *bench) {
	for _, tokens := range []int{vocabulary, 1003} {
		values, dst := b.normal(5*tokens, -9, 1), b.poisoned(5, 1, ops.I32)
		values[tokens-1], values[tokens+900], values[tokens+17] = 0, 0, 0
		b.Argmax(dst, b.floats(values, tokens))
		b.expect(fmt.Sprint("the best of ", tokens), dst, exactly)
	}
}

// argmaxInParts has logits that are exact in bfloat16, so the parts' bests often tie.
func argmaxInParts(b *bench) {
	const rows, parts = 70, 4
	for _, width := range []int{5000, 3} {
		logits := b.floats(b.normal(rows*parts*width, -9, 1), parts*width)
		best, bests := b.poisoned(rows, ops.BestCols, ops.F32), b.poisoned(rows, parts*ops.BestCols, ops.F32)
		for part := range parts {
			b.ArgmaxPart(best, logits.ColRange(part*width, width), part*width)
			b.Copy(bests.ColRange(part*ops.BestCols, ops.BestCols), best)
		}
		dst := b.poisoned(rows, 1, ops.I32)
		b.ArgmaxMerge(dst, bests)
		b.expect(fmt.Sprint("the best of each part of ", width), bests, exactly)
		b.expect(fmt.Sprint("the best of parts of ", width), dst, exactly)
	}
}

func accept(b *bench) {
	const count = 100
	var sequences []ops.Sequence
	var picks []ops.Pick
	var outcomes []ops.Outcome
	for range count {
		s := ops.Sequence{FirstPick: int32(len(picks)), Picks: b.random.Int32N(ops.MaxShortRows + 1)}
		for i := range s.Picks {
			token := b.random.Int32N(vocabulary)
			draft := []int32{token, token, token, ops.AnyToken, token + 1}[b.random.IntN(5)]
			if i == s.Picks-1 {
				draft = ops.None
			}
			picks = append(picks, ops.Pick{Draft: draft, Row: b.random.Int32N(1000), Position: b.random.Int32N(1000)})
			outcomes = append(outcomes, ops.Outcome{Token: token})
		}
		sequences = append(sequences, s)
	}
	results := b.poisoned(3*count, 1, ops.I32)
	b.Accept(ops.Acceptance{
		Sequences: b.holding(ops.BytesOf(sequences), ops.SequenceWords, ops.I32),
		Picks:     b.holding(ops.BytesOf(picks), ops.PickWords, ops.I32),
		Outcomes:  b.holding(ops.BytesOf(outcomes), ops.OutcomeWords, ops.I32),
		Tokens:    results.RowRange(0, count), Rows: results.RowRange(count, count), Positions: results.RowRange(2*count, count),
	})
	b.expect("the tokens, rows and positions", results, exactly)
}

func chain(b *bench) {
	const count, countBefore = 100, 70
	numbers := func(rows, cols int) ops.Tensor {
		values := make([]int32, rows*cols)
		for i := range values {
			values[i] = b.random.Int32N(vocabulary)
		}
		return b.holding(ops.BytesOf(values), cols, ops.I32)
	}
	sequences, links := make([]ops.Sequence, count), make([]int32, count)
	rows := 0
	for i := range sequences {
		sequences[i] = ops.Sequence{FirstRow: int32(rows), Rows: 1 + b.random.Int32N(ops.MaxShortRows)}
		links[i] = max(ops.None, b.random.Int32N(2*countBefore)-countBefore)
		rows += int(sequences[i].Rows)
	}
	results := numbers(3*rows, 1)
	c := ops.Chaining{
		Sequences: b.holding(ops.BytesOf(sequences), ops.SequenceWords, ops.I32), Links: b.holding(ops.BytesOf(links), 1, ops.I32),
		Tokens: results.RowRange(0, rows), Positions: results.RowRange(rows, rows), LastKeys: results.RowRange(2*rows, rows),
		PickedTokens: numbers(countBefore, 1), PickedPositions: numbers(countBefore, 1), Drafts: numbers(ops.MaxShortRows-1, countBefore),
	}
	b.Chain(c)
	b.expect("the tokens, positions and last keys", results, exactly)
	b.expect("the sequences", c.Sequences, exactly)
}
