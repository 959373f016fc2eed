package model

import (
	"math"

	"troupe/gpu/internal/ops"
)

// extras are the per-layer embeddings of Gemma 4 E2B and E4B: a short vector
// for each token and layer. Every rank holds them whole.
type extras struct {
	table      ops.Matrix
	projection linear
	gain       ops.Tensor
	scale, eps float32
}

// extraBlock feeds one layer's vector into the residual stream.
type extraBlock struct {
	layer            int
	gate, projection linear
	postGain         ops.Tensor
	activation       ops.Activation
}

func (c *gemmaConfig) checkExtras() error {
	if c.ExtraWidth == 0 {
		return nil
	}
	return within(limit{"hidden_size_per_layer_input", c.ExtraWidth, maxWidth},
		limit{"vocab_size_per_layer_input", c.ExtraVocabulary, maxWidth})
}

func (b builder) extras(c *gemmaConfig) *extras {
	if c.ExtraWidth == 0 {
		return nil
	}
	width := c.Layers * c.ExtraWidth
	return &extras{
		table:      b.exact().matrix(ops.ForTable, b.weight("embed_tokens_per_layer", c.ExtraVocabulary, width)),
		projection: b.linear("per_layer_model_projection", width, c.Hidden),
		gain:       b.gain("per_layer_projection_norm", c.ExtraWidth),
		scale:      b.embeddingScale(c.ExtraWidth),
		// The norm's input should be over √hidden, which comes to the same.
		eps: c.Eps * float32(c.Hidden),
	}
}

func (b builder) extraBlock(c *gemmaConfig, layer int) *extraBlock {
	if c.ExtraWidth == 0 {
		return nil
	}
	return &extraBlock{
		layer:      layer,
		gate:       b.linear("per_layer_input_gate", c.ExtraWidth, c.Hidden),
		projection: b.linear("per_layer_projection", c.Hidden, c.ExtraWidth),
		postGain:   b.gain("post_per_layer_input_norm", c.Hidden),
		activation: ops.Activation(c.Activation),
	}
}

// embed returns [tokens, layers*width] from the tokens and their input rows.
func (e *extras) embed(p *Pass, x, ids ops.Tensor) ops.Tensor {
	vectors := p.Activations(x.Rows, e.table.Cols)
	defer p.Release(p.Mark())
	p.Embed(vectors, e.table, ids, 0, e.scale)
	projected, width := e.projection.project(p, x), e.gain.Cols
	p.Add(ops.Residual{X: vectors.Reshape(width), Y: projected.Reshape(width), PostGain: e.gain, Scale: 1 / math.Sqrt2, Eps: e.eps})
	return vectors
}

// apply sets y to the block's output for the residual stream x.
func (e *extraBlock) apply(p *Pass, y, x, vectors ops.Tensor) {
	defer p.Release(p.Mark())
	gate := e.gate.project(p, x)
	p.Gate(gate, gate, vectors.ColRange(e.layer*gate.Cols, gate.Cols), e.activation)
	e.projection.apply(p, y, gate)
}
