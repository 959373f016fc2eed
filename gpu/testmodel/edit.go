package testmodel

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"troupe/gpu/internal/checkpoint"
)

// Tensor is one tensor of a checkpoint: its type as safetensors names it, its shape and its bytes.
type Tensor = checkpoint.Tensor

// Edit copies the model in the folder from to the folder to, with its weights in one file.
// Before they are written, edit may add, change and delete tensors.
func Edit(from, to string, edit func(tensors map[string]Tensor)) error {
	tensors, err := readTensors(from)
	if err != nil {
		return err
	}
	edit(tensors)
	files, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.IsDir() || strings.Contains(file.Name(), ".safetensors") {
			continue
		}
		data, err := os.ReadFile(filepath.Join(from, file.Name()))
		if err = errors.Join(err, os.WriteFile(filepath.Join(to, file.Name()), data, 0o644)); err != nil {
			return err
		}
	}
	return writeTensors(to, tensors)
}

func readTensors(dir string) (map[string]Tensor, error) {
	weights, err := checkpoint.Open(dir)
	if err != nil {
		return nil, err
	}
	tensors := map[string]Tensor{}
	for _, name := range weights.Names() {
		t, err := weights.Tensor(name)
		if err != nil {
			return nil, errors.Join(err, weights.Close())
		}
		t.Data = slices.Clone(t.Data)
		tensors[name] = t
	}
	return tensors, weights.Close()
}

func writeTensors(dir string, tensors map[string]Tensor) error {
	entries := map[string]checkpoint.Entry{}
	var data []byte
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t, start := tensors[name], int64(len(data))
		data = append(data, t.Data...)
		entries[name] = checkpoint.Entry{DType: t.DType, Shape: append([]int{}, t.Shape...), Offsets: [2]int64{start, int64(len(data))}}
	}
	header, err := encodeHeader(entries)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, checkpoint.SingleFile), append(header, data...), 0o644)
}
