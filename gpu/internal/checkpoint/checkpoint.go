// Package checkpoint reads a model folder: its settings, and its safetensors
// shards by memory map.
//
// Opening reads headers only, and finds every missing or truncated shard. No
// file's content can direct a read outside the folder or outside a shard.
package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"troupe/messages"
)

// The names of the weight files.
const (
	SingleFile = "model.safetensors"
	indexFile  = "model.safetensors.index.json"
)

// Checkpoint is the tensors of one folder. It keeps its shards open until Close.
type Checkpoint struct {
	dir     string
	shards  []*shard
	tensors map[string]tensor
}

type tensor struct {
	Entry
	shard *shard
}

// Open reads the headers of the weights in dir.
func Open(dir string) (*Checkpoint, error) {
	names, err := shardNames(dir)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{dir: dir, tensors: map[string]tensor{}}
	for _, name := range names {
		file, _, err := openRegular(filepath.Join(dir, name))
		switch {
		case err == nil:
			err = c.addShard(file)
		case errors.Is(err, fs.ErrNotExist) && name == SingleFile:
			err = fmt.Errorf("%s has neither %s nor %s; download the weights in safetensors format, "+
				"or pass --load-format dummy for random ones", dir, SingleFile, indexFile)
		case errors.Is(err, fs.ErrNotExist):
			err = fmt.Errorf("the shard %s, which %s names, is missing from %s; download it again", name, indexFile, dir)
		}
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// OpenHeld reads the headers of shards that [Checkpoint.Hold] returned for dir,
// in this process or its parent. It looks at no path.
func OpenHeld(dir string, shards []messages.Shard) (*Checkpoint, error) {
	c := &Checkpoint{dir: dir, tensors: map[string]tensor{}}
	for _, held := range shards {
		file, err := openHeld(held)
		if err == nil {
			err = c.addShard(file)
		}
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// Hold returns the shards as held files, which outlast Close. The caller closes
// them, also after an error.
func (c *Checkpoint) Hold() (shards []messages.Shard, files []*os.File, err error) {
	for _, s := range c.shards {
		file, err := messages.Hold(s.file)
		if err != nil {
			return nil, files, err
		}
		files = append(files, file)
		shards = append(shards, messages.Shard{Path: file.Name(), Descriptor: int(file.Fd()), Stamp: s.stamp})
	}
	return shards, files, nil
}

// CheckUnwritten fails if a shard has been written to since its header was read,
// or since the front took the stamps in held, which may be nil.
func (c *Checkpoint) CheckUnwritten(held []messages.Shard) error {
	for i, s := range c.shards {
		earlier := s.stamp
		if held != nil {
			earlier = held[i].Stamp
		}
		if err := s.checkStamp(earlier); err != nil {
			return err
		}
	}
	return nil
}

// shardNames prefers the single file, as transformers does: a model saved again
// in one piece often keeps the index of its old shards.
func shardNames(dir string) ([]string, error) {
	if _, err := os.Stat(filepath.Join(dir, SingleFile)); err == nil {
		return []string{SingleFile}, nil
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	path := filepath.Join(dir, indexFile)
	if err := DecodeJSON(nil, path, &index); errors.Is(err, fs.ErrNotExist) {
		return []string{SingleFile}, nil
	} else if err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.Shards)))
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s names the shard %q, which is outside the model's folder", path, name)
		}
	}
	return names, nil
}

// addShard takes over file, even if it fails.
func (c *Checkpoint) addShard(file *os.File) (err error) {
	s := &shard{file: file}
	c.shards = append(c.shards, s)
	if s.stamp, err = stampOf(file); err != nil {
		return err
	}
	entries, start, err := readHeader(file, s.stamp.Bytes)
	if err != nil {
		return fmt.Errorf("cannot load %s: %w; download it again", file.Name(), err)
	}
	s.start = start
	for name, entry := range entries {
		c.tensors[name] = tensor{entry, s}
	}
	return nil
}

// Close closes the shards, and unmaps whatever [Checkpoint.Tensor] mapped.
func (c *Checkpoint) Close() (err error) {
	for _, s := range c.shards {
		err = errors.Join(err, s.close())
	}
	c.shards = nil
	return err
}
