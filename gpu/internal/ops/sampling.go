package ops

import "math"

// Sampling picks a token from each row of Logits, which it may overwrite. With
// z a row and p its Pick, in float32:
//
//  1. If any z is NaN or infinite, the Outcome has NonFinite set and token 0.
//  2. If Softcap > 0, z = Softcap * tanh(z/Softcap).
//  3. Tokens outside p.Mask become -Inf. Scores are the log-softmax of this z.
//  4. If p.Target ≥ 0 it is the token, and the rest is skipped.
//  5. Tokens outside p.Allowed become -Inf, the Biases are added, and the Edits apply.
//  6. If p.Temperature is 0, the token is the arg-max. Otherwise z /= Temperature,
//     and these drop tokens in turn: MinP those with z < max + log(MinP); TopK
//     those below the TopK-th largest z; TopP those for which the tokens with a
//     strictly larger z have at least TopP of the probability that is left.
//  7. The token is the arg-max of z + Gumbel(p.Key, token) over what is left.
//
// An arg-max takes the lowest token on a tie, and so token 0 if all are -Inf.
type Sampling struct {
	// Logits is F32 [picks, vocabulary].
	Logits  Tensor
	Softcap float32
	// Picks is I32 [picks, PickWords] and Outcomes I32 [picks, OutcomeWords].
	Picks, Outcomes Tensor
	// Heap is the base of masks, biases and edits, as in Batch.
	Heap Addr
	// Candidates is the base of an array of messages.Candidate.
	Candidates Addr
}

// None marks a mask, target or draft that a Pick does not have.
const None = -1

// AnyToken as a Pick's Draft is accepted whatever the token.
const AnyToken = -2

// Pick is how to choose one token, as it lies in device memory.
type Pick struct {
	// Key is the NoiseKey.
	Key uint64
	// TopK 0, TopP 1 and MinP 0 are off.
	Temperature, TopP, MinP float32
	TopK                    int32
	// Mask and Allowed are None or the heap index of a bit set, in which bit t%32
	// of word t/32 keeps token t.
	Mask, Allowed int32
	// FirstBias is the heap index of Biases values of messages.TokenBias, for
	// distinct tokens in rising order. Many picks may name the same ones.
	FirstBias, Biases int32
	// FirstEdit is the heap index of Edits values of Edit, for distinct tokens.
	FirstEdit, Edits int32
	// Top is None if no score is wanted. Otherwise the Outcome gets its Logprob
	// and Rank, and the best Top tokens (at most the vocabulary; best first, the
	// lower token on a tie) go to Candidates from FirstCandidate on.
	Top, FirstCandidate int32
	// Target is None, or the token to score in place of a pick.
	Target int32
	// Draft, Row and Position serve Accept. Draft is the token that the next row
	// assumed, or None. Row and Position are those of the token whose logits
	// these are.
	Draft, Row, Position int32
}

// Edit changes one logit z, in this order:
//
//	z += Bias
//	if z > 0 { z /= Repetition } else { z *= Repetition }
//	z -= Penalty
//
// A Bias of -Inf bans the token.
type Edit struct {
	Token                     int32
	Bias, Repetition, Penalty float32
}

// Outcome is the result of one Pick, as it lies in device memory.
type Outcome struct {
	Token   int32
	Logprob float32
	// Rank is one more than the number of tokens with a larger score.
	Rank int32
	// NonFinite is 0 or 1.
	NonFinite int32
}

// The sizes of the records above, in 32-bit words.
const (
	PickWords    = 18
	BiasWords    = 2
	EditWords    = 4
	OutcomeWords = 4
)

// BestCols is the width of a row of ArgmaxPart's result: a logit, and its token as
// a float32, which is exact for any vocabulary up to 2²⁴.
const BestCols = 2

// Acceptance finds each sequence's last good pick: the first whose Draft is
// neither its Outcome's token nor AnyToken. (A sequence's final pick has no
// draft.) Tokens gets that token, and Rows and Positions the pick's Row and
// Position. A sequence with no picks gets 0, 0 and -1.
type Acceptance struct {
	Sequences, Picks, Outcomes Tensor
	// Tokens, Rows and Positions are dense I32 [sequences, 1].
	Tokens, Rows, Positions Tensor
}

// Chaining fills in each sequence s for which l = Links[s] is not None, from
// sequence l of the round before. Its first row gets the token PickedTokens[l] at
// the position PickedPositions[l]+1, and row i gets Drafts[i-1][l] at i positions
// after that. A row's last key is its position, and the sequence's Keys end with
// its last row.
type Chaining struct {
	// Sequences is as in [Batch], and Links is dense I32 [sequences, 1].
	Sequences, Links Tensor
	// Tokens, Positions and LastKeys are dense I32 [rows, 1].
	Tokens, Positions, LastKeys Tensor
	// PickedTokens and PickedPositions are the results of that round's [Acceptance].
	PickedTokens, PickedPositions Tensor
	// Drafts is I32 [drafts, that round's sequences].
	Drafts Tensor
}

// golden is 2⁶⁴ over the golden ratio, the step of SplitMix64.
const golden = 0x9E3779B97F4A7C15

// mix is SplitMix64's output function.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// Random returns the index-th number of the stream that key names.
func Random(key, index uint64) uint64 { return mix(key + (index+1)*golden) }

// Uniform returns Random as a number strictly between 0 and 1. It has 23 bits
// and a half, so float32 holds it exactly.
func Uniform(key, index uint64) float32 {
	return (float32(Random(key, index)>>41) + 0.5) / (1 << 23)
}

// NoiseKey names the noise for the token that a choice gets at position.
func NoiseKey(seed uint64, choice, position int) uint64 {
	return Random(Random(mix(seed), uint64(choice)), uint64(position))
}

// Gumbel returns the noise that is added to one token's logit.
func Gumbel(key uint64, token int32) float32 {
	return float32(-math.Log(-math.Log(float64(Uniform(key, uint64(token))))))
}
