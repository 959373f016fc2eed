package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"troupe/gpu/internal/ops"
)

func shardOf(header string, dataBytes int) []byte {
	file := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	return append(file, bytes.Repeat([]byte{7}, dataBytes)...)
}

const goodHeader = `{"__metadata__":{"format":"pt"},"w":{"dtype":"F16","shape":[2,3],"data_offsets":[8,20]},` +
	`"ids":{"dtype":"I64","shape":[1],"data_offsets":[0,8]}}`

// Whatever a header says, a tensor that passes lies inside the file.
func FuzzSafetensors(f *testing.F) {
	f.Add(shardOf(goodHeader, 20))
	f.Add(shardOf(goodHeader, 19))
	f.Add(shardOf(`{"w":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}`, 4))
	f.Add(shardOf(`{"w":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`, 0))
	f.Add(shardOf(`{"w":{"dtype":"BF16","shape":[-1,-2],"data_offsets":[-4,0]}}`, 0))
	f.Add(bytes.Repeat([]byte{0xFF}, 16))
	f.Fuzz(func(t *testing.T, file []byte) {
		entries, start, err := readHeader(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return
		}
		for name, entry := range entries {
			data := file[start:len(file):len(file)][entry.Offsets[0]:entry.Offsets[1]]
			each, known := elementBytes[entry.DType]
			want := float64(each)
			for _, size := range entry.Shape {
				want *= float64(size)
			}
			if known && len(data) > 0 && want != float64(len(data)) {
				t.Errorf("%s has %d bytes for the shape %v", name, len(data), entry.Shape)
			}
		}
	})
}

func TestOnlyFloatTensorsArePlainWeights(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, SingleFile), shardOf(goodHeader, 20), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Check("ids", []int{1}); err == nil || !strings.Contains(err.Error(), "I64") {
		t.Errorf("an integer tensor gave %v", err)
	}
	dtype, checkErr := c.Check("w", []int{2, 3})
	w, readErr := c.Tensor("w")
	if dtype != ops.F16 || checkErr != nil || readErr != nil || !bytes.Equal(w.Data, bytes.Repeat([]byte{7}, 12)) {
		t.Errorf("got %s %v (%v, %v)", dtype, w.Data, checkErr, readErr)
	}
	if err := c.Close(); err != nil {
		t.Error(err)
	}
}

func TestAPipeIsRefusedWithoutWaiting(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, SingleFile), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
}

// A new keeper tries again after an error from the file system, but gives up for
// good on a shard that has changed.
func TestAFailedReadIsNotTakenForATruncatedShard(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), SingleFile))
	if err != nil {
		t.Fatal(err)
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	_, _, err = readHeader(file, 1000)
	if _, fromFileSystem := errors.AsType[*os.PathError](err); !fromFileSystem {
		t.Errorf("a read of a closed file gave %q", err)
	}
}
