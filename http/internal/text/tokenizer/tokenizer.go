// Package tokenizer turns text into token ids and back, as Hugging Face's
// tokenizers library does for a model's tokenizer.json, with the tokens that
// transformers adds from the files beside it.
//
// It reads BPE models: byte-fallback ones (Gemma, Llama 2) and byte-level ones
// (SmolLM2, Qwen, Llama 3). Load refuses any other part of a pipeline by name.
// A Tokenizer never changes and is safe for concurrent use. Encoding takes
// O(n log n) time, and about 30 bytes for each byte of text at most, however that is spaced.
package tokenizer

import (
	"context"
	"maps"
	"slices"

	"troupe/http/internal/jsonvalue"
)

// Tokenizer is one model's vocabulary and text pipeline.
type Tokenizer struct {
	tokens []token
	// added finds the added tokens by their text.
	added map[string]addedToken
	// rawAdded is matched before normalization, and normalizedAdded after.
	rawAdded, normalizedAdded addedTrie
	normalizers               []normalizer
	splitters                 []splitter
	model                     *bpe
	// prefix and suffix are what the post-processor puts around a text.
	prefix, suffix []int32
	decoding       decoding
	named          map[string]string
	// config is tokenizer_config.json, or null.
	config jsonvalue.Value
	// notices tell of what the files ask for and do not get.
	notices []string
}

type token struct {
	// piece is the vocabulary's spelling, and bytes what it stands for.
	piece, bytes            string
	added, special, rawByte bool
}

// Size returns one more than the largest id. A model's vocabulary may be
// padded beyond it: such ids have no text.
func (t *Tokenizer) Size() int { return len(t.tokens) }

func (t *Tokenizer) token(id int32) token {
	if id < 0 || int(id) >= len(t.tokens) {
		return token{}
	}
	return t.tokens[id]
}

// ID returns the id of a piece or an added token, such as "<turn|>".
func (t *Tokenizer) ID(piece string) (int32, bool) {
	if added, ok := t.added[piece]; ok {
		return added.id, true
	}
	id, ok := t.model.ids[piece]
	return id, ok
}

// Piece returns a token as the vocabulary spells it: "▁the", "Ġthe", "<0xE4>".
func (t *Tokenizer) Piece(id int32) string { return t.token(id).piece }

// Bytes returns the bytes that a token stands for, which may be part of a
// character. For an added token they are its text.
func (t *Tokenizer) Bytes(id int32) string { return t.token(id).bytes }

// IsAdded reports whether a token is matched whole, before BPE. Markers such as
// Qwen's <think> are added but not special.
func (t *Tokenizer) IsAdded(id int32) bool { return t.token(id).added }

// IsSpecial reports whether skipping special tokens drops this one.
func (t *Tokenizer) IsSpecial(id int32) bool { return t.token(id).special }

// NamedTokens returns the text of the tokens that tokenizer_config.json names,
// under keys such as "bos_token" and "eos_token". Chat templates use them.
func (t *Tokenizer) NamedTokens() map[string]string { return maps.Clone(t.named) }

// Notices returns a line for the log about each thing that the files ask for and do not get.
func (t *Tokenizer) Notices() []string { return t.notices }

// Config returns tokenizer_config.json, or null if there is none.
func (t *Tokenizer) Config() jsonvalue.Value { return t.config }

// Encode returns the ids of text. The text of an added token becomes that
// token. With addSpecial, the post-processor's tokens (often <bos>) are added.
func (t *Tokenizer) Encode(text string, addSpecial bool) []int32 {
	return t.encodeAll(unpaced(), text, addSpecial)
}

// EncodeContext is [Tokenizer.Encode] for text that may be long. It yields its turn on
// the budget now and then, and stops with ctx's error.
func (t *Tokenizer) EncodeContext(ctx context.Context, text string, addSpecial bool) (ids []int32, err error) {
	defer catchStop(&err)
	return t.encodeAll(&pace{ctx: ctx}, text, addSpecial), nil
}

func (t *Tokenizer) encodeAll(p *pace, text string, addSpecial bool) []int32 {
	e := encoder{Tokenizer: t, ids: make([]int32, 0, len(text)/4+1), merger: merger{pace: p}}
	for part := range t.parts(p, text) {
		if part.isToken {
			p.spend(1)
			e.ids = append(e.ids, part.id)
		} else {
			e.encode(part.text, t.splitters)
		}
	}
	if addSpecial {
		return slices.Concat(t.prefix, e.ids, t.suffix)
	}
	return e.ids
}

func (t *Tokenizer) normalize(p *pace, text string) string {
	for _, apply := range t.normalizers {
		text = apply(p, text)
	}
	return text
}

// encoder is the working memory of one Encode.
type encoder struct {
	*Tokenizer
	ids    []int32
	merger merger
}

// encode cuts text with each splitter in turn, and merges the words left.
func (e *encoder) encode(text string, splitters []splitter) {
	switch {
	case text == "":
	case len(splitters) == 0:
		e.ids = e.merger.appendWord(e.ids, e.model, text)
	default:
		splitters[0](text, len(e.ids) == 0, func(word string) { e.encode(word, splitters[1:]) })
	}
}
