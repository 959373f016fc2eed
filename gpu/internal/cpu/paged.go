package cpu

import (
	"slices"
	"time"

	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
)

func (d *device) WriteKV(h ops.Heads, batch *ops.Batch, kv ops.KV) {
	positions := at[int32](batch.Positions.Addr, h.Q.Rows)
	angles := d.anglesFor(row(h.Frequencies, 0), positions)
	keyScale, valueScale := kv.Scales()
	d.each(h.Q.Rows, time.Duration(h.Q.Cols/2+3*h.K.Cols), func(s *scratch, r int) {
		if positions[r] < 0 {
			return
		}
		for q := range slices.Chunk(row(h.Q, r), h.HeadDim) {
			normHead(q, q, h.QGain.Given(), h.QGain, h.Eps)
			angles.rotate(q, r)
		}
		if !h.K.Given() {
			return
		}
		slabs := slabsOf(kv, batch, record[ops.Sequence](batch.Sequences, word(batch.Owners, r)))
		both := resize(&s.floats, 2*h.HeadDim)
		key, value := both[:h.HeadDim], both[h.HeadDim:]
		for head := range kv.Heads {
			normHead(key, headOf(h.K, r, head, h.HeadDim), h.KGain.Given(), h.KGain, h.Eps)
			normHead(value, headOf(h.V, r, head, h.HeadDim), h.NormV, ops.Tensor{}, h.Eps)
			angles.rotate(key, r)
			if keyScale != 1 || valueScale != 1 {
				vector.Scale(key, key, 1/keyScale)
				vector.Scale(value, value, 1/valueScale)
			}
			slabs.write(int(positions[r]), head, key, value, &s.bytes)
		}
	})
}

func headOf(t ops.Tensor, r, head, headDim int) []float32 { return row(t, r)[head*headDim:][:headDim] }

// normHead sets out to x, normalised if wanted.
func normHead(out, x []float32, wanted bool, gain ops.Tensor, eps float32) {
	if wanted {
		norm(out, x, row(gain, 0), eps)
	} else {
		copy(out, x)
	}
}

// queryTile is some consecutive rows of a sequence and some of the query heads
// that read one KV head.
type queryTile struct {
	sequence           *ops.Sequence
	firstRow, endRow   int
	firstHead, endHead int
}

func (d *device) Attend(dst, q ops.Tensor, batch *ops.Batch, kv ops.KV, scale float32) {
	group := q.Cols / kv.HeadDim / kv.Heads
	tiles, cost := d.tileQueries(batch, kv, group)
	keyScale, valueScale := kv.Scales()
	d.each(len(tiles), cost, func(s *scratch, i int) {
		tile, a := tiles[i], &s.attention
		for r := tile.firstRow; r < tile.endRow; r++ {
			position, first := word(batch.Positions, r), 0
			if position < 0 {
				continue
			}
			if kv.WindowTokens > 0 {
				first = max(0, position-kv.WindowTokens+1)
			}
			for head := tile.firstHead; head < tile.endHead; head++ {
				a.queries = append(a.queries, query{
					q: headOf(q, r, head, kv.HeadDim), out: headOf(dst, r, head, kv.HeadDim),
					first: first, end: word(batch.LastKeys[kv.Group], r) + 1,
				})
			}
		}
		slabs := slabsOf(kv, batch, tile.sequence)
		a.run(&slabs, tile.firstHead/group, scale*keyScale, valueScale)
	})
}

// tileQueries cuts a batch into tiles, and returns their mean cost. group is
// the number of query heads for each KV head.
func (d *device) tileQueries(batch *ops.Batch, kv ops.KV, group int) ([]queryTile, time.Duration) {
	// A group is split only to occupy threads, since each part reads all its keys.
	parts := min(group, max(1, d.threads.Threads()/max(1, batch.Positions.Rows*kv.Heads)))
	tiles, total, tileRows := d.tiles[:0], time.Duration(0), max(1, tileQueries/group)
	for part := range kv.Heads * parts {
		firstHead, endHead := part*group/parts, (part+1)*group/parts
		for i := range batch.Sequences.Rows {
			sequence := record[ops.Sequence](batch.Sequences, i)
			keys, end := int(sequence.Keys), int(sequence.FirstRow+sequence.Rows)
			if kv.WindowTokens > 0 {
				keys = min(keys, kv.WindowTokens+tileRows)
			}
			for r := int(sequence.FirstRow); r < end; r += tileRows {
				rows := min(tileRows, end-r)
				tiles = append(tiles, queryTile{sequence, r, r + rows, firstHead, endHead})
				total += productCost(rows*(endHead-firstHead), 4*keys*kv.HeadDim)
			}
		}
	}
	d.tiles = tiles
	return tiles, total / time.Duration(max(1, len(tiles)))
}
