package cpu

import (
	"math"

	"troupe/gpu/internal/cpu/internal/vector"
)

const (
	// spanKeys is how many keys are scored between two updates of the softmax.
	// Spans start at multiples of it, so a row meets the same ones in any batch.
	spanKeys = 16 * blockTokens
	// tileQueries is about how many queries share one reading of the keys.
	tileQueries = 48
)

var minusInfinity = float32(math.Inf(-1))

// query is one head of one row, which sees the keys [first, end).
type query struct {
	q, out     []float32
	first, end int
	// most is the largest score so far, and total the sum of exp(score-most).
	most, total float32
}

// attention computes some queries that read the same KV head, with a running
// softmax. It is one thread's, and keeps its buffers.
type attention struct {
	queries []query
	// Each has a row for each query: the scaled query, the scores and then weights
	// of the current span, and the weighted sum of values.
	scaled, weights, sums vector.Rows
}

// run sets each query's out, and empties the list.
func (a *attention) run(kv *slabs, head int, scale, valueScale float32) {
	if len(a.queries) == 0 {
		return
	}
	first, end := a.begin(kv.headDim, scale*vector.Gain(kv.dtype))
	for span := first / spanKeys * spanKeys; span < end; span += spanKeys {
		low, high := max(first, span), min(end, span+spanKeys)
		a.score(kv, head, low, high)
		for i := range a.queries {
			a.weigh(i, low, high)
		}
		a.addValues(kv, head, low, high, end)
	}
	for i, q := range a.queries {
		vector.Scale(q.out, a.sums.Row(i, kv.headDim), valueScale*vector.Gain(kv.dtype)/q.total)
	}
	a.queries = a.queries[:0]
}

// begin prepares the buffers and returns the keys that any query sees.
func (a *attention) begin(headDim int, scale float32) (first, end int) {
	shape := func(rows *vector.Rows, width int) {
		// The extra panel keeps rows of a power of two from sharing cache sets.
		rows.Stride = (ceilDiv(width, vector.PanelWidth) + 1) * vector.PanelWidth
		resize(&rows.Data, len(a.queries)*rows.Stride)
	}
	shape(&a.scaled, headDim)
	shape(&a.weights, spanKeys)
	shape(&a.sums, headDim)
	clear(a.sums.Data)
	first = math.MaxInt
	for i := range a.queries {
		q := &a.queries[i]
		vector.Scale(a.scaled.Row(i, headDim), q.q, scale)
		q.most, q.total = minusInfinity, 0
		first, end = min(first, q.first), max(end, q.end)
	}
	return first, end
}

// score multiplies every query by the blocks that hold keys [low, high).
func (a *attention) score(kv *slabs, head, low, high int) {
	for block := low / blockTokens; block*blockTokens < high; block++ {
		keys := kv.keys(block, head)
		if (block+1)*blockTokens < high {
			keys.Ahead = distance(keys.Data, kv.keys(block+1, head).Data)
		} else {
			keys.Ahead = distance(keys.Data, kv.head(low/blockTokens, head))
		}
		vector.Multiply(a.weights.From(0, block*blockTokens%spanKeys), a.scaled, len(a.queries), &keys)
	}
}

// weigh turns query i's scores for keys [low, high) into weights. Keys that it
// does not see get zero, which changes no bit of any sum.
func (a *attention) weigh(i, low, high int) {
	q, start := &a.queries[i], low/blockTokens*blockTokens
	scores := a.weights.Row(i, spanKeys)[start%spanKeys:][:ceilDiv(high-start, blockTokens)*blockTokens]
	from, to := max(low, q.first)-start, min(high, q.end)-start
	if from >= to {
		clear(scores)
		return
	}
	fill(scores[:from], minusInfinity)
	fill(scores[to:], minusInfinity)
	if most := vector.Max(scores); most > q.most {
		shrink, sums := float32(math.Exp(float64(q.most-most))), a.sums.Row(i, a.sums.Stride)
		vector.Scale(sums, sums, shrink)
		q.most, q.total = most, q.total*shrink
	}
	q.total += vector.ExpSum(scores, scores, q.most)
}

// addValues adds the weighted values of keys [low, high), which some query
// sees and so hold numbers. More keys follow until end.
func (a *attention) addValues(kv *slabs, head, low, high, end int) {
	for key := low; key < high; {
		next := key/blockTokens + 1
		values := kv.values(key, min(high, next*blockTokens)-key, head)
		if next*blockTokens < high {
			values.Ahead = distance(values.Data, kv.head(next, head))
		} else if high < end {
			values.Ahead = distance(values.Data, kv.keys(next, head).Data)
		}
		vector.MultiplyAdd(a.sums, a.weights.From(0, key%spanKeys), len(a.queries), &values)
		key += values.Depth
	}
}

func fill(values []float32, value float32) {
	for i := range values {
		values[i] = value
	}
}
