package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"troupe/gpu/internal/ops"
)

// A safetensors file is the length of its header, the header in JSON, and the
// tensors' bytes.
const lengthBytes = 8

// Entry describes one tensor in a header.
type Entry struct {
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
	// Offsets is the tensor's range of bytes, counted from the header's end.
	Offsets [2]int64 `json:"data_offsets"`
}

// elementBytes has the size of each type that troupe reads. Tensors of other types are
// tolerated until a model asks for one.
var elementBytes = map[string]int64{
	"F32": 4, "BF16": 2, "F16": 2, "F8_E4M3": 1, "F8_E8M0": 1, "I64": 8, "I32": 4, "U32": 4, "I8": 1, "U8": 1,
}

// floatFormats are the formats that plain weights may have.
var floatFormats = map[string]ops.DType{"F32": ops.F32, "BF16": ops.BF16, "F16": ops.F16}

// readHeader returns the entries of a file of size bytes, each checked to lie
// inside it, and where its data begins.
func readHeader(file io.ReaderAt, size int64) (map[string]Entry, int64, error) {
	var prefix [lengthBytes]byte
	if size < lengthBytes {
		return nil, 0, fmt.Errorf("it is truncated: it has only %d bytes", size)
	}
	if _, err := file.ReadAt(prefix[:], 0); err != nil {
		return nil, 0, err
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	switch {
	case string(prefix[:]) == "version ":
		return nil, 0, errors.New("it is a Git LFS pointer, not the weights (git lfs pull fetches them)")
	case length > maxJSONBytes:
		return nil, 0, errors.New("it is not a safetensors file")
	case int64(length) > size-lengthBytes:
		return nil, 0, fmt.Errorf("it is truncated: it has %d bytes, and its header alone needs %d", size, length+lengthBytes)
	}
	header := make([]byte, length)
	if _, err := file.ReadAt(header, lengthBytes); err != nil {
		return nil, 0, err
	}
	start := lengthBytes + int64(length)
	entries, err := parseHeader(header, size-start)
	return entries, start, err
}

func parseHeader(header []byte, dataBytes int64) (map[string]Entry, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(header, &fields); err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	delete(fields, "__metadata__")
	entries := make(map[string]Entry, len(fields))
	var end int64
	for name, field := range fields {
		var entry Entry
		if err := json.Unmarshal(field, &entry); err != nil || !entry.consistent() {
			return nil, fmt.Errorf("its header is damaged: the shape, dtype and offsets of %q do not agree", name)
		}
		entries[name], end = entry, max(end, entry.Offsets[1])
	}
	if end > dataBytes {
		return nil, fmt.Errorf("it is truncated: %d bytes of its tensors are missing", end-dataBytes)
	}
	return entries, nil
}

// consistent reports whether the offsets span exactly the entry's elements.
func (e Entry) consistent() bool {
	if e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] {
		return false
	}
	each, known := elementBytes[e.DType]
	if !known {
		return true
	}
	// Dividing, unlike multiplying, cannot overflow.
	left := e.Offsets[1] - e.Offsets[0]
	for _, size := range e.Shape {
		if size == 0 {
			return left == 0
		}
		if size < 0 || left%int64(size) != 0 {
			return false
		}
		left /= int64(size)
	}
	return left == each
}
