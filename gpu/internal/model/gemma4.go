package model

import (
	"math"

	"troupe/gpu/internal/ops"
)

// gemma is a stack of Gemma 4 layers: the text model's or the drafter's.
type gemma struct {
	layers []gemmaLayer
	// norms has each layer's input norm, and then the final one.
	norms []ops.Tensor
	eps   float32
	// extras is nil without per-layer embeddings.
	extras *extras
}

type gemmaLayer struct {
	sandwich
	attention *attention
	mlp       mlp
	scalar    float32
	// experts and extra are nil in the sizes that lack them.
	experts *experts
	extra   *extraBlock
}

// sandwich is the norms that follow a Gemma layer's input norm.
type sandwich struct{ postAttention, preMLP, postMLP ops.Tensor }

func (b builder) sandwich(hidden int) sandwich {
	return sandwich{
		b.gain("post_attention_layernorm", hidden),
		b.gain("pre_feedforward_layernorm", hidden),
		b.gain("post_feedforward_layernorm", hidden),
	}
}

func buildGemma4(b builder, file *config) (*Model, error) {
	c, err := readGemmaConfig(b, file)
	if err != nil {
		return nil, err
	}
	file.applyTying(&c.decoderConfig)
	text := b.text("model")
	if file.Text != nil {
		text = b.text("model.language_model")
	}
	m := newModel(text, &c.decoderConfig, b.embeddingScale(c.Hidden))
	m.Softcap = c.Softcap
	if m.Decoder, err = text.gemma(c); err != nil {
		return nil, err
	}
	m.Tower, m.Info.Vision, err = b.exact().in("model").tower(file, c)
	return m, err
}

// embeddingScale is √width in the compute format. The model was trained with
// the rounded value: 73.5, not 73.32, for the 31B.
func (b builder) embeddingScale(width int) float32 {
	scale := float32(math.Sqrt(float64(width)))
	if ops.DTypeOf(b.setup.Compute) == ops.BF16 {
		return ops.FromBF16(ops.ToBF16(scale))
	}
	return scale
}

func (b builder) gemma(c *gemmaConfig) (*gemma, error) {
	g := &gemma{eps: c.Eps, extras: b.extras(c)}
	for i := range c.Layers {
		b := b.layer(i)
		attention, err := b.in("self_attn").attention(c.attentionShape(i))
		if err != nil {
			return nil, err
		}
		g.norms = append(g.norms, b.gain("input_layernorm", c.Hidden))
		g.layers = append(g.layers, gemmaLayer{
			sandwich:  b.sandwich(c.Hidden),
			attention: attention,
			mlp:       b.in("mlp").mlp(c.Hidden, c.mlpWidth(i), c.Activation),
			scalar:    b.set.Scalar(b.tensor("layer_scalar", 1), 1),
			experts:   b.experts(c),
			extra:     b.extraBlock(c, i),
		})
	}
	g.norms = append(g.norms, b.gain("norm", c.Hidden))
	return g, nil
}

// Forward implements Decoder.
func (g *gemma) Forward(p *Pass, x, ids ops.Tensor) ops.Tensor {
	normed := p.normed(x, g.norms[0], g.eps)
	defer p.Release(p.Mark())
	y := p.like(x)
	var extras ops.Tensor
	if g.extras != nil {
		extras = g.extras.embed(p, x, ids)
	}
	for i := range g.layers {
		l, mark := &g.layers[i], p.Mark()
		l.attention.apply(p, y, normed)
		middle := ops.Residual{X: x, Y: y, PostGain: l.postAttention, Scale: 1, Next: normed, NextGain: l.preMLP, Eps: g.eps}
		end := ops.Residual{X: x, Y: y, PostGain: l.postMLP, Scale: 1, Eps: g.eps}
		if l.experts == nil {
			p.Add(middle)
			l.mlp.apply(p, y, normed)
		} else {
			middle.Fork = l.experts.fork(p, x)
			p.Add(middle)
			end.Join = l.experts.applyBeside(p, middle.Fork, func() { l.mlp.apply(p, y, normed) })
		}
		if l.extra != nil {
			p.Add(end)
			l.extra.apply(p, y, x, extras)
			end = ops.Residual{X: x, Y: y, PostGain: l.extra.postGain, Eps: g.eps}
		}
		end.Scale = l.scalar
		end.Next = normed
		end.NextGain = g.norms[i+1]
		p.Add(end)
		p.Release(mark)
	}
	return normed
}
