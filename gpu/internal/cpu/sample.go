package cpu

import (
	"cmp"
	"math"
	"slices"
	"time"

	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// sampler is one thread's buffers for picking tokens.
type sampler struct {
	// scores keeps the logits as they were before the edits.
	scores, exps []float32
	kept, spare  []candidate
}

func (d *device) Sample(s ops.Sampling) {
	d.each(s.Logits.Rows, time.Duration(s.Logits.Cols), func(own *scratch, r int) {
		*record[ops.Outcome](s.Outcomes, r) = own.sampler.sample(&s, row(s.Logits, r), record[ops.Pick](s.Picks, r))
	})
}

func (s *sampler) sample(all *ops.Sampling, z []float32, pick *ops.Pick) ops.Outcome {
	if !finite(z) {
		return ops.Outcome{NonFinite: 1}
	}
	if all.Softcap > 0 {
		vector.SoftCap(z, all.Softcap)
	}
	applyMask(z, all.Heap, pick.Mask)
	if pick.Top != ops.None {
		copy(resize(&s.scores, len(z)), z)
	}
	outcome := ops.Outcome{Token: pick.Target}
	if pick.Target < 0 {
		applyMask(z, all.Heap, pick.Allowed)
		for _, bias := range inHeap[messages.TokenBias](all.Heap, int(pick.FirstBias), int(pick.Biases)) {
			z[bias.Token] += bias.Bias
		}
		applyEdits(z, inHeap[ops.Edit](all.Heap, int(pick.FirstEdit), int(pick.Edits)))
		outcome.Token = s.draw(z, pick)
	}
	if pick.Top != ops.None {
		top := at[messages.Candidate](all.Candidates, int(pick.FirstCandidate+pick.Top))[pick.FirstCandidate:]
		s.score(&outcome, top[:min(len(top), len(z))])
	}
	return outcome
}

func finite(z []float32) bool {
	bad := func(value float32) bool { return !(math.Abs(float64(value)) <= math.MaxFloat32) }
	// The sum is quick, but it also overflows on large finite values.
	return !bad(vector.SumSquares(z)) || !slices.ContainsFunc(z, bad)
}

func applyMask(z []float32, heap ops.Addr, index int32) {
	if index == ops.None {
		return
	}
	bits := inHeap[uint32](heap, int(index), ceilDiv(len(z), 32))
	for token := range z {
		if bits[token>>5]>>(token&31)&1 == 0 {
			z[token] = minusInfinity
		}
	}
}

func applyEdits(z []float32, edits []ops.Edit) {
	for _, edit := range edits {
		value := z[edit.Token] + edit.Bias
		if value > 0 {
			value /= edit.Repetition
		} else {
			value = float32(value * edit.Repetition)
		}
		z[edit.Token] = value - edit.Penalty
	}
}

// draw picks from the processed logits.
func (s *sampler) draw(z []float32, pick *ops.Pick) int32 {
	best := argmax(z)
	most := z[best] / pick.Temperature
	// A temperature so low that the logits overflow is greedy too.
	if pick.Temperature == 0 || math.IsInf(float64(most), 0) {
		return int32(best)
	}
	floor := float32(-math.MaxFloat32)
	if pick.MinP > 0 {
		floor = most + float32(math.Log(float64(pick.MinP)))
	}
	if pick.TopK > 0 {
		s.collectBest(z, pick.Temperature, floor, int(pick.TopK))
	} else {
		s.collect(z, pick.Temperature, floor)
	}
	if pick.TopP < 1 {
		s.keepBest(float64(pick.TopP) * s.weighByProbability(most))
	}
	return noisyArgmax(s.kept, pick.Key)
}

// noisyArgmax returns the token with the largest logit plus Gumbel noise.
func noisyArgmax(candidates []candidate, key uint64) (token int32) {
	best := minusInfinity
	for _, c := range candidates {
		// The noise from u is at most -log(1-u), and the exponent of 1-u bounds
		// that. Few tokens pass, which saves two logarithms for each of the others.
		exponent := int32(math.Float32bits(1-ops.Uniform(key, uint64(c.token)))>>23) - 127
		if c.logit+float32(1-exponent)*math.Ln2 < best {
			continue
		}
		if noisy := c.logit + ops.Gumbel(key, c.token); noisy > best {
			token, best = c.token, noisy
		}
	}
	return token
}

// score fills in the outcome's log-probability and rank, and lists the best tokens.
func (s *sampler) score(outcome *ops.Outcome, top []messages.Candidate) {
	most, own := vector.Max(s.scores), s.scores[outcome.Token]
	logTotal := float32(math.Log(float64(vector.ExpSum(resize(&s.exps, len(s.scores)), s.scores, most))))
	outcome.Logprob, outcome.Rank = own-most-logTotal, 1
	for _, value := range s.scores {
		if value > own {
			outcome.Rank++
		}
	}
	if len(top) == 0 {
		return
	}
	s.collectBest(s.scores, 1, minusInfinity, len(top))
	slices.SortStableFunc(s.kept, func(a, b candidate) int { return cmp.Compare(b.logit, a.logit) })
	for i := range top {
		top[i] = messages.Candidate{Token: s.kept[i].token, Logprob: s.kept[i].logit - most - logTotal}
	}
}

func (d *device) Argmax(dst, logits ops.Tensor) {
	d.eachRow(logits, func(_ *scratch, r int) { *record[int32](dst, r) = int32(argmax(row(logits, r))) })
}

func (d *device) ArgmaxPart(dst, logits ops.Tensor, firstID int) {
	d.eachRow(logits, func(_ *scratch, r int) {
		z, best := row(logits, r), row(dst, r)
		index := argmax(z)
		best[0] = z[index]
		best[1] = float32(firstID + index)
	})
}

func (*device) ArgmaxMerge(dst, bests ops.Tensor) {
	for r := range bests.Rows {
		token, most := int32(0), minusInfinity
		for best := range slices.Chunk(row(bests, r), ops.BestCols) {
			if best[0] > most {
				token, most = int32(best[1]), best[0]
			}
		}
		*record[int32](dst, r) = token
	}
}

// argmax returns the lowest index of the largest value that is not NaN, or 0.
func argmax(z []float32) int {
	start, most := 0, minusInfinity
	for first := 0; first < len(z); first += runTokens {
		if value := vector.Max(z[first:min(first+runTokens, len(z))]); value > most {
			start, most = first, value
		}
	}
	return start + max(0, slices.Index(z[start:], most))
}

func (*device) Accept(a ops.Acceptance) {
	for i := range a.Sequences.Rows {
		sequence, token, last := record[ops.Sequence](a.Sequences, i), int32(0), &ops.Pick{Position: -1}
		for p := int(sequence.FirstPick); p < int(sequence.FirstPick+sequence.Picks); p++ {
			token, last = record[ops.Outcome](a.Outcomes, p).Token, record[ops.Pick](a.Picks, p)
			if last.Draft != token && last.Draft != ops.AnyToken {
				break
			}
		}
		*record[int32](a.Tokens, i), *record[int32](a.Rows, i), *record[int32](a.Positions, i) = token, last.Row, last.Position
	}
}

func (*device) Chain(c ops.Chaining) {
	for s := range c.Sequences.Rows {
		link := int(*record[int32](c.Links, s))
		if link == ops.None {
			continue
		}
		sequence := record[ops.Sequence](c.Sequences, s)
		first := *record[int32](c.PickedPositions, link) + 1
		for i := range sequence.Rows {
			token := record[int32](c.PickedTokens, link)
			if i > 0 {
				token = record[int32](c.Drafts.ColRange(link, 1), int(i-1))
			}
			row := int(sequence.FirstRow + i)
			*record[int32](c.Tokens, row) = *token
			*record[int32](c.Positions, row) = first + i
			*record[int32](c.LastKeys, row) = first + i
		}
		sequence.Keys = first + sequence.Rows
	}
}
