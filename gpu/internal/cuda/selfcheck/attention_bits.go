package selfcheck

import (
	"bytes"
	"fmt"
	"math"
	"slices"
)

// sameAttentionCases check that a row has the same bits however it is batched.
func sameAttentionCases() []Case {
	// Each context ends a little past the start of a segment, and of a longer kind of segment.
	contexts := []struct {
		layer
		keys int
	}{
		{window31B, 1600}, {shortWindow, 600}, {miniFull, 600}, {full12B, 1100}, {qwen3, 1100},
		{rankWindow, 1600}, {rankFull, 5200},
		{layer{name: "full, head size 256", heads: 4, kvHeads: 2, headDim: 256, rotated: 128}, 1100},
		{layer{name: "full, one head of 64", heads: 3, kvHeads: 1, headDim: 64, rotated: 32}, 67700},
	}
	var cases []Case
	for _, c := range contexts {
		name := fmt.Sprintf("SameBits/Attend %s at %d", c.name, c.keys)
		cases = append(cases, Case{name, c.sameRows(c.keys, false)}, Case{name + " fp8", c.sameRows(c.keys, true)})
	}
	return cases
}

// comparedRows is how many of a context's last rows are compared.
const comparedRows = 200

// batchings returns batches of chunks of one conversation's rows from first on. Between
// them they reach every kernel, with whole tiles and with split ones.
func batchings(first int) (batches [][]chunk) {
	for row := range comparedRows {
		batches = append(batches, []chunk{{position: first + row, rows: 1}})
	}
	for _, rows := range []int{1, 2, 5, 9, 13, 40, 67, comparedRows} {
		var all []chunk
		for row := 0; row+rows <= comparedRows; row += rows {
			all = append(all, chunk{position: first + row, rows: rows})
		}
		last := chunk{position: first + comparedRows - rows, rows: rows}
		// Attention only reads the pool, so a batch may hold a chunk many times over.
		batches = append(batches, all[:1], []chunk{last}, []chunk{all[0], last}, all)
		batches = append(batches, slices.Repeat([]chunk{last}, 6), slices.Repeat([]chunk{last}, min(300, 2500/rows)))
	}
	// One long context among short ones is split while they are not.
	return append(batches, append(slices.Repeat([]chunk{{position: 3, rows: 1}}, 40), chunk{position: first + 7, rows: 1}))
}

func (l layer) sameRows(keys int, fp8 bool) func(*bench) {
	return func(b *bench) {
		conversation := []chunk{{rows: keys}}
		pages := script{history: conversation}.pages(b)
		kv := l.pool(b, len(pages), fp8)
		queries := l.write(b, l.headsOn(b), b.batch(conversation, l.window, pages), kv)
		first := keys - comparedRows
		alone := map[int][]byte{}
		for _, chunks := range batchings(first) {
			mark := b.scratch.Mark()
			batch := b.batch(chunks, l.window, pages)
			batch.Deterministic = true
			rows := batch.Positions.Rows - paddingRows
			dst := b.poisoned(rows, queries.Cols, b.compute)
			// Scores as far apart as a trained model's make the peak move often.
			b.Attend(dst, b.gathered(queries, batch.Positions.RowRange(0, rows)), batch, kv, float32(8/math.Sqrt(float64(l.headDim))))
			b.check(compareRows(alone, chunks, b.read(dst), rows))
			b.scratch.Release(mark)
		}
		if bytes.Equal(alone[first], alone[first+1]) {
			b.check(fmt.Errorf("positions %d and %d gave the same result", first, first+1))
		}
	}
}

// compareRows compares the results of some chunks with the first result at each position.
func compareRows(earlier map[int][]byte, chunks []chunk, results []byte, rows int) error {
	rowBytes := len(results) / rows
	for _, c := range chunks {
		for position := c.position; position < c.position+c.rows; position++ {
			result := results[:rowBytes]
			results = results[rowBytes:]
			if earlier[position] == nil {
				earlier[position] = result
			} else if !bytes.Equal(result, earlier[position]) {
				return fmt.Errorf("position %d has other bits among %d chunks of %d rows than alone", position, len(chunks), c.rows)
			}
		}
	}
	return nil
}
