// Package model holds the architectures, each written once as math over
// ops.Math, and reads their configs.
//
// Build makes one rank's part of a model. It refuses what it would compute
// wrongly: an unknown architecture or setting, a count of ranks that the heads do
// not allow, a drafter made for another model. A built Model holds no state; a
// Pass carries everything that belongs to one step.
package model

import (
	"fmt"
	"slices"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/quant"
	"troupe/gpu/internal/weights"
	"troupe/messages"
)

// Model is one rank's part of a checkpoint, and of its drafter.
type Model struct {
	// Info lacks WeightBytes, which depends on the checkpoint.
	Info messages.Model
	// Input turns tokens into rows, and Output turns rows into logits.
	Input, Output Table
	// Softcap bounds the logits, unless it is zero.
	Softcap float32
	Decoder Decoder
	// Tower and Drafter may be nil.
	Tower   *Tower
	Drafter *Drafter
}

// Decoder is a stack of layers.
type Decoder interface {
	// Forward returns the hidden states after the final norm. x has the rows for
	// ids, and is used up.
	Forward(p *Pass, x, ids ops.Tensor) ops.Tensor
}

// architectures is by config.json's model_type.
var architectures = map[string]func(b builder, c *config) (*Model, error){
	"gemma4":              buildGemma4,
	"gemma4_text":         buildGemma4,
	"gemma4_unified":      buildGemma4,
	"gemma4_unified_text": buildGemma4,
	"llama":               buildLlama,
	"qwen3":               buildQwen3,
}

// Build asks set for the weights of one rank, whose KV pages begin at pool.
func Build(setup messages.Setup, rank int, set *weights.Set, pool ops.Addr) (*Model, error) {
	if !slices.Contains([]int{1, 2, 4, 8}, setup.Ranks()) {
		return nil, fmt.Errorf("--tensor-parallel-size must be 1, 2, 4 or 8, not %d", setup.Ranks())
	}
	c, err := readConfig(setup.Configs, setup.ModelDir)
	if err != nil {
		return nil, err
	}
	build, known := architectures[c.ModelType]
	if !known {
		return nil, c.unsupported()
	}
	quantization, err := quant.Read(setup.Configs, setup.ModelDir)
	if err != nil {
		return nil, err
	}
	b := builder{
		set: set, setup: &setup, rank: rank, dir: setup.ModelDir, notices: new([]string),
		quantized: quantization != nil, quantizable: true, cache: &cache{pool: pool, dtype: ops.DTypeOf(setup.KV)},
	}
	if b.contents, err = readContents(&setup, b.dir); err != nil {
		return nil, err
	}
	if hasAdapter(setup.Configs, b.dir) {
		b.notice(b.dir + " has an " + adapterFile + ", but troupe loads no adapters; the base weights are served. Merge the adapter into them to use it")
	}
	m, err := build(b, c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.path, err)
	}
	m.Info.Architecture, m.Info.Layout = c.ModelType, b.cache.arrange()
	if len(c.EndTokens) > 0 {
		m.Info.EndTokens = c.EndTokens
	}
	if setup.DrafterDir != "" {
		if m.Drafter, err = buildDrafter(b, m); err != nil {
			return nil, err
		}
	}
	m.Info.Notices = *b.notices
	return m, nil
}

// newModel returns a model with its tables and no layers yet.
func newModel(b builder, c *decoderConfig, inputScale float32) *Model {
	m := &Model{
		Info:  messages.Model{VocabularySize: c.Vocabulary, MaxContextTokens: c.Positions, EndTokens: c.EndTokens},
		Input: b.table("embed_tokens", c.Vocabulary, c.Hidden, inputScale),
	}
	m.Output = m.Input
	b = b.root()
	stored := b.has("lm_head.")
	if b.contents.HeadIsCopy || c.Tied && !stored {
		b.spare("lm_head")
		return m
	}
	if c.Tied {
		b.notice("tie_word_embeddings is true, but the checkpoint in " + b.dir + " has an lm_head that differs from its embedding; that head is used")
	}
	m.Output = b.table("lm_head", c.Vocabulary, c.Hidden, 1)
	return m
}
