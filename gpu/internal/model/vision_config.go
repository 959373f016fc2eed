package model

import (
	"cmp"
	"errors"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// towerConfig is Gemma 4's vision_config.
type towerConfig struct {
	stackConfig
	Activation  activation `json:"hidden_activation"`
	Rope        ropeConfig `json:"rope_parameters"`
	PatchPixels int        `json:"patch_size"`
	PoolPatches int        `json:"pooling_kernel_size"`
	SidePatches int        `json:"position_embedding_size"`
	Clipped     bool       `json:"use_clipped_linears"`
	Standardize bool       `json:"standardize"`
}

func readTowerConfig(file *config) (*towerConfig, error) {
	c := &towerConfig{
		stackConfig: stackConfig{Hidden: 768, MLP: 3072, Layers: 16, Heads: 12, KVHeads: 12, HeadDim: 64, Eps: 1e-6},
		Activation:  activation(ops.GELU), Rope: ropeConfig{Theta: 100}, PatchPixels: 16, PoolPatches: 3, SidePatches: 10240,
	}
	if err := decode(*file.Vision, c); err != nil {
		return nil, err
	}
	if c.KVHeads != c.Heads {
		return nil, errors.New("a vision tower whose heads share keys is not supported; pass --language-model-only")
	}
	return c, errors.Join(c.check(), within(limit{"patch_size", c.PatchPixels, 64},
		limit{"pooling_kernel_size", c.PoolPatches, 8}, limit{"position_embedding_size", c.SidePatches, maxWidth}))
}

// describe tells the front how to prepare images for the tower.
func (c *towerConfig) describe(file *config) (*messages.Vision, error) {
	marks := struct {
		Image      int32 `json:"image_token_id"`
		Begin      int32 `json:"boi_token_id"`
		End        int32 `json:"eoi_token_id"`
		SoftTokens int   `json:"vision_soft_tokens_per_image"`
	}{258880, 255999, 258882, 280}
	if err := decode(file.raw, &marks); err != nil {
		return nil, err
	}
	budget, err := readImageBudget(file, c.PatchPixels*c.PoolPatches)
	if err != nil {
		return nil, err
	}
	vision := &messages.Vision{
		ImageToken: marks.Image, BeginToken: marks.Begin, EndToken: marks.End,
		PatchPixels: c.PatchPixels, PoolPatches: c.PoolPatches, MaxSidePatches: c.SidePatches,
		SoftTokens: cmp.Or(budget, marks.SoftTokens),
	}
	return vision, within(limit{"max_soft_tokens", vision.SoftTokens, MaxSoftTokens})
}
