package model

import (
	"cmp"
	"errors"
	"math"

	"troupe/gpu/internal/ops"
)

// llamaConfig serves Llama and Qwen3, which is Llama with a norm on each head's
// query and key.
type llamaConfig struct {
	decoderConfig
	normQK     bool
	Activation activation `json:"hidden_act"`
	Theta      float64    `json:"rope_theta"`
	Scaling    ropeConfig `json:"rope_scaling"`
	Rope       ropeConfig `json:"rope_parameters"`
	MLPBias    bool       `json:"mlp_bias"`
	Sliding    bool       `json:"use_sliding_window"`
}

type llama struct {
	layers []llamaLayer
	// norms has each layer's input norm, and then the final one.
	norms []ops.Tensor
	eps   float32
}

type llamaLayer struct {
	attention *attention
	mlpNorm   ops.Tensor
	mlp       mlp
}

func buildLlama(b builder, c *config) (*Model, error) {
	var defaults llamaConfig
	defaults.Positions = 2048
	return defaults.build(b, c)
}

func buildQwen3(b builder, c *config) (*Model, error) {
	defaults := llamaConfig{normQK: true}
	defaults.Positions, defaults.HeadDim = 32768, 128
	return defaults.build(b, c)
}

func (c *llamaConfig) build(b builder, file *config) (*Model, error) {
	if err := c.read(b, file); err != nil {
		return nil, err
	}
	b = b.text("model")
	m, stack := newModel(b, &c.decoderConfig, 1), &llama{eps: c.Eps}
	for i := range c.Layers {
		b := b.layer(i)
		attention, err := b.in("self_attn").attention(attentionShape{
			hidden: c.Hidden, heads: c.Heads, kvHeads: c.KVHeads, headDim: c.HeadDim, rope: c.Rope,
			scale: float32(1 / math.Sqrt(float64(c.HeadDim))), eps: c.Eps, normQK: c.normQK,
		})
		if err != nil {
			return nil, err
		}
		stack.norms = append(stack.norms, b.gain("input_layernorm", c.Hidden))
		stack.layers = append(stack.layers,
			llamaLayer{attention, b.gain("post_attention_layernorm", c.Hidden), b.in("mlp").mlp(c.Hidden, c.MLP, c.Activation)})
	}
	stack.norms = append(stack.norms, b.gain("norm", c.Hidden))
	m.Decoder = stack
	return m, nil
}

func (c *llamaConfig) read(b builder, file *config) error {
	c.Eps, c.Theta, c.Activation = 1e-6, 1e4, activation(ops.SiLU)
	if err := decode(file.raw, c); err != nil {
		return err
	}
	if c.MLPBias || c.Sliding {
		return errors.New("mlp_bias and use_sliding_window are not supported")
	}
	c.KVHeads, c.HeadDim = cmp.Or(c.KVHeads, c.Heads), cmp.Or(c.HeadDim, c.Hidden/max(1, c.Heads))
	c.Rope = cmp.Or(c.Scaling, c.Rope)
	c.Rope.Theta = cmp.Or(c.Rope.Theta, c.Theta)
	return c.check(b)
}

// Forward implements Decoder.
func (l *llama) Forward(p *Pass, x, _ ops.Tensor) ops.Tensor {
	normed := p.normed(x, l.norms[0], l.eps)
	defer p.Release(p.Mark())
	y := p.like(x)
	for i, layer := range l.layers {
		layer.attention.apply(p, y, normed)
		p.Add(ops.Residual{X: x, Y: y, Scale: 1, Next: normed, NextGain: layer.mlpNorm, Eps: l.eps})
		layer.mlp.apply(p, y, normed)
		p.Add(ops.Residual{X: x, Y: y, Scale: 1, Next: normed, NextGain: l.norms[i+1], Eps: l.eps})
	}
	return normed
}
