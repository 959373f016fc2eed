package selfcheck

import "troupe/gpu/internal/ops"

const (
	towerHeads, towerHeadDim = 16, 72
	towerWidth               = towerHeads * towerHeadDim
	gridWidth, gridHeight    = 21, 15
)

func visionCases() []Case {
	return []Case{{"RotatePatches and AttendAll", attendToPatches}, {"Pool", pool}, {"LayerNorm", layerNorm}, {"Clamp", clamp}}
}

func attendToPatches(b *bench) {
	qkv, dst := b.activations(gridWidth*gridHeight, 3*towerWidth), b.poisoned(gridWidth*gridHeight, towerWidth, b.compute)
	h := ops.Heads{
		Q: qkv.ColRange(0, towerWidth), K: qkv.ColRange(towerWidth, towerWidth), V: qkv.ColRange(2*towerWidth, towerWidth),
		HeadDim: towerHeadDim, QGain: b.gain(towerHeadDim, 0.45), KGain: b.gain(towerHeadDim, 0.45), NormV: true, Eps: eps,
		Frequencies: b.frequencies(100, towerHeadDim/2, towerHeadDim/4),
	}
	b.RotatePatches(h, gridWidth)
	b.AttendAll(dst, h.Q, h.K, h.V, towerHeadDim, 1)
	b.expect("the heads", qkv.Reshape(towerHeadDim), roundedOnce)
	b.expect("the attention", dst, roundedInSteps)
}

func pool(b *bench) {
	p := ops.Pool{In: b.activations(gridWidth*gridHeight, towerWidth), Width: gridWidth, Side: 3, Scale: 33.9}
	for _, name := range []string{"the means", "the standardised means"} {
		p.Out = b.poisoned(gridWidth*gridHeight/9, towerWidth, b.compute)
		b.Pool(p)
		b.expect(name, p.Out, roundedOnce)
		p.Bias, p.Gain = b.gain(towerWidth, 5), b.gain(towerWidth, 0.1)
	}
}

func layerNorm(b *bench) {
	const patchValues = 3 * 48 * 48
	n := ops.LayerNorm{In: b.activations(9, patchValues), Gain: b.gain(patchValues, 1), Bias: b.gain(patchValues, 0.5), Eps: 1e-5}
	for _, name := range []string{"the norms", "the norms after a bias"} {
		n.Out = b.poisoned(n.In.Rows, patchValues, b.compute)
		b.LayerNorm(n)
		b.expect(name, n.Out, roundedOnce)
		n.InBias = b.gain(patchValues, 5)
	}
}

func clamp(b *bench) {
	x := b.activations(9, towerWidth)
	b.Clamp(x.ColRange(8, 72), x.ColRange(8, 72), -0.5, 0.75)
	b.expect("the rows", x, exactly)
}
