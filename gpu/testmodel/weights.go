package testmodel

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc64"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"troupe/gpu/internal/checkpoint"
	"troupe/gpu/internal/model"
	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/weights"
	"troupe/messages"
)

// pieceValues is how many values one goroutine draws and writes at a time.
const pieceValues = 1 << 20

// writeWeights writes, in bfloat16, the tensors that the model asks for.
func writeWeights(f Folders, seed uint64) error {
	var set weights.Set
	m, err := model.Build(messages.Setup{ModelDir: f.Model, DrafterDir: f.Drafter, DeviceIDs: []int{0}, DummyWeights: true}, 0, &set, 0)
	if err != nil {
		return err
	}
	d := drawer{seed: seed, unscaledScores: strings.HasPrefix(m.Info.Architecture, "gemma")}
	err = d.writeShard(f.Model, set.Tensors(f.Model))
	if err != nil || f.Drafter == "" {
		return err
	}
	d.seed = ops.Random(seed, 0)
	return d.writeShard(f.Drafter, set.Tensors(f.Drafter))
}

type drawer struct {
	seed uint64
	// unscaledScores is set for a model whose attention has no 1/√d.
	unscaledScores bool
}

func (d drawer) writeShard(dir string, tensors []weights.Piece) error {
	entries := map[string]checkpoint.Entry{}
	var end int64
	for _, t := range tensors {
		start := end
		end += int64(t.Rows.Count * t.Cols.Count * ops.BF16.Bytes())
		entries[t.Name] = checkpoint.Entry{DType: "BF16", Shape: append([]int{}, t.Shape...), Offsets: [2]int64{start, end}}
	}
	header, err := encodeHeader(entries)
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, checkpoint.SingleFile))
	if err != nil {
		return err
	}
	_, err = file.Write(header)
	var writers errgroup.Group
	writers.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range tensors {
		data := io.NewOffsetWriter(file, int64(len(header))+entries[t.Name].Offsets[0])
		for first := 0; first < t.Rows.Count*t.Cols.Count; first += pieceValues {
			writers.Go(func() error { return d.writePiece(data, t, first) })
		}
	}
	return errors.Join(err, writers.Wait(), file.Close())
}

// encodeHeader returns all of a shard that comes before its tensors' bytes.
func encodeHeader(entries map[string]checkpoint.Entry) ([]byte, error) {
	header, err := json.Marshal(entries)
	// Spaces align the data, as the format's own writer does.
	header = append(header, strings.Repeat(" ", -len(header)&7)...)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), err
}

func (d drawer) writePiece(data io.WriterAt, t weights.Piece, first int) error {
	key := ops.Random(d.seed, crc64.Checksum([]byte(t.Name), crc64.MakeTable(crc64.ISO)))
	middle, reach := d.spread(t)
	values := make([]uint16, min(pieceValues, t.Rows.Count*t.Cols.Count-first))
	for i := range values {
		// The conversion forbids a fused multiply-add, which would differ by machine.
		values[i] = ops.ToBF16(middle + float32(2*reach*(ops.Uniform(key, uint64(first+i))-0.5)))
	}
	_, err := data.WriteAt(ops.BytesOf(values), int64(first*ops.BF16.Bytes()))
	return err
}

// spread returns the range of a tensor's values, middle ± reach.
func (d drawer) spread(t weights.Piece) (middle, reach float32) {
	switch module := path.Ext(strings.TrimSuffix(t.Name, ".weight")); {
	case len(t.Shape) > 1:
		return 0, weights.UnitBound(t)
	case module == ".norm" || module == ".std_bias":
		// With a tied head, a final gain of one sign would make every token predict itself.
		return 0, 3
	case module == ".q_norm" && d.unscaledScores:
		// This keeps attention from falling on a single key, where rounding decides.
		gain := float32(2 / math.Sqrt(float64(t.Cols.Count)))
		return gain, gain / 4
	case strings.HasSuffix(module, "_min"):
		return -2, 0.5
	case strings.HasSuffix(module, "_max"):
		return 2, 0.5
	}
	return 1, 0.25
}
