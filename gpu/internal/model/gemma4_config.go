package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"troupe/gpu/internal/ops"
)

// The values of layer_types.
const (
	slidingLayer = "sliding_attention"
	fullLayer    = "full_attention"
)

// gemmaConfig is Gemma 4's text_config.
type gemmaConfig struct {
	decoderConfig
	Activation    activation            `json:"hidden_activation"`
	Softcap       float32               `json:"final_logit_softcapping"`
	PadToken      int32                 `json:"pad_token_id"`
	LayerTypes    []string              `json:"layer_types"`
	WindowTokens  int                   `json:"sliding_window"`
	Rope          map[string]ropeConfig `json:"rope_parameters"`
	KeyIsValue    bool                  `json:"attention_k_eq_v"`
	Bidirectional *string               `json:"use_bidirectional_attention"`

	// The published files give the full layers' heads in the first two fields, and
	// transformers saves them in the third.
	FullHeadDim int                  `json:"global_head_dim"`
	FullKVHeads int                  `json:"num_global_key_value_heads"`
	PerLayer    map[int]layerChanges `json:"per_layer_config"`

	SharedLayers    int  `json:"num_kv_shared_layers"`
	DoubleWideMLP   bool `json:"use_double_wide_mlp"`
	ExtraWidth      int  `json:"hidden_size_per_layer_input"`
	ExtraVocabulary int  `json:"vocab_size_per_layer_input"`

	HasExperts     bool `json:"enable_moe_block"`
	Experts        int  `json:"num_experts"`
	ChosenExperts  int  `json:"top_k_experts"`
	ExpertWidth    int  `json:"moe_intermediate_size"`
	OldExpertWidth int  `json:"expert_intermediate_size"`
}

type layerChanges struct {
	HeadDim int `json:"head_dim"`
	KVHeads int `json:"num_key_value_heads"`
}

// UnmarshalJSON refuses any other setting, which would otherwise be ignored.
func (l *layerChanges) UnmarshalJSON(data []byte) error {
	type fields layerChanges
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode((*fields)(l)); err != nil {
		return fmt.Errorf("per_layer_config may change only head_dim and num_key_value_heads: %w", err)
	}
	return nil
}

func readGemmaConfig(b builder, file *config) (*gemmaConfig, error) {
	c := &gemmaConfig{
		decoderConfig: decoderConfig{
			stackConfig: stackConfig{Hidden: 2304, MLP: 9216, Layers: 30, Heads: 8, KVHeads: 4, HeadDim: 256, Eps: 1e-6},
			Vocabulary:  262144, Positions: 131072, Tied: true,
		},
		Activation: activation(ops.GELU), WindowTokens: 512, FullHeadDim: 512, ExtraWidth: 256, ExtraVocabulary: 262144,
	}
	if file.unified() {
		c.Positions = 262144
		c.WindowTokens = 1024
		c.Bidirectional = new("vision")
		c.ExtraWidth = 0
	}
	if err := decode(file.text(), c); err != nil {
		return nil, err
	}
	if err := c.check(b); err != nil {
		return nil, err
	}
	if c.Rope == nil {
		c.Rope = map[string]ropeConfig{slidingLayer: {Theta: 1e4}, fullLayer: {Type: "proportional", Partial: 0.25, Theta: 1e6}}
	}
	c.ExpertWidth = cmp.Or(c.ExpertWidth, c.OldExpertWidth)
	return c, errors.Join(c.checkLayers(), c.checkExtras(), c.checkExperts(b))
}

func (c *gemmaConfig) checkLayers() error {
	if c.LayerTypes != nil && len(c.LayerTypes) != c.Layers {
		return fmt.Errorf("layer_types has %d entries, but num_hidden_layers is %d", len(c.LayerTypes), c.Layers)
	}
	for _, kind := range c.LayerTypes {
		if kind != slidingLayer && kind != fullLayer {
			return fmt.Errorf("the layer type %q is not supported; %s and %s are", kind, slidingLayer, fullLayer)
		}
	}
	if c.Bidirectional != nil && *c.Bidirectional != "" && !c.imagesSeeAhead() {
		return fmt.Errorf("use_bidirectional_attention %q is not supported: text must be causal", *c.Bidirectional)
	}
	return within(limit{"sliding_window", c.WindowTokens, maxPositions})
}

func (c *gemmaConfig) imagesSeeAhead() bool {
	return c.Bidirectional != nil && *c.Bidirectional == "vision"
}

// layerType follows transformers: every sixth layer is full unless the config
// lists them, and the last always is.
func (c *gemmaConfig) layerType(layer int) string {
	switch {
	case layer == c.Layers-1 || c.LayerTypes == nil && layer%6 == 5:
		return fullLayer
	case c.LayerTypes == nil:
		return slidingLayer
	}
	return c.LayerTypes[layer]
}

func (c *gemmaConfig) attentionShape(layer int) attentionShape {
	kind := c.layerType(layer)
	s := attentionShape{
		hidden: c.Hidden, heads: c.Heads, rope: c.Rope[kind], scale: 1, eps: c.Eps, normQK: true, normV: true,
		keyIsValue: c.KeyIsValue && kind == fullLayer, borrowsKV: layer >= c.Layers-c.SharedLayers,
	}
	changes := c.PerLayer[layer]
	if kind == slidingLayer {
		s.windowTokens = c.WindowTokens
	} else if c.PerLayer == nil {
		changes.HeadDim = c.FullHeadDim
		if c.KeyIsValue {
			changes.KVHeads = c.FullKVHeads
		}
	}
	s.headDim, s.kvHeads = cmp.Or(changes.HeadDim, c.HeadDim), cmp.Or(changes.KVHeads, c.KVHeads)
	return s
}

func (c *gemmaConfig) mlpWidth(layer int) int {
	if firstShared := c.Layers - c.SharedLayers; c.DoubleWideMLP && firstShared > 0 && layer >= firstShared {
		return 2 * c.MLP
	}
	return c.MLP
}
