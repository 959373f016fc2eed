package weights

import (
	"hash/crc32"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"troupe/gpu/internal/ops"
)

// checksumBytes is about what one goroutine sums at a time. It is fixed, so that a
// checksum does not depend on the number of cores.
const checksumBytes = 4 << 20

// castagnoli is the CRC for which processors have an instruction.
var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum returns a CRC of the bytes of source, leaving out the gaps between its rows.
// It tells read how many rows each part had, one call at a time.
func checksum(source ops.Source, read func(rows int)) uint32 {
	rowsPerPart := max(1, checksumBytes/(source.Cols*source.DType.Bytes()))
	parts := make([]uint32, (source.Rows+rowsPerPart-1)/rowsPerPart)
	var reporting sync.Mutex
	var summers errgroup.Group
	summers.SetLimit(runtime.GOMAXPROCS(0))
	for part := range parts {
		summers.Go(func() error {
			var sum uint32
			first := part * rowsPerPart
			end := min(first+rowsPerPart, source.Rows)
			for row := first; row < end; row++ {
				sum = crc32.Update(sum, castagnoli, source.Row(row))
			}
			parts[part] = sum
			reporting.Lock()
			defer reporting.Unlock()
			read(end - first)
			return nil
		})
	}
	_ = summers.Wait() // None of them fails.
	return combine(parts)
}

// combine returns one CRC for a list of them.
func combine(sums []uint32) uint32 { return crc32.Checksum(ops.BytesOf(sums), castagnoli) }

// rowChecksums sets sums to a CRC for each of rows, with its scales and zeros.
func rowChecksums(sums []uint32, rows ops.QuantizedRows) {
	for r := range rows.Rows {
		row := rows.RowRange(r, 1)
		var sum uint32
		for _, data := range [...][]byte{row.Elements, ops.BytesOf(row.GroupScales), row.GroupZeros, ops.BytesOf(row.RowScales)} {
			sum = crc32.Update(sum, castagnoli, data)
		}
		sums[r] = sum
	}
}

// Checksum stands for what one rank read of one tensor.
type Checksum struct {
	// Shard is the path of the file that had the tensor.
	Shard string
	// Tensor is its name. A quantized tensor's sum covers its scales and zeros too.
	Tensor string
	// DType is its format in the file.
	DType ops.DType
	// CRC covers this rank's part of it.
	CRC uint32
}

// Checksums returns one for each piece that Load has read, so none with dummy weights.
func (l *Loader) Checksums() []Checksum { return l.checksums }

// record keeps the CRC of a piece, which was read from the tensor of that name.
func (l *Loader) record(piece Piece, tensor string, dtype ops.DType, crc uint32) {
	l.checksums = append(l.checksums, Checksum{Shard: l.folders[piece.Dir].tensors.Path(tensor), Tensor: tensor, DType: dtype, CRC: crc})
}
