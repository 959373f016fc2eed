package model

import (
	"fmt"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/weights"
)

// attentionShape describes one layer's attention, over all ranks.
type attentionShape struct {
	hidden, heads, kvHeads, headDim, windowTokens int
	rope                                          ropeConfig
	scale, eps                                    float32
	// normQK gives q and k a norm with a gain, and normV gives v one without.
	normQK, normV bool
	// keyIsValue takes v from k's projection.
	keyIsValue bool
	// borrowsKV makes no keys or values, and reads those of the last layer of the
	// same kind that does.
	borrowsKV bool
}

// attention is one rank's heads of a layer, over paged KV.
type attention struct {
	// in has the rows of q, then those of k and v if the layer has them.
	in, out linear
	heads   ops.Heads
	kv      *ops.KV
	scale   float32
}

func (b builder) attention(s attentionShape) (*attention, error) {
	if err := s.check(b); err != nil {
		return nil, err
	}
	frequencies, err := s.rope.frequencies(s.headDim)
	if err != nil {
		return nil, err
	}
	queries, keys := b.share(s.heads, s.headDim), b.share(s.kvHeads, s.headDim)
	a := &attention{
		heads: ops.Heads{HeadDim: s.headDim, NormV: s.normV, Eps: s.eps, Frequencies: b.set.Computed(b.tensor("inv_freq"), frequencies)},
		scale: s.scale,
	}
	if a.kv, err = s.findKV(b.cache, keys.Count/s.headDim); err != nil {
		return nil, err
	}
	if !s.borrowsKV && a.kv.DType == ops.FP8 {
		a.kv.KeyScale = b.kvScale("k")
		a.kv.ValueScale = b.kvScale("v")
	}
	pieces := []weights.Piece{b.weight("q_proj", s.heads*s.headDim, s.hidden).WithRows(queries)}
	for _, module := range s.kvModules() {
		pieces = append(pieces, b.weight(module, s.kvHeads*s.headDim, s.hidden).WithRows(keys))
	}
	a.in = b.fused(ops.ForLinear, pieces...)
	a.out = b.fused(ops.ForLinear, b.weight("o_proj", s.hidden, s.heads*s.headDim).WithCols(queries))
	if s.borrowsKV {
		// Some checkpoints keep these, although the layer was trained without them.
		b.spare("k_proj", "v_proj", "k_norm")
	}
	if s.normQK {
		a.heads.QGain = b.gain("q_norm", s.headDim)
	}
	if s.normQK && !s.borrowsKV {
		a.heads.KGain = b.gain("k_norm", s.headDim)
	}
	return a, nil
}

// kvScale returns the checkpoint's scale for keys ("k") or values ("v") in an fp8 cache,
// or zero. Heads that have a scale each all take the largest.
func (b builder) kvScale(kind string) float32 {
	for _, name := range []string{kind + "_scale", kind + "_proj." + kind + "_scale", kind + "_proj.output_scale"} {
		if b.has(name) {
			return b.set.LargestScale(b.tensor(name))
		}
	}
	return 0
}

func (s attentionShape) check(b builder) error {
	if err := within(limit{"head_dim", s.headDim, maxCount}, limit{"num_key_value_heads", s.kvHeads, s.heads}); err != nil {
		return err
	}
	if s.heads%s.kvHeads != 0 {
		return fmt.Errorf("%d query heads cannot share %d KV heads evenly", s.heads, s.kvHeads)
	}
	if b.setup.Ranks()%s.kvHeads == 0 {
		return nil
	}
	return b.divisible(s.kvHeads, "KV heads")
}

func (s attentionShape) kvModules() []string {
	switch {
	case s.borrowsKV:
		return nil
	case s.keyIsValue:
		return []string{"k_proj"}
	}
	return []string{"k_proj", "v_proj"}
}

func (s attentionShape) findKV(c *cache, heads int) (*ops.KV, error) {
	if !s.borrowsKV {
		return c.add(heads, s.headDim, s.windowTokens), nil
	}
	group := groupOf(s.windowTokens)
	kv := c.last(group)
	if kv == nil {
		return nil, fmt.Errorf("a layer shares the KV of a %s layer, but none makes any", group)
	}
	if kv.Heads != heads || kv.HeadDim != s.headDim || kv.WindowTokens != s.windowTokens {
		return nil, fmt.Errorf("a %s layer expects %d KV heads of %d and a window of %d, but the layer that it reads has %d of %d and %d",
			group, heads, s.headDim, s.windowTokens, kv.Heads, kv.HeadDim, kv.WindowTokens)
	}
	return kv, nil
}

// apply sets y to the attention's output for x.
func (a *attention) apply(p *Pass, y, x ops.Tensor) {
	defer p.Release(p.Mark())
	projected := a.in.project(p, x)
	h := a.heads
	h.Q = projected.ColRange(0, a.out.inputs())
	if width := a.kv.Heads * a.kv.HeadDim; projected.Cols > h.Q.Cols {
		// With no rows of its own, v falls on k.
		h.K, h.V = projected.ColRange(h.Q.Cols, width), projected.ColRange(projected.Cols-width, width)
	}
	p.WriteKV(h, p.Batch, *a.kv)
	mixed := p.like(h.Q)
	p.Attend(mixed, h.Q, p.Batch, *a.kv, a.scale)
	a.out.apply(p, y, mixed)
	p.sum(y)
}
