package model

import (
	"math"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// transformer is the image encoder of every Gemma 4 but the 12B.
type transformer struct {
	input, output linear
	// places has a row for each X, and then one for each Y.
	places ops.Matrix
	layers []towerLayer
	pool   ops.Pool
	eps    float32
}

type towerLayer struct {
	sandwich
	inputNorm              ops.Tensor
	heads                  ops.Heads
	qkv, out, gateUp, down projection
	activation             ops.Activation
}

func buildTransformer(b builder, file *config, text *gemmaConfig) (*Tower, *messages.Vision, error) {
	c, err := readTowerConfig(file)
	if err != nil {
		return nil, nil, err
	}
	frequencies, err := c.Rope.frequencies(c.HeadDim / 2)
	if err != nil {
		return nil, nil, err
	}
	output := b.linear("embed_vision.embedding_projection", text.Hidden, c.Hidden)
	b = b.in("vision_tower")
	t := &transformer{
		output: output, eps: c.Eps,
		input:  b.linear("patch_embedder.input_proj", c.Hidden, 3*c.PatchPixels*c.PatchPixels),
		places: b.matrix(ops.ForTable, b.tensor("patch_embedder.position_embedding_table", 2, c.SidePatches, c.Hidden)),
		pool:   ops.Pool{Side: c.PoolPatches, Scale: float32(math.Sqrt(float64(c.Hidden)))},
	}
	if c.Standardize {
		t.pool.Bias, t.pool.Gain = b.set.Vector(b.tensor("std_bias", c.Hidden), 1), b.set.Vector(b.tensor("std_scale", c.Hidden), 1)
	}
	heads := ops.Heads{HeadDim: c.HeadDim, NormV: true, Eps: c.Eps, Frequencies: b.set.Computed(b.tensor("inv_freq"), frequencies)}
	for i := range c.Layers {
		t.layers = append(t.layers, b.in("encoder").layer(i).towerLayer(c, heads))
	}
	vision, err := c.describe(file)
	tower := &Tower{Encoder: t, PadToken: text.PadToken, BlackLevel: -1}
	tower.SeesAhead[messages.Window] = text.imagesSeeAhead()
	return tower, vision, err
}

func (b builder) towerLayer(c *towerConfig, heads ops.Heads) towerLayer {
	attention, mlp, width := b.in("self_attn"), b.in("mlp"), c.Heads*c.HeadDim
	heads.QGain, heads.KGain = attention.gain("q_norm", c.HeadDim), attention.gain("k_norm", c.HeadDim)
	return towerLayer{
		sandwich: b.sandwich(c.Hidden), inputNorm: b.gain("input_layernorm", c.Hidden), heads: heads,
		qkv:        attention.projection(c.Clipped, ops.ForLinear, width, c.Hidden, "q_proj", "k_proj", "v_proj"),
		out:        attention.projection(c.Clipped, ops.ForLinear, c.Hidden, width, "o_proj"),
		gateUp:     mlp.projection(c.Clipped, ops.ForGated, c.MLP, c.Hidden, "gate_proj", "up_proj"),
		down:       mlp.projection(c.Clipped, ops.ForLinear, c.Hidden, c.MLP, "down_proj"),
		activation: ops.Activation(c.Activation),
	}
}

// PlaceRows implements Encoder.
func (t *transformer) PlaceRows(x, y int) (xRow, yRow int) { return x, t.places.Rows/2 + y }

// Encode implements Encoder.
func (t *transformer) Encode(p *Pass, dst ops.Tensor, image Patches) {
	defer p.Release(p.Mark())
	x := t.input.project(p, image.Pixels)
	y := image.places(p, t.places)
	normed := p.like(x)
	var lastGain ops.Tensor
	for i := range t.layers {
		l := &t.layers[i]
		p.Add(ops.Residual{X: x, Y: y, PostGain: lastGain, Scale: 1, Next: normed, NextGain: l.inputNorm, Eps: t.eps})
		l.attend(p, y, normed, image.Width)
		p.Add(ops.Residual{X: x, Y: y, PostGain: l.postAttention, Scale: 1, Next: normed, NextGain: l.preMLP, Eps: t.eps})
		l.feedForward(p, y, normed)
		lastGain = l.postMLP
	}
	p.Add(ops.Residual{X: x, Y: y, PostGain: lastGain, Scale: 1, Eps: t.eps})

	pool := t.pool
	pool.Out, pool.In, pool.Width = p.Activations(dst.Rows, x.Cols), x, image.Width
	p.Pool(pool)
	t.output.apply(p, dst, p.normed(pool.Out, ops.Tensor{}, t.eps))
}

func (l *towerLayer) attend(p *Pass, y, x ops.Tensor, gridWidth int) {
	defer p.Release(p.Mark())
	qkv := p.Activations(x.Rows, l.qkv.width)
	l.qkv.apply(p, qkv, x)
	h, width := l.heads, qkv.Cols/3
	h.Q, h.K, h.V = qkv.ColRange(0, width), qkv.ColRange(width, width), qkv.ColRange(2*width, width)
	p.RotatePatches(h, gridWidth)
	mixed := p.like(h.Q)
	p.AttendAll(mixed, h.Q, h.K, h.V, h.HeadDim, 1)
	l.out.apply(p, y, mixed)
}

func (l *towerLayer) feedForward(p *Pass, y, x ops.Tensor) {
	defer p.Release(p.Mark())
	l.down.apply(p, y, l.gateUp.gate(p, x, l.activation))
}
