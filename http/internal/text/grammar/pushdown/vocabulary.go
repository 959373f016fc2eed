// Package pushdown follows a context-free grammar token by token, and says which
// tokens may come next.
//
// A Builder describes the grammar as rules whose bodies are automata over bytes
// and marker tokens. A Machine parses with Earley's algorithm, so rules may be
// ambiguous or left-recursive. Equal parser states are one object, which caches
// its transitions and its mask: once warm, a token costs a few pointer reads.
//
// Every state can be completed with the vocabulary's tokens. Stop tokens are
// allowed exactly when the text is complete, and added tokens only where the
// grammar names them. A mask depends only on the grammar and the text.
//
// A Machine is safe for concurrent use. The states that it has met are in a [Cache]
// of bounded size. The state that an output is in counts against its request, which
// fails alone if that grows too large. All but the shortest parsing takes turns
// on the budget's cores, and stops when its client leaves.
package pushdown

import (
	"iter"
	"slices"
	"strings"

	"troupe/http/internal/text/tokenizer"
	"troupe/messages"
)

// Vocabulary is a model's tokens, arranged for computing masks.
type Vocabulary struct {
	tokenizer *tokenizer.Tokenizer
	size      int
	stops     []int32
	// text allows the ordinary tokens: those that are neither markers nor stops.
	text messages.Mask
	// trie has the ordinary tokens' bytes, parents before children.
	trie         []trieNode
	longestToken int
	// withComma lists the ordinary tokens that hold a comma.
	withComma []int32
	// spellable says which bytes are a token by themselves.
	spellable [256]bool
}

type trieNode struct {
	// token ends here, or is negative. skip is the node after this subtree.
	token, skip int32
	depth       uint16
	label       byte
}

// maxTokenBytes leaves absurd tokens out of the trie.
const maxTokenBytes = 1 << 10

// NewVocabulary arranges the first size ids of a tokenizer.
func NewVocabulary(tok *tokenizer.Tokenizer, size int, stops []int32) *Vocabulary {
	v := &Vocabulary{tokenizer: tok, size: size}
	v.stops = slices.DeleteFunc(slices.Clone(stops), func(id int32) bool { return !v.has(id) })
	v.text = v.newMask()
	var tokens []spelledToken
	for id := range int32(size) {
		if bytes := tok.Bytes(id); bytes != "" && len(bytes) <= maxTokenBytes && !v.isMarker(id) && !slices.Contains(stops, id) {
			tokens = append(tokens, spelledToken{bytes, id})
			allow(v.text, id)
			v.longestToken = max(v.longestToken, len(bytes))
			v.spellable[bytes[0]] = v.spellable[bytes[0]] || len(bytes) == 1
			if strings.Contains(bytes, ",") {
				v.withComma = append(v.withComma, id)
			}
		}
	}
	v.trie = buildTrie(tokens)
	return v
}

type spelledToken struct {
	bytes string
	id    int32
}

// buildTrie gives tokens with equal bytes a last node each.
func buildTrie(tokens []spelledToken) (trie []trieNode) {
	slices.SortFunc(tokens, func(a, b spelledToken) int { return strings.Compare(a.bytes, b.bytes) })
	var path []int
	closeBelow := func(depth int) {
		for _, i := range path[depth:] {
			trie[i].skip = int32(len(trie))
		}
		path = path[:depth]
	}
	for _, t := range tokens {
		shared := 0
		for shared < min(len(path), len(t.bytes)-1) && trie[path[shared]].label == t.bytes[shared] {
			shared++
		}
		closeBelow(shared)
		for depth := shared; depth < len(t.bytes); depth++ {
			path = append(path, len(trie))
			trie = append(trie, trieNode{token: -1, depth: uint16(depth), label: t.bytes[depth]})
		}
		trie[len(trie)-1].token = t.id
	}
	closeBelow(0)
	return trie
}

func (v *Vocabulary) has(id int32) bool { return 0 <= id && int(id) < v.size }

// isText reports an ordinary token.
func (v *Vocabulary) isText(id int32) bool { return v.has(id) && v.text.Allows(id) }

// symbolsOf yields the bytes of an ordinary token, or the one symbol of a marker.
func (v *Vocabulary) symbolsOf(id int32) iter.Seq[symbol] {
	return func(yield func(symbol) bool) {
		if !v.isText(id) {
			yield(firstMarker + id)
			return
		}
		for _, c := range []byte(v.tokenizer.Bytes(id)) {
			if !yield(symbol(c)) {
				return
			}
		}
	}
}

// isMarker reports an added token, unless it only stands for white space.
func (v *Vocabulary) isMarker(id int32) bool {
	return v.has(id) && v.tokenizer.IsAdded(id) && strings.TrimSpace(v.tokenizer.Bytes(id)) != ""
}

// Marker returns the added token with this text, if there is one.
func (v *Vocabulary) Marker(text string) (id int32, ok bool) {
	id, ok = v.tokenizer.ID(text)
	return id, ok && v.isMarker(id)
}

func (v *Vocabulary) newMask() messages.Mask { return make(messages.Mask, (v.size+7)/8) }

func allow(mask messages.Mask, id int32)  { mask[id/8] |= 1 << (id % 8) }
func forbid(mask messages.Mask, id int32) { mask[id/8] &^= 1 << (id % 8) }

// Text returns the mask of the ordinary tokens. The caller must not change it.
func (v *Vocabulary) Text() messages.Mask { return v.text }

// With returns a copy of mask that also allows id.
func (v *Vocabulary) With(mask messages.Mask, id int32) messages.Mask {
	mask = slices.Clone(mask)
	if v.has(id) {
		allow(mask, id)
	}
	return mask
}
