// Package testmodel makes model folders for tests and benchmarks, from a seed. The
// same arguments always give the same bytes. Gains and scalars are random too, so
// a model that skips one gives other numbers.
package testmodel

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Kind names a model.
type Kind string

// The kinds. The small ones have the vocabulary of testdata/gemma-4-mini, and its
// special ids.
const (
	// TenToOne is a tiny Gemma 4 whose window blocks take ten pages and whose full
	// blocks take one, as in the 31B. Its window is 128.
	TenToOne Kind = "ten-to-one"
	// RealWidth is six layers of the 31B and its whole vision tower: 10 GB.
	RealWidth Kind = "real-width"
	// RealWidthA4B is three layers of the 26B-A4B, each with its 128 experts: 6 GB.
	RealWidthA4B Kind = "real-width-a4b"
	// Gemma31B has no weights: serve it with --load-format dummy.
	Gemma31B Kind = "31b"
	// Gemma26BA4B has no weights either.
	Gemma26BA4B Kind = "26b-a4b"
	// Llama1BShape has the dimensions of Llama 3.2 1B, Gemma 4's vocabulary and no weights.
	Llama1BShape Kind = "llama-1b-shape"
	// SmallE2B has per-layer embeddings, shared KV, a tower that clips and a drafter.
	SmallE2B Kind = "small-e2b"
	// SmallA4B has experts, and the form of config that transformers saves.
	SmallA4B Kind = "small-a4b"
	// TinyA4B is one layer with experts, and 32 tokens that fit no tokenizer. It is small
	// enough to keep a copy in each quantized format.
	TinyA4B Kind = "tiny-a4b"
	// Small12B is a gemma4_unified, whose images pass through no tower. It has a drafter.
	Small12B Kind = "small-12b"
	// SmallLlama has Llama 3's RoPE and a head of its own.
	SmallLlama Kind = "small-llama"
	SmallQwen3 Kind = "small-qwen3"
	// SmolLM2Shape has the dimensions of SmolLM2-135M.
	SmolLM2Shape Kind = "smollm2-shape"
)

// Kinds lists every kind.
var Kinds = []Kind{
	TenToOne, RealWidth, RealWidthA4B, Gemma31B, Gemma26BA4B, Llama1BShape,
	SmallE2B, SmallA4B, TinyA4B, Small12B, SmallLlama, SmallQwen3, SmolLM2Shape,
}

// weightless lists the kinds that are too large to write.
var weightless = []Kind{Gemma31B, Gemma26BA4B, Llama1BShape}

// drafters names the config of each kind's drafter.
var drafters = map[Kind]string{
	TenToOne: "ten-to-one-assistant", RealWidth: "31b-assistant", Gemma31B: "31b-assistant", SmallE2B: "small-e2b-assistant",
	Small12B: "small-12b-assistant",
}

//go:embed configs
var configs embed.FS

// textFiles are what a server needs beside config and weights.
var textFiles = []string{"tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"}

// Folders is where a model was written.
type Folders struct {
	// Drafter is empty for a kind that has none.
	Model, Drafter string
}

// Write makes the folder parent/KIND, and parent/KIND-assistant if the kind has a
// drafter. The tokenizer, template and generation defaults are copied from the
// model folder textFrom.
func Write(parent string, kind Kind, seed uint64, textFrom string) (Folders, error) {
	f := Folders{Model: filepath.Join(parent, string(kind))}
	err := writeConfig(f.Model, string(kind))
	if drafter, has := drafters[kind]; has {
		f.Drafter = f.Model + "-assistant"
		err = errors.Join(err, writeConfig(f.Drafter, drafter))
	}
	if err != nil {
		return f, err
	}
	for _, name := range textFiles {
		data, err := os.ReadFile(filepath.Join(textFrom, name))
		if err != nil {
			return f, err
		}
		if err := os.WriteFile(filepath.Join(f.Model, name), data, 0o644); err != nil {
			return f, err
		}
	}
	if slices.Contains(weightless, kind) {
		return f, nil
	}
	return f, writeWeights(f, seed)
}

func writeConfig(dir, name string) error {
	data, err := configs.ReadFile("configs/" + name + ".json")
	if err != nil {
		return fmt.Errorf("there is no model %q; the kinds are %v", name, Kinds)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "config.json"), data, 0o644)
}
