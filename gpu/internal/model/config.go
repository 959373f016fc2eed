package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"troupe/gpu/internal/checkpoint"
	"troupe/gpu/internal/ops"
)

// config is the top level of config.json. Each architecture decodes the rest
// from raw, over the defaults that transformers gives it.
type config struct {
	path string
	raw  json.RawMessage
	// files reads the settings files beside it.
	files checkpoint.Configs

	ModelType string              `json:"model_type"`
	EndTokens checkpoint.TokenIDs `json:"eos_token_id"`
	Tied      *bool               `json:"tie_word_embeddings"`
	Text      *json.RawMessage    `json:"text_config"`
	Vision    *json.RawMessage    `json:"vision_config"`
}

func readConfig(files checkpoint.Configs, dir string) (*config, error) {
	c := &config{path: filepath.Join(dir, "config.json"), files: files}
	var err error
	c.raw, err = files.Read(c.path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && hasAdapter(files, dir):
		return nil, fmt.Errorf("%s has only an adapter, and troupe loads none; merge it into its base model's weights, and serve those", dir)
	case missing:
		return nil, fmt.Errorf("%s has no config.json; name a model folder in the Hugging Face format", dir)
	case err != nil:
		return nil, err
	}
	if err := decode(c.raw, c); err != nil {
		return nil, fmt.Errorf("%s: %w", c.path, err)
	}
	return c, nil
}

// adapterFile describes a LoRA adapter, which transformers applies over the folder's weights.
const adapterFile = "adapter_config.json"

func hasAdapter(files checkpoint.Configs, dir string) bool {
	_, err := files.Read(filepath.Join(dir, adapterFile))
	return err == nil
}

func decode[T any](raw json.RawMessage, value *T) error {
	return checkpoint.Explain(json.Unmarshal(raw, value))
}

// text returns the text model's settings.
func (c *config) text() json.RawMessage {
	if c.Text != nil {
		return *c.Text
	}
	return c.raw
}

// applyTying lets the top level say whether the head is the embedding, since the
// head belongs to the outer model.
func (c *config) applyTying(text *decoderConfig) {
	if c.Tied != nil {
		text.Tied = *c.Tied
	}
}

// unified reports whether it is the config of the 12B, of its text model or of its drafter.
func (c *config) unified() bool { return strings.HasPrefix(c.ModelType, "gemma4_unified") }

func (c *config) isDrafter() bool {
	return c.ModelType == drafterType || c.ModelType == unifiedDrafterType
}

func (c *config) unsupported() error {
	if c.isDrafter() {
		return fmt.Errorf("%s is a drafter's; serve its target model, and name the drafter in --speculative-config", c.path)
	}
	return fmt.Errorf("%s: the architecture %q is not supported; model_type must be one of %s",
		c.path, c.ModelType, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
}

// stackConfig is what every stack of transformer layers has.
type stackConfig struct {
	Hidden        int     `json:"hidden_size"`
	MLP           int     `json:"intermediate_size"`
	Layers        int     `json:"num_hidden_layers"`
	Heads         int     `json:"num_attention_heads"`
	KVHeads       int     `json:"num_key_value_heads"`
	HeadDim       int     `json:"head_dim"`
	Eps           float32 `json:"rms_norm_eps"`
	AttentionBias bool    `json:"attention_bias"`
}

// decoderConfig is what every text model has.
type decoderConfig struct {
	stackConfig
	Vocabulary int                 `json:"vocab_size"`
	Positions  int                 `json:"max_position_embeddings"`
	Tied       bool                `json:"tie_word_embeddings"`
	EndTokens  checkpoint.TokenIDs `json:"eos_token_id"`
}

// The limits on a config's numbers lie far above any published model. They keep
// a damaged file from overflowing a size or filling memory with layers.
const (
	maxCount     = 1 << 10
	maxWidth     = 1 << 20
	maxPositions = 1 << 30
)

// limit is the range of one setting, from 1.
type limit struct {
	name        string
	value, most int
}

func within(limits ...limit) error {
	for _, l := range limits {
		if l.value < 1 || l.value > l.most {
			return fmt.Errorf("%s is %d; it must be from 1 to %d", l.name, l.value, l.most)
		}
	}
	return nil
}

func (c *stackConfig) check() error {
	if c.AttentionBias {
		return errors.New("attention_bias is not supported")
	}
	return within(limit{"hidden_size", c.Hidden, maxWidth}, limit{"intermediate_size", c.MLP, maxWidth},
		limit{"num_hidden_layers", c.Layers, maxCount}, limit{"num_attention_heads", c.Heads, maxCount},
		limit{"num_key_value_heads", c.KVHeads, c.Heads}, limit{"head_dim", c.HeadDim, maxCount})
}

func (c *decoderConfig) check(b builder) error {
	if err := c.stackConfig.check(); err != nil {
		return err
	}
	if err := within(limit{"vocab_size", c.Vocabulary, maxWidth}, limit{"max_position_embeddings", c.Positions, maxPositions}); err != nil {
		return err
	}
	if err := b.divisible(c.Heads, "query heads"); err != nil {
		return err
	}
	return b.divisible(c.MLP, "MLP rows")
}

// activation is a config's name for an ops.Activation.
type activation ops.Activation

// UnmarshalText refuses a function that the ops lack.
func (a *activation) UnmarshalText(name []byte) error {
	switch string(name) {
	case "gelu_pytorch_tanh", "gelu_new":
		*a = activation(ops.GELU)
	case "silu", "swish":
		*a = activation(ops.SiLU)
	default:
		return fmt.Errorf("the activation %q is not supported; gelu_pytorch_tanh and silu are", name)
	}
	return nil
}
