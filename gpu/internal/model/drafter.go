package model

import (
	"fmt"

	"troupe/gpu/internal/ops"
)

// The values of a drafter's model_type. They differ only in their defaults.
const (
	drafterType        = "gemma4_assistant"
	unifiedDrafterType = "gemma4_unified_assistant"
)

// Drafter is Gemma 4's multi-token predictor. Its layers make only queries and
// read the target's KV, so it has no cache.
//
// A small drafter may come with centroids that narrow the tokens worth scoring.
// They are not used: every token is scored, which can change a draft but never
// the output.
type Drafter struct {
	targetInput, output Table
	pre, post           linear
	stack               *gemma
}

func buildDrafter(b builder, target *Model) (*Drafter, error) {
	file, err := readConfig(b.setup.Configs, b.setup.DrafterDir)
	if err != nil {
		return nil, err
	}
	b.dir = b.setup.DrafterDir
	b.owner = "drafter"
	// A drafter for another model is the first thing to hear of, even if its weights are missing.
	var contentsErr error
	b.contents, contentsErr = readContents(b.setup, b.dir)
	d, err := b.exact().drafter(file, target)
	if err != nil {
		return nil, fmt.Errorf("%s cannot draft for %s: %w; name the model's own assistant in --speculative-config",
			b.dir, b.setup.ModelDir, err)
	}
	return d, contentsErr
}

func (b builder) drafter(file *config, target *Model) (*Drafter, error) {
	if _, isGemma := target.Decoder.(*gemma); !isGemma || !file.isDrafter() {
		return nil, fmt.Errorf("mtp needs a %s and a gemma4, not a %s and a %s", drafterType, file.ModelType, target.Info.Architecture)
	}
	var backbone struct {
		Hidden int `json:"backbone_hidden_size"`
	}
	if err := decode(file.raw, &backbone); err != nil {
		return nil, err
	}
	c, err := readGemmaConfig(b, file)
	if err != nil {
		return nil, err
	}
	// A fine-tune may have added tokens. The drafter reads them through the target's
	// embedding, and never guesses them.
	if backbone.Hidden != target.Input.Width() || c.Vocabulary > target.Info.VocabularySize {
		return nil, fmt.Errorf("it expects a hidden size of %d and %d tokens, but the model has %d and %d",
			backbone.Hidden, c.Vocabulary, target.Input.Width(), target.Info.VocabularySize)
	}
	file.applyTying(&c.decoderConfig)
	// Whatever the config leaves out, a drafter has no KV and no tokens of its own.
	c.SharedLayers, c.ExtraWidth = c.Layers, 0
	d := &Drafter{
		targetInput: target.Input,
		output:      newModel(b.in("model"), &c.decoderConfig, 1).Output,
		pre:         b.linear("pre_projection", c.Hidden, 2*backbone.Hidden),
		post:        b.linear("post_projection", backbone.Hidden, c.Hidden),
	}
	d.stack, err = b.in("model").gemma(c)
	return d, err
}

// Draft fills each of drafts with the guess that follows the one before, starting
// from tokens. hidden has the target's states, and rows says which of them each
// token was picked from. The pass's batch has one row for each token, at that
// state's position.
func (d *Drafter) Draft(p *Pass, drafts []ops.Tensor, tokens, hidden, rows ops.Tensor) {
	defer p.Release(p.Mark())
	input := p.Activations(tokens.Rows, 2*hidden.Cols)
	embedding, state := input.ColRange(0, hidden.Cols), input.ColRange(hidden.Cols, hidden.Cols)
	p.Gather(state, hidden, rows)
	for i, draft := range drafts {
		mark := p.Mark()
		p.Copy(embedding, d.targetInput.Embed(p, tokens))
		output := d.stack.Forward(p, d.pre.project(p, input), tokens)
		d.output.Argmax(p, draft, output)
		if i+1 < len(drafts) {
			d.post.apply(p, state, output)
		}
		tokens = draft
		p.Release(mark)
	}
}
