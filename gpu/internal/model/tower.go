package model

import (
	"slices"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// MaxSoftTokens is the largest budget that Gemma 4 defines for one image.
const MaxSoftTokens = 1120

// Tower is the part of a model that takes images. Every rank holds it whole.
type Tower struct {
	Encoder
	// SeesAhead lets an image's soft tokens see each other, in the layers of a group.
	SeesAhead [messages.MaxGroups]bool
	// PadToken stands for soft tokens wherever the decoder wants their ids.
	PadToken int32
	// BlackLevel is the value of a pixel's darkest level. The brightest is 1.
	BlackLevel float32
}

// Encoder turns patches into soft tokens.
type Encoder interface {
	// Encode sets dst to an image's soft tokens.
	Encode(p *Pass, dst ops.Tensor, image Patches)
	// PlaceRows returns the two rows of its table of positions that a patch gets.
	PlaceRows(x, y int) (xRow, yRow int)
}

// Patches is one image on the device, a row for each patch in row-major order.
type Patches struct {
	// Pixels has each patch as [row, column, channel], from [Tower.BlackLevel] to 1.
	Pixels ops.Tensor
	// X and Y are I32 [patches, 1], and have the results of [Encoder.PlaceRows].
	X, Y ops.Tensor
	// Width is the number of patches across.
	Width int
}

// places returns the sum of each patch's two rows of table.
func (image Patches) places(p *Pass, table ops.Matrix) ops.Tensor {
	sum := p.Activations(image.X.Rows, table.Cols)
	defer p.Release(p.Mark())
	second := p.like(sum)
	p.Embed(sum, table, image.X, 0, 1)
	p.Embed(second, table, image.Y, 0, 1)
	p.Add(ops.Residual{X: sum, Y: second, Scale: 1})
	return sum
}

// tower returns nil for a model that is to serve only text.
func (b builder) tower(file *config, text *gemmaConfig) (*Tower, *messages.Vision, error) {
	build, telltales := buildTransformer, []string{"vision_tower."}
	if file.unified() {
		build, telltales = buildEmbedder, []string{"vision_embedder.", "embed_vision.patch_dense."}
	}
	switch {
	case file.Vision == nil || b.setup.LanguageOnly:
	case b.contents.known() && !slices.ContainsFunc(telltales, b.has):
		b.notice("config.json describes a vision tower, but the checkpoint has none; only text is served")
	default:
		return build(b, file, text)
	}
	b.spare("vision_tower", "vision_embedder", "embed_vision")
	return nil, nil, nil
}
