package model

import (
	"errors"
	"fmt"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// embedderConfig is the vision_config of gemma4_unified, the 12B.
type embedderConfig struct {
	// A patch is a square of PatchPixels*PoolPatches pixels a side.
	PatchPixels int `json:"patch_size"`
	PoolPatches int `json:"pooling_kernel_size"`
	// Hidden and Output are both the width of a patch's row.
	Hidden int `json:"mm_embed_dim"`
	Output int `json:"output_proj_dims"`
	// SidePatches is the longest side that the embedder can place.
	SidePatches int     `json:"mm_posemb_size"`
	Eps         float32 `json:"rms_norm_eps"`
}

// embedder turns each large patch into one soft token, with no attention between them.
type embedder struct {
	pixelNorm, patchNorm, placedNorm ops.LayerNorm
	input, output                    linear
	// places has a row for X and then one for Y, for each position.
	places ops.Matrix
	eps    float32
}

// buildEmbedder takes the published names, or those that the modules have in transformers.
func buildEmbedder(b builder, file *config, text *gemmaConfig) (*Tower, *messages.Vision, error) {
	c := embedderConfig{PatchPixels: 16, PoolPatches: 3, Hidden: 3840, Output: 3840, SidePatches: 1120, Eps: 1e-6}
	if err := decode(*file.Vision, &c); err != nil {
		return nil, nil, err
	}
	if err := c.check(); err != nil {
		return nil, nil, err
	}
	patches, projection := b.in("vision_embedder"), b.in("embed_vision")
	if projection.has("patch_dense.") {
		patches = projection
		projection = projection.in("multimodal_embedder")
	}
	side := c.PatchPixels * c.PoolPatches
	dense := patches.weight("patch_dense", c.Hidden, 3*side*side)
	dense.Biased = true
	e := &embedder{
		pixelNorm:  patches.layerNorm("patch_ln1", 3*side*side),
		input:      patches.fused(ops.ForLinear, dense),
		patchNorm:  patches.layerNorm("patch_ln2", c.Hidden),
		places:     patches.matrix(ops.ForTable, patches.tensor("pos_embedding", c.SidePatches, 2, c.Hidden)),
		placedNorm: patches.layerNorm("pos_norm", c.Hidden),
		output:     projection.linear("embedding_projection", text.Hidden, c.Hidden),
		eps:        c.Eps,
	}
	e.patchNorm.InBias = b.set.Vector(patches.tensor("patch_dense.bias", c.Hidden), 1)
	t := &Tower{Encoder: e, PadToken: text.PadToken, BlackLevel: 0}
	// transformers lets this model's images see ahead in the full layers too.
	t.SeesAhead = [messages.MaxGroups]bool{messages.Full: text.imagesSeeAhead(), messages.Window: text.imagesSeeAhead()}
	vision, err := (&towerConfig{PatchPixels: side, PoolPatches: 1, SidePatches: c.SidePatches}).describe(file)
	return t, vision, err
}

func (c *embedderConfig) check() error {
	if c.Output != c.Hidden {
		return fmt.Errorf("output_proj_dims is %d, but must equal mm_embed_dim, %d", c.Output, c.Hidden)
	}
	return errors.Join(within(limit{"patch_size", c.PatchPixels, 64}, limit{"pooling_kernel_size", c.PoolPatches, 8}),
		within(limit{"mm_embed_dim", c.Hidden, maxWidth}, limit{"mm_posemb_size", c.SidePatches, maxWidth}))
}

// layerNorm returns the weights of one of PyTorch's LayerNorm modules.
func (b builder) layerNorm(module string, size int) ops.LayerNorm {
	const defaultEps = 1e-5
	return ops.LayerNorm{Gain: b.gain(module, size), Bias: b.set.Vector(b.tensor(module+".bias", size), 1), Eps: defaultEps}
}

// layerNormed returns the norm of x.
func (p *Pass) layerNormed(x ops.Tensor, norm ops.LayerNorm) ops.Tensor {
	norm.In = x
	norm.Out = p.like(x)
	p.LayerNorm(norm)
	return norm.Out
}

// PlaceRows implements Encoder.
func (*embedder) PlaceRows(x, y int) (xRow, yRow int) { return 2 * x, 2*y + 1 }

// Encode implements Encoder.
func (e *embedder) Encode(p *Pass, dst ops.Tensor, image Patches) {
	defer p.Release(p.Mark())
	x := p.layerNormed(e.input.project(p, p.layerNormed(image.Pixels, e.pixelNorm)), e.patchNorm)
	p.Add(ops.Residual{X: x, Y: image.places(p, e.places), Scale: 1})
	e.output.apply(p, dst, p.normed(p.layerNormed(x, e.placedNorm), ops.Tensor{}, e.eps))
}
